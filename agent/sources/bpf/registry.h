/* The programs that the agent has reported, by id. One that is gone is remembered until its room is needed,
 * since its record, or a word from netlink, may still come. */
#pragma once

#include <linux/bpf.h>

#include "common/heap.h"
#include "common/lru.h"
#include "common/wire.h"

struct known_program {
    struct lru_entry entry; /* the key is its id */
    const char *name;
    uint64_t start;   /* of its main function, or 0 */
    int64_t since_ns; /* samples from before may be of what was at its address then */
    uint32_t jited_bytes;
    uint8_t tag[BPF_TAG_SIZE];
    uint8_t type; /* 0 if it is not known */
    bool gone;
    bool lingers; /* it has gone, and its code is still placed for the samples that are being read */
    bool listed;  /* in the listing that is under way */
};

struct registry {
    struct lru programs;
    struct heap names;
    bool overflowed; /* a program that was still loaded has been forgotten */
};

#define FOR_EACH_PROGRAM(program, registry)                                                                  \
    for (struct known_program * (program) = lru_oldest(&(registry)->programs); (program);                    \
         (program) = lru_newer(&(registry)->programs, program))

void registry_init(struct registry *registry, struct arena *arena, uint32_t capacity);

/* Never NULL. */
struct known_program *registry_add(struct registry *registry, uint32_t id, const uint8_t *tag,
                                   const char *name);

static inline struct known_program *registry_find(const struct registry *registry, uint32_t id)
{
    return lru_find(&registry->programs, id);
}

/* An event about a program, with its id and what else is known of it. */
WireBpfEvent registry_describe(const struct registry *registry, uint32_t id);
