/* Address spaces, as lists of executable mappings, newest first, in one fixed pool.
 *
 * A list never changes: mapping puts a node in front, so the newest of two that overlap is found first, and
 * a fork shares the parent's list at no cost. The kernel does not report unmapping, and need not: no sample
 * can land where nothing is mapped. */
#pragma once

#include "agent/attribute/modules.h"

/* A list is its first node, or 0 when it is empty. */
typedef uint32_t mapping_list;

struct mapping {
    uint64_t start;
    uint32_t size_4k;
    uint32_t offset_4k;
    struct module *module; /* NULL for anonymous memory */
    mapping_list next;
    uint16_t references;
    uint16_t length; /* of the list from here on */
};

struct mappings {
    struct mapping *nodes;
    uint32_t capacity;
    uint32_t count;
    uint32_t touched;
    mapping_list spare;
};

void mappings_init(struct mappings *pool, struct arena *arena, uint32_t capacity);
bool mappings_full(const struct mappings *pool);

/* Needs room in the pool. Takes over the caller's references to the list and the module. */
mapping_list mappings_add(struct mappings *pool, mapping_list list, const struct mapping_record *record,
                          struct module *module);
mapping_list mappings_share(struct mappings *pool, mapping_list list);
void mappings_release(struct mappings *pool, mapping_list list);

/* One sample's addresses in one list. Most lie where the one before did. */
struct mapping_search {
    mapping_list list;
    const struct mapping *found;
    uint64_t start; /* around the last address, where nothing newer hides what was found */
    uint64_t end;
};

/* NULL if nothing is mapped there. */
const struct mapping *mappings_find(const struct mappings *pool, struct mapping_search *search,
                                    uint64_t address);
uint32_t mappings_length(const struct mappings *pool, mapping_list list);

static inline uint64_t mapping_end(const struct mapping *mapping)
{
    return mapping->start + ((uint64_t)mapping->size_4k << 12);
}

static inline uint64_t mapping_file_offset(const struct mapping *mapping, uint64_t address)
{
    return ((uint64_t)mapping->offset_4k << 12) + (address - mapping->start);
}
