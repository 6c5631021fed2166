/* What lies at a kernel address: the kernel's image, a module, or code that the kernel generated. */
#pragma once

#include "agent/linux/kernel_image.h"
#include "agent/pipeline/attribute/attributed.h"
#include "common/heap.h"

struct kernel_piece {
    uint64_t start;
    uint64_t size;
    uint64_t reach; /* how much of that is given to samples */
    struct code code;
    bool sampled;
    bool unsent; /* the table of the BPF program that it is part of */
    /* Of a module. */
    bool listed;        /* in the listing that is under way */
    bool measured;      /* kallsyms has had its say on code_size */
    uint32_t code_size; /* how much of `size` is known to be its code */
    /* Of a BPF program's function. */
    uint32_t program; /* its id; 0 if only a ksymbol record has told of it */
    uint32_t base;    /* the offset of its start */
    int64_t since_ns; /* samples from before may be of what was here then */
};

struct kernel_code {
    uint64_t thumb_bit; /* 1 on Arm, where an odd address only says what kind of code it leads to */
    struct kernel_piece image;
    struct kernel_piece *pieces; /* sorted by start */
    uint32_t count;
    uint32_t capacity;
    struct heap names;

    bool sampled_unsent;
    bool sampled_pieces; /* since the last refresh */
    bool overflowed;
};

extern const struct code kernel_code_unplaced;

void kernel_code_init(struct kernel_code *kernel, struct arena *arena, uint32_t capacity);

void kernel_code_follow(struct kernel_code *kernel, const struct record *record);

/* The image or a module, by the kind of its code, which is copied. */
void kernel_code_place(struct kernel_code *kernel, uint64_t start, uint64_t size, const struct code *code);

/* In place of any that starts there. NULL if there is no room. A piece lasts until the next change. */
struct kernel_piece *kernel_code_add(struct kernel_code *kernel, const struct kernel_range *range,
                                     uint8_t kind);
struct kernel_piece *kernel_code_starting_at(const struct kernel_code *kernel, uint64_t start);

/* The last piece that starts at or before the address, if its range covers that; else NULL. */
struct kernel_piece *kernel_code_around(const struct kernel_code *kernel, uint64_t address);

/* Takes NULL too. */
void kernel_code_remove(struct kernel_code *kernel, struct kernel_piece *piece);

/* Removes a program's functions; or with 0, after lost records, all generated code that is no known
 * program's. */
void kernel_code_remove_generated(struct kernel_code *kernel, uint32_t program);

/* False if an address could not be placed. */
bool kernel_code_resolve(struct kernel_code *kernel, struct call_chain chain, int64_t time_ns,
                         struct frames *frames);
