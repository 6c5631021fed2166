/* Loads the agent's own BPF objects, and puts a refusal in words. */
#pragma once

#include <bpf/libbpf.h>

#include "common/error.h"

enum {
    BPF_LOG_BYTES = 256 * 1024 /* mapped only while an object loads, which is before the rings exist */
};

/* NULL on failure. */
struct bpf_object *bpf_loader_open(const char *name, const void *bytes, size_t size, struct error *error);

/* If the verifier refuses a program, this logs the end of what it said, which quotes the source. */
int bpf_loader_load(struct bpf_object *object, struct error *error);

/* What the kernel says that the object's maps take. */
uint64_t bpf_loader_map_bytes(const struct bpf_object *object);
