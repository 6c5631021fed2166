#include "agent/linux/code_parts.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#define BOUND extern const char __attribute__((weak))
BOUND focus_text_start[], appliance_text_start[], unwinding_text_start[], command_text_start[],
    top_text_start[], loader_text_start[], tls_text_start[], parts_text_end[];
BOUND appliance_data_start[], unwinding_data_start[], command_data_start[], top_data_start[],
    loader_data_start[], tls_data_start[], parts_data_end[];

enum {
    PARTS = 7,
    DEAD_STACK_BYTES = 256 * 1024, /* more than planning takes */
};

/* Of the code and of the constants, in the order of enum code_part. */
static const char *const bounds[][PARTS + 1] = {
    {focus_text_start, appliance_text_start, unwinding_text_start, command_text_start, top_text_start,
     loader_text_start, tls_text_start, parts_text_end},
    {appliance_data_start, appliance_data_start, unwinding_data_start, command_data_start, top_data_start,
     loader_data_start, tls_data_start, parts_data_end},
};

/* Returns the bytes in the pages that hold nothing but unused parts. */
static size_t walk_unused(unsigned unused, bool set_aside)
{
    size_t page = (size_t)getpagesize();
    size_t total = 0;
    for (size_t kind = 0; kind < COUNT_OF(bounds); kind++) {
        for (unsigned first = 0, past; first < PARTS; first = past + 1) {
            for (past = first; past < PARTS && unused >> past & 1;)
                past++;
            uintptr_t start = round_up((uintptr_t)bounds[kind][first], page);
            uintptr_t end = (uintptr_t)bounds[kind][past] / page * page;
            if (start >= end)
                continue;
            total += end - start;
            /* Advice that differs from its neighbours' is what splits the mapping. */
            if (set_aside && madvise((void *)start, end - start, MADV_RANDOM) == 0)
                madvise((void *)start, end - start, MADV_DONTNEED);
        }
    }
    return total;
}

size_t code_parts_bytes(unsigned unused)
{
    const ElfW(Phdr) *segments = (const void *)getauxval(AT_PHDR);
    size_t page = (size_t)getpagesize();
    size_t total = 0;
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++)
        if (segments[i].p_type == PT_LOAD)
            total += round_up(segments[i].p_vaddr % page + segments[i].p_filesz, page);
    return total - walk_unused(unused, false);
}

void code_parts_set_aside(unsigned unused)
{
    walk_unused(unused, true);
}

/* The call itself needs a little room below this frame. */
void code_parts_trim_stack(void)
{
    uintptr_t page = (uintptr_t)getpagesize();
    uintptr_t end = ((uintptr_t)__builtin_frame_address(0) - KIB) / page * page;
    madvise((void *)(end - DEAD_STACK_BYTES), DEAD_STACK_BYTES, MADV_DONTNEED);
}
