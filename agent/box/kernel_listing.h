/* Keeps the table of kernel code current from /proc/modules and kallsyms, for what no record tells. */
#pragma once

#include "agent/pipeline/attribute/kernel_code.h"

/* For a kernel that sends no ksymbol records. */
struct program_poll {
    /* Places the programs that are loaded now. It is asked before any sample that is newer than its last
     * answer. */
    void (*list)(void *context);
    /* Is shown each symbol of kallsyms that may be a program's. */
    void (*place)(void *context, const struct kallsyms_entry *symbol);
    void *context;
};

struct kernel_listing {
    struct kernel_code *code;
    struct program_poll poll;
    bool trampolines_listed;
    bool programs_unplaced; /* some have been listed without an address since kallsyms was read */
    bool programs_hidden;   /* from kallsyms */
    int64_t refreshed_ns;
    int64_t polled_ns;
    int64_t kallsyms_paid_ns; /* when the passes so far will have been paid for */
};

void kernel_listing_start(struct kernel_listing *listing, bool has_ksymbol_records);

/* Shows kallsyms to the poll, if programs are unplaced and a pass can be afforded. */
void kernel_listing_seek_programs(struct kernel_listing *listing);

/* No record tells of a module, so the list is read again now and then while samples land in any. */
void kernel_listing_tend(struct kernel_listing *listing, int64_t now_ns);

/* As kernel_code_resolve, but it looks for what the table lacks. */
void kernel_listing_resolve(struct kernel_listing *listing, struct call_chain chain, int64_t time_ns,
                            struct frames *frames);

/* The image, whose name is "", or a module that has been sampled, with this build id. */
bool kernel_listing_find(const struct kernel_listing *listing, const struct build_id *id,
                         struct kernel_range *range);
