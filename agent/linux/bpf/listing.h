/* Whether the kernel lets the agent list BPF programs, and look at them. */
#pragma once

#include <bpf/bpf.h>
#include <errno.h>

static inline bool bpf_programs_listable(void)
{
    uint32_t id;
    return bpf_prog_get_next_id(0, &id) == 0 || errno == ENOENT;
}
