/* All that the kernel, or a capture, tells of one BPF program. The kernel gives each array only whole, so
 * they go into scratch space, and what does not fit there is left out. */
#pragma once

#include <linux/bpf.h>

#include "agent/linux/bpf/btf.h"
#include "common/arena.h"
#include "common/elf/build_id.h"

enum {
    PROGRAM_NAME_BYTES = 100,    /* two of them, as the kernel spells them, fit a module's name */
    PROGRAM_FUNCTIONS_MAX = 256, /* the kernel's BPF_MAX_SUBPROGS */
};

struct program_details {
    int fd;              /* -1 for a capture's */
    uint32_t loader_pid; /* 0 unless its load was seen */
    struct bpf_prog_info info;
    char name[PROGRAM_NAME_BYTES];
    struct btf_view btf;

    uint32_t function_count; /* of JIT code; 0 if there is none, or its addresses are hidden */
    const uint64_t *starts;
    bool starts_rounded; /* down to a page, as by Linux 4.18 and 4.19 */
    const uint32_t *sizes;
    const uint8_t *tags;                   /* or NULL */
    const struct bpf_func_info *functions; /* or NULL */

    uint32_t line_count;
    const struct bpf_line_info *lines;
    const uint32_t *line_offsets; /* with the functions back to back */
    bool lines_missing;           /* it has some, which do not fit, or which the kernel hides or misplaces */

    struct build_id table; /* empty if it was loaded without lines, and has no code to send */
    uint8_t source;        /* a WIRE_SOURCE */
};

/* The counts and the name alone. */
bool program_info(struct bpf_prog_info *info, int fd);

/* Empties the scratch space first. The descriptor stays the caller's. */
bool program_details_fetch(struct program_details *details, int fd, struct arena *scratch, bool with_code);

/* From a capture. The info's pointers lead to arrays that are aligned and as long as it says, and
 * jited_line_info is overwritten. */
void program_details_adopt(struct program_details *details, const struct bpf_prog_info *info, const void *btf,
                           size_t btf_size);

/* "" where the BTF does not say. */
const char *program_details_function(const struct program_details *details, uint32_t function);

/* The translated instructions or the JIT image, in place of all else that is in the scratch space. */
WireBytes program_details_code(const struct program_details *details, bool jited, struct arena *scratch);
