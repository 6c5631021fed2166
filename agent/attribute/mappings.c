#include "agent/attribute/mappings.h"

void mappings_init(struct mappings *pool, struct arena *arena, uint32_t capacity)
{
    /* Node 0 is the empty list, and so has length 0. */
    *pool =
        (struct mappings){.nodes = ARENA_ARRAY(arena, struct mapping, capacity + 1), .capacity = capacity};
}

bool mappings_full(const struct mappings *pool)
{
    return pool->count == pool->capacity;
}

uint32_t mappings_length(const struct mappings *pool, mapping_list list)
{
    return pool->nodes[list].length;
}

/* Whether the list already says what the node says: a JIT makes the same pages executable over and over. */
static bool is_redundant(const struct mappings *pool, mapping_list list, const struct mapping *node)
{
    for (; list; list = pool->nodes[list].next) {
        const struct mapping *old = &pool->nodes[list];
        if (old->start >= mapping_end(node) || mapping_end(old) <= node->start)
            continue;
        return old->module == node->module && old->start <= node->start &&
               mapping_end(old) >= mapping_end(node) &&
               (!old->module ||
                mapping_file_offset(old, node->start) == mapping_file_offset(node, node->start));
    }
    return false;
}

mapping_list mappings_add(struct mappings *pool, mapping_list list, const struct mapping_record *record,
                          struct module *module)
{
    struct mapping node = {
        .start = record->start,
        .size_4k = (uint32_t)LESSER(record->size >> 12, UINT32_MAX),
        .offset_4k =
            module && record->inode ? (uint32_t)(record->offset >> 12) : 0, /* else it is an address */
        .module = module,
        .next = list,
        .references = 1,
        .length = (uint16_t)(mappings_length(pool, list) + 1),
    };
    if (is_redundant(pool, list, &node)) {
        if (module)
            module_release(module);
        return list;
    }
    mapping_list first = pool->spare ? pool->spare : ++pool->touched;
    if (pool->spare)
        pool->spare = pool->nodes[first].next;
    pool->nodes[first] = node;
    pool->count++;
    return first;
}

mapping_list mappings_share(struct mappings *pool, mapping_list list)
{
    if (list)
        pool->nodes[list].references++;
    return list;
}

void mappings_release(struct mappings *pool, mapping_list list)
{
    while (list && --pool->nodes[list].references == 0) {
        struct mapping *node = &pool->nodes[list];
        if (node->module)
            module_release(node->module);
        mapping_list next = node->next;
        node->next = pool->spare;
        pool->spare = list;
        pool->count--;
        list = next;
    }
}

const struct mapping *mappings_find(const struct mappings *pool, struct mapping_search *search,
                                    uint64_t address)
{
    if (address - search->start < search->end - search->start)
        return search->found;
    uint64_t start = 0;
    uint64_t end = UINT64_MAX;
    for (mapping_list list = search->list; list; list = pool->nodes[list].next) {
        const struct mapping *node = &pool->nodes[list];
        if ((address - node->start) >> 12 < node->size_4k) {
            *search = (struct mapping_search){search->list, node, GREATER(start, node->start),
                                              LESSER(end, mapping_end(node))};
            search->end = GREATER(search->start, search->end); /* a damaged capture's mapping may wrap */
            return node;
        }
        if (node->start > address)
            end = LESSER(end, node->start);
        else
            start = GREATER(start, mapping_end(node));
    }
    return NULL;
}
