/* Address spaces, as lists of executable mappings, newest first, in one fixed pool.
 *
 * Mapping puts a node in front, so the newest of two that overlap is found first, and a fork shares the
 * parent's list at no cost. The kernel does not report unmapping, and need not: no sample can land where
 * nothing is mapped. A list that has been thinned is partial: it may lack a mapping, but what it has is
 * right.
 */
#pragma once

#include "agent/pipeline/attribute/modules.h"

/* A list is its first node, or 0 when it is empty. */
typedef uint32_t mapping_list;

struct mapping {
    uint64_t start;
    uint32_t size_4k;
    uint32_t offset_4k;
    struct module *module; /* NULL for anonymous memory */
    mapping_list next : 24;
    bool sampled : 1;    /* since the list was last thinned */
    bool hole : 1;       /* nothing is known to be here */
    bool unproven : 1;   /* /proc has shown it, and it may have come after the sample in hand */
    bool partial : 1;    /* in a list's last node */
    bool is_program : 1; /* the first after an exec, which is never unloaded */
    bool examined : 1;   /* anonymous, and found to be no copy of a file's code */
    bool moved : 1;      /* anonymous, and found to be a copy of the module's */
    uint16_t references;
    uint16_t
        weight; /* of the list from here on: 1 for a node, and more for a long path. It may be too high */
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

/* A node that is in no list yet. */
struct mapping mapping_of(const struct mapping_record *record, struct module *module);

/* Needs room in the pool. Takes over the caller's references to the list and the module. */
mapping_list mappings_push(struct mappings *pool, mapping_list list, struct mapping node);
mapping_list mappings_share(struct mappings *pool, mapping_list list);
void mappings_release(struct mappings *pool, mapping_list list);

/* Keeps at most half: the oldest, the newest, and some that samples have landed in. Lists that share its
 * nodes become partial too. Returns whether its weight has fallen. */
bool mappings_thin(struct mappings *pool, mapping_list list);
void mappings_mark_partial(struct mappings *pool, mapping_list list);
bool mappings_are_partial(const struct mappings *pool, mapping_list list);

/* The newest that has an address in common with the node, or NULL. */
const struct mapping *mappings_overlap(const struct mappings *pool, mapping_list list,
                                       const struct mapping *node);

/* Whether two that overlap have the same code there. */
bool mapping_agrees(const struct mapping *one, const struct mapping *other);

/* One sample's addresses in one list. Most lie where the one before did. */
struct mapping_search {
    mapping_list list;
    struct mapping *found;
    uint64_t start; /* around the last address, where nothing newer hides what was found */
    uint64_t end;
};

/* NULL if the list has nothing there. */
struct mapping *mappings_find(struct mappings *pool, struct mapping_search *search, uint64_t address);

#define FOR_EACH_MAPPING(node, pool, list)                                                                   \
    for (struct mapping * (node) = &(pool)->nodes[list]; (node) != (pool)->nodes;                            \
         (node) = &(pool)->nodes[(node)->next])

static inline uint32_t mappings_weight(const struct mappings *pool, mapping_list list)
{
    return pool->nodes[list].weight;
}

static inline uint64_t mapping_end(const struct mapping *mapping)
{
    return mapping->start + ((uint64_t)mapping->size_4k << 12);
}

static inline bool mapping_overlaps(const struct mapping *mapping, uint64_t start, uint64_t end)
{
    return mapping->size_4k && mapping->start < end && start < mapping_end(mapping);
}

static inline bool mapping_contains(const struct mapping *outer, const struct mapping *inner)
{
    return outer->start <= inner->start && mapping_end(inner) <= mapping_end(outer);
}

static inline uint64_t mapping_file_offset(const struct mapping *mapping, uint64_t address)
{
    return ((uint64_t)mapping->offset_4k << 12) + (address - mapping->start);
}
