/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/* What the agent and its program that counts dropped packets have in common. */
#pragma once

#include <linux/types.h>

enum drop_blank {
    DROP_BLANK_COUNTS, /* a hash map for each CPU, from a struct drop_place to a count. The place of zeros is
                          for all without room */
    DROP_BLANK_SPARED_CPUS,
    DROP_BLANK_HAS_REASON,
    DROP_BLANK_WALKS,      /* the place that the tracepoint gives is one call too deep */
    DROP_BLANK_WORD_BYTES, /* the kernel's; 0 if the offsets are not known */
    DROP_BLANK_IS_TYPED,   /* it is loaded with the BTF of its arguments, and may follow their pointers itself
                            */
    DROP_BLANK_INDEX_OFFSET,
    DROP_BLANK_NAMESPACE, /* the inode number of the agent's; 0 if the kernel has only one */
    DROP_BLANK_NAMESPACE_OFFSET,
    DROP_BLANK_INODE_OFFSET,
    DROP_BLANKS,
};

#define DROP_FOREIGN 0xffffffffU

struct drop_place {
    __u64 address;
    __u32 reason;
    __u32 interface; /* its index, 0 if it is not known, or DROP_FOREIGN for another namespace's */
};
