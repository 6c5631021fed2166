/* Loads a BPF program that is only instructions and blanks. libbpf's loader would take a tenth of a small
 * budget. */
#pragma once

#include <linux/bpf.h>

#include "common/base.h"

/* It is on a tracepoint, which takes no trampoline. */
#define BARE_DROPS_NAME "perfmote_drops"

struct bare_program {
    const char *name;
    enum bpf_prog_type type;
    const char *code;
    const char *code_end;
    const uint64_t *blanks;
    size_t map_count;         /* the first blanks are maps' descriptors */
    uint32_t tracepoint_type; /* for BPF_PROG_TYPE_TRACING, its id in the kernel's BTF */
};

/* Each returns a descriptor, or -1. The scratch space must hold the code. */
int bare_map_create(const char *name, enum bpf_map_type type, size_t key_bytes, size_t value_bytes,
                    uint32_t entries);
int bare_program_load(const struct bare_program *program, void *scratch);

/* What the kernel says that a map takes. */
uint64_t bare_map_bytes(int fd);
