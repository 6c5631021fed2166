/* What lies at a kernel address: the kernel's image, a module, or code that the kernel generated. */
#pragma once

#include "agent/attribute/attributed.h"
#include "agent/linux/kernel_image.h"
#include "common/heap.h"

struct kernel_piece {
    uint64_t start;
    uint64_t size;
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

/* For a kernel that sends no ksymbol records. */
struct program_poll {
    /* Places the programs that are loaded now. It is asked before any sample that is newer than its last
     * answer. */
    void (*list)(void *context);
    /* Is shown each symbol of kallsyms that may be a program's. */
    void (*place)(void *context, const struct kallsyms_entry *symbol);
    void *context;
};

struct kernel_code {
    struct kernel_piece image;
    struct kernel_piece *pieces; /* sorted by start */
    uint32_t count;
    uint32_t capacity;
    struct heap names;
    bool offline;
    struct program_poll poll;
    bool trampolines_listed;
    bool programs_unplaced; /* some have been listed without an address since kallsyms was read */
    bool programs_hidden;   /* from kallsyms */
    bool sampled_unsent;
    bool sampled_pieces; /* since the last refresh */
    bool overflowed;
    int64_t refreshed_ns;
    int64_t polled_ns;
    int64_t kallsyms_paid_ns; /* when the passes so far will have been paid for */
};

void kernel_code_init(struct kernel_code *kernel, struct arena *arena, uint32_t capacity);
void kernel_code_start(struct kernel_code *kernel, bool has_ksymbol_records);
void kernel_code_follow(struct kernel_code *kernel, const struct record *record);

/* For a capture, in place of kernel_code_start: nothing is read from this machine. The caller then places the
 * image and each module, by the kind of their code, which is copied. */
void kernel_code_start_offline(struct kernel_code *kernel);
void kernel_code_place(struct kernel_code *kernel, uint64_t start, uint64_t size, const struct code *code);

/* In place of any that starts there. NULL if there is no room. A piece lasts until the next change. */
struct kernel_piece *kernel_code_add(struct kernel_code *kernel, const struct kernel_range *range,
                                     uint8_t kind);
struct kernel_piece *kernel_code_starting_at(const struct kernel_code *kernel, uint64_t start);

/* Removes a program's functions; or with 0, after lost records, all generated code that is no known
 * program's. */
void kernel_code_remove_generated(struct kernel_code *kernel, uint32_t program);

/* Shows kallsyms to the poll, if programs are unplaced and a pass can be afforded. */
void kernel_code_seek_programs(struct kernel_code *kernel);

/* No record tells of a module, so the list is read again now and then while samples land in any. */
void kernel_code_tend(struct kernel_code *kernel, int64_t now_ns);

void kernel_code_resolve(struct kernel_code *kernel, struct call_chain chain, int64_t time_ns,
                         struct frames *frames);

/* The image, or a module that has been sampled, with this build id; else NULL. */
const struct kernel_piece *kernel_code_find(const struct kernel_code *kernel, const struct build_id *id);
