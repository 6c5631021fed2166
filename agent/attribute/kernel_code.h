/* What lies at a kernel address: the kernel's image, a module, or code that the kernel generated. */
#pragma once

#include "agent/attribute/attributed.h"
#include "agent/linux/kernel_image.h"
#include "common/heap.h"

struct kernel_piece {
    uint64_t start;
    uint64_t size;
    struct code code;
};

struct kernel_code {
    struct kernel_piece image;
    struct kernel_piece *pieces; /* sorted by start */
    uint32_t count;
    uint32_t capacity;
    struct heap names;
    bool offline;
    bool polls_bpf;      /* the kernel sends no ksymbol records */
    bool sampled_pieces; /* since the last refresh */
    bool overflowed;
    int64_t refreshed_ns;
};

void kernel_code_init(struct kernel_code *kernel, struct arena *arena, uint32_t capacity);
void kernel_code_start(struct kernel_code *kernel, bool has_ksymbol_records);
void kernel_code_follow(struct kernel_code *kernel, const struct record *record);

/* For a capture, in place of kernel_code_start: nothing is read from this machine. The caller then places the
 * image and each module, by the kind of their code, which is copied. */
void kernel_code_start_offline(struct kernel_code *kernel);
void kernel_code_place(struct kernel_code *kernel, uint64_t start, uint64_t size, const struct code *code);

/* Lists BPF programs again, after lost sideband. */
void kernel_code_reload_bpf(struct kernel_code *kernel);

/* No record tells of a module, so the list is read again now and then while samples land in any. */
void kernel_code_tend(struct kernel_code *kernel, int64_t now_ns);

void kernel_code_resolve(struct kernel_code *kernel, struct call_chain chain, int64_t time_ns,
                         struct frames *frames);

/* The image, or a module, with this build id; else NULL. */
const struct kernel_piece *kernel_code_find(const struct kernel_code *kernel, const struct build_id *id);
