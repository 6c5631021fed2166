# Builds one architecture's musl sysroot. The top Makefile runs it with:
#   ARCH       x86_64, aarch64 or armv7
#   CROSS      the toolchain's prefix
#   ARCHIVES   the folder that fetch.sh filled
#   SYSROOT    where the headers and libraries go
#   GCC        the compiler, with its flags
# and for a vendor's toolchain also with:
#   LIBC       musl, or toolchain to build the libraries against the compiler's own C library
#   PATCHES    a folder in which NAME*.patch changes the library of that name
HERE := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
WORK := $(SYSROOT).work
GCC := $(CROSS)gcc
LIBC := musl
NO_TABLES := -fno-asynchronous-unwind-tables -fno-unwind-tables
SMALL := -Os -fno-pie $(NO_TABLES) -ffunction-sections -fdata-sections \
	-ffile-prefix-map=$(SYSROOT)=sysroot -ffile-prefix-map=$(WORK)=.
COMPILE := $(GCC) -std=gnu17 $(SMALL) -w -D_GNU_SOURCE -isystem $(SYSROOT)/include \
	$(if $(filter musl,$(LIBC)),-nostdinc -isystem $(shell $(GCC) -print-file-name=include))
LIBRARIES := zlib libelf libbpf protobuf-c zstd mbedtls inih cmocka

# The order of an archive's members must not follow the locale. Nor may the caller's DESTDIR or flags reach musl.
export LC_ALL := C
MAKEOVERRIDES :=
unexport DESTDIR CPPFLAGS CFLAGS LDFLAGS

# $(call unpack,NAME)
unpack = rm -rf $(WORK)/$1 && mkdir -p $(WORK)/$1 && tar -C $(WORK)/$1 --strip-components=1 --no-same-owner \
	-xf $(ARCHIVES)/$(notdir $(shell awk '$$1 == "$1" { print $$3 }' $(HERE)/sources.txt)) \
	$(foreach file,$(if $(PATCHES),$(sort $(wildcard $(PATCHES)/$1*.patch))),&& patch -f -p1 -d $(WORK)/$1 <$(file))
# $(call library,NAME,ARCHIVE,FLAGS AND SOURCES,HEADERS,HEADER FOLDER), with paths inside the unpacked source
library = cd $(WORK)/$1 && $(COMPILE) -c $3 && $(CROSS)ar crsD $(SYSROOT)/lib/lib$2.a *.o && \
	install -D -m 644 -t $(SYSROOT)/include/$5 $4
# $(call kernel_headers,HEADER): the folder in which the toolchain finds that header
kernel_headers = $(dir $(filter %/$1,$(shell $(GCC) -M -include $1 -x c /dev/null)))

.SILENT:
.PHONY: all kernel musl toolchain $(LIBRARIES)

all: $(LIBRARIES)
	rm -rf $(WORK)

kernel:
	echo "cross: building the $(ARCH) sysroot"
	rm -rf $(SYSROOT)
	mkdir -p $(SYSROOT)/include $(SYSROOT)/lib
	cp -RL $(call kernel_headers,linux/perf_event.h) $(call kernel_headers,asm/unistd.h) \
		$(call kernel_headers,asm-generic/errno.h) $(SYSROOT)/include/
	chmod -R u+w $(SYSROOT)

musl: kernel
	$(call unpack,musl)
	cd $(WORK)/musl && ./configure --target=$(ARCH) --prefix=$(SYSROOT) --disable-shared --disable-wrapper \
		CROSS_COMPILE=$(CROSS) CC='$(GCC)' AR=$(CROSS)ar RANLIB=$(CROSS)ranlib \
		CFLAGS='-w -fno-pie -ffile-prefix-map=$(WORK)=.' >/dev/null
	$(MAKE) -s -C $(WORK)/musl install

toolchain: kernel
$(LIBRARIES): $(LIBC)
libelf: zlib
libbpf: libelf

# libelf and libbpf link it. Of what they call, only libelf's inflating can ever run in the agent.
zlib:
	$(call unpack,$@)
	$(call library,$@,z,-DHAVE_UNISTD_H -DNO_GZIP -DNO_GZCOMPRESS *.c,zlib.h zconf.h)

libelf:
	$(call unpack,$@)
	cp $(HERE)/libelf-config.h $(WORK)/$@/config.h
	$(call library,$@,elf,-DHAVE_CONFIG_H -I. -Ilib -Ilibelf libelf/*.c,libelf/libelf.h libelf/gelf.h)

# The agent never prints libbpf's messages, which are a third of its size. The sanitizer build has them.
libbpf:
	$(call unpack,$@)
	sed -i '/libbpf_print(level, "libbpf: " fmt/d' $(WORK)/$@/src/libbpf_internal.h
	$(call library,$@,bpf,-Isrc -Iinclude -Iinclude/uapi src/*.c,src/bpf*.h src/btf.h src/libbpf*.h,bpf)
	cp $(addprefix $(WORK)/$@/include/uapi/linux/,bpf.h btf.h perf_event.h) $(SYSROOT)/include/linux/

protobuf-c:
	$(call unpack,$@)
	$(call library,$@,protobuf-c,-O2 -DNDEBUG protobuf-c/protobuf-c.c,protobuf-c/protobuf-c.h,protobuf-c)

# Of the compressor's strategies only ZSTD_fast is kept. The entry points of the others become traps.
ZSTD_LEFT_OUT := zstd_double_fast zstd_lazy zstd_opt zstd_compress_superblock
zstd:
	$(call unpack,$@)
	cd $(WORK)/$@/lib/compress && rm $(ZSTD_LEFT_OUT:=.c) && grep -oh '\bZSTD_[A-Za-z0-9_]* \?(' $(ZSTD_LEFT_OUT:=.h) | \
		sort -u | sed 's/.*/__attribute__((weak)) void &void) { __builtin_trap(); }/' >left_out.c
	$(call library,$@,zstd,-DZSTD_DISABLE_ASM -DDYNAMIC_BMI2=0 -DZSTD_NO_INLINE -DZSTD_TRACE=0 \
		-DHUF_FORCE_DECOMPRESS_X1 -DZSTD_FORCE_DECOMPRESS_SEQUENCES_SHORT -DZSTD_STRIP_ERROR_STRINGS \
		lib/common/*.c lib/compress/*.c lib/decompress/*.c,lib/zstd.h lib/zstd_errors.h)

# Its headers have a folder to themselves, so that the sanitizer build can put them before the system's.
# The edit mends a fault of 3.6.6: it offers RSA-PSS, and can verify it, but refuses a TLS 1.2 server that then
# signs with it, as OpenSSL does with any RSA certificate.
mbedtls:
	$(call unpack,$@)
	sed -i 's/if (!mbedtls_ssl_sig_alg_is_supported(ssl, sig_alg))/if (*pk_alg != MBEDTLS_PK_RSASSA_PSS \&\& !mbedtls_ssl_sig_alg_is_supported(ssl, sig_alg))/' $(WORK)/$@/library/ssl_tls12_client.c
	cp $(HERE)/mbedtls-config.h $(WORK)/$@/include/mbedtls/mbedtls_config.h
	$(call library,$@,mbedtls,-Iinclude -Ilibrary library/*.c,include/mbedtls/*.h,tls/mbedtls)
	cp -R $(WORK)/$@/include/psa $(SYSROOT)/include/tls/

# Indented lines are ordinary lines, and the agent strips trailing comments itself, since it knows quotes.
# No line of a file that common/text_file.h allows is too long. Its own inline comments know nothing of quotes.
inih:
	$(call unpack,$@)
	$(call library,$@,inih,-DINI_MAX_LINE=65538 -DINI_HANDLER_LINENO=1 -DINI_ALLOW_MULTILINE=0 -DINI_ALLOW_INLINE_COMMENTS=0 \
		-DINI_ALLOW_NO_VALUE=1 -DINI_STOP_ON_FIRST_ERROR=1 ini.c,ini.h)

cmocka:
	$(call unpack,$@)
	$(call library,$@,cmocka,-Iinclude -DHAVE_SIGNAL_H -DHAVE_STRINGS_H -DHAVE_INTTYPES_H -DHAVE_STRSIGNAL \
		-DHAVE_SIGLONGJMP -D_UINTPTR_T_DEFINED src/cmocka.c,include/cmocka.h)
