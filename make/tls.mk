# The builds against glibc take mbedTLS from the sysroot too, since Debian's has another version and other options.

HOST_FLAGS += -isystem $(HOST_SYSROOT)/include/tls
SANITIZED_AGENT_LIBRARIES := $(patsubst -lmbedtls,$(HOST_SYSROOT)/lib/libmbedtls.a,$(SANITIZED_AGENT_LIBRARIES))

# The library takes its random numbers from tls.c, which nothing else would bring out of the archive.
FUZZ_LINK_certificate := -Wl,--undefined=tls_open

# Installing Debian's nginx would start a service, so the tests take the program out of its package.
NGINX := $(CACHE)/nginx-$(HOST_ARCH)/nginx
$(NGINX):
	tests/vm/fetch.sh $(@D) bookworm $(debian_$(HOST_ARCH)) nginx
test-programs: $(NGINX)
