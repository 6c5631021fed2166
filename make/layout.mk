POOL_WRAPS += -Wl,-T,agent/linux/code_parts.ld
