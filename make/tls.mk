# The builds against glibc take mbedTLS from the sysroot too, since Debian's has another version and other options.

HOST_FLAGS += -isystem $(HOST_SYSROOT)/include/tls
SANITIZED_AGENT_LIBRARIES := $(patsubst -lmbedtls,$(HOST_SYSROOT)/lib/libmbedtls.a,$(SANITIZED_AGENT_LIBRARIES))
