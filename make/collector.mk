# The collector, against the system's libraries.

COLLECTOR_SOURCES := $(filter-out collector/cli/main.c,$(call sources,collector)) $(PPROF).c
COLLECTOR_LIBRARIES := -lmicrohttpd -lgnutls -lsqlite3 -ljansson -lcurl -lcapstone -lprotobuf-c -ldw -lelf -ldebuginfod -liberty -llzma -lzstd -lz -lm -pthread
# collector/base/account_hooks.c has these.
COLLECTOR_WRAPS := $(foreach function,free qsort qsort_r pthread_mutex_lock pthread_mutex_unlock \
	protobuf_c_message_unpack protobuf_c_message_free_unpacked,-Wl,--wrap=$(function))
COLLECTOR_LIBRARIES += $(COLLECTOR_WRAPS)
COLLECTOR_SOURCES += build/generated/page_files.c
COLLECTOR_OBJECTS := $(patsubst %.c,build/host/obj/%.o,$(COLLECTOR_SOURCES) $(COMMON_SOURCES))

build/host/obj/%.o: %.c | $(WIRE).h $(PPROF).h
	mkdir -p $(@D)
	gcc $(BASE_FLAGS) -O2 -fstack-protector-strong -D_FORTIFY_SOURCE=2 -MMD -MP -c $< -o $@

build/perfmote-collector: $(COLLECTOR_OBJECTS) build/host/obj/collector/cli/main.o
	gcc $^ -Wl,-z,relro,-z,now $(COLLECTOR_LIBRARIES) -o $@
	echo "built $@"

$(foreach flavour,host sanitize fuzz,build/$(flavour)/obj/collector/symbolise/stages.o): board/stages.txt
