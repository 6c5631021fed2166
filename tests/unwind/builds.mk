# Builds musl with one compiler and level of optimisation, and links SQLite's shell and the forwarder against it. All
# have unwind tables and no frame pointers. make/unwind.mk runs it with:
#   ARCH, CROSS   the architecture, and the toolchain's prefix
#   BUILD         COMPILER-LEVEL, such as clang-Os
#   MUSL, SQLITE  musl's archive, and the folder with SQLite's amalgamation
#   OUT           gets the two programs
ROOT := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))/../..)
WORK := $(OUT).work
# Older clangs describe no epilogue on ARM64, so their tables could not be the reference.
compiler_clang := clang-19 --target=$(ARCH)-linux-gnu
compiler_gcc := $(CROSS)gcc
COMPILER := $(compiler_$(firstword $(subst -, ,$(BUILD))))
FLAGS := -$(lastword $(subst -, ,$(BUILD))) -w -fno-pie -fomit-frame-pointer -fasynchronous-unwind-tables
COMPILE := $(COMPILER) $(FLAGS) -nostdinc -isystem $(WORK)/sdk/include -c
link = $(CROSS)gcc -static -no-pie -nostdlib -s -Wl,--build-id,--eh-frame-hdr $(WORK)/sdk/lib/crt1.o $2 \
	-Wl,--start-group $(WORK)/sdk/lib/libc.a -lgcc -Wl,--end-group -o $(OUT)/$1

MAKEOVERRIDES :=
unexport DESTDIR CPPFLAGS CFLAGS LDFLAGS ARCH

.SILENT:
.PHONY: all musl

all: musl
	cd $(WORK) && $(COMPILE) -DSQLITE_OMIT_LOAD_EXTENSION $(SQLITE)/sqlite3.c $(SQLITE)/shell.c
	cd $(WORK) && $(COMPILE) -D_GNU_SOURCE -I$(ROOT) $(ROOT)/tests/firmware/forwarder.c
	$(call link,sqlite3,$(WORK)/sqlite3.o $(WORK)/shell.o)
	$(call link,forwarder,$(WORK)/forwarder.o)
	rm -rf $(WORK)

musl:
	echo "unwind: building musl and SQLite for $(ARCH), $(BUILD)"
	rm -rf $(WORK)
	mkdir -p $(WORK)/musl $(OUT)
	tar -C $(WORK)/musl --strip-components=1 --no-same-owner -xf $(MUSL)
	cd $(WORK)/musl && ./configure --target=$(ARCH) --prefix=$(WORK)/sdk --disable-shared --disable-wrapper --disable-optimize \
		CC='$(COMPILER)' AR=$(CROSS)ar RANLIB=$(CROSS)ranlib CFLAGS='$(FLAGS)' >/dev/null
	$(MAKE) -s -C $(WORK)/musl install
