#include "agent/pipeline/attribute/mappings.h"

enum {
    NODES_MAX = (1 << 24) - 1,
    KEPT_MAX = 128,
};

void mappings_init(struct mappings *pool, struct arena *arena, uint32_t capacity)
{
    capacity = LESSER(capacity, NODES_MAX);
    /* Node 0 is the empty list, and so weighs nothing. */
    *pool =
        (struct mappings){.nodes = ARENA_ARRAY(arena, struct mapping, capacity + 1), .capacity = capacity};
}

bool mappings_full(const struct mappings *pool)
{
    return pool->count == pool->capacity;
}

struct mapping mapping_of(const struct mapping_record *record, struct module *module)
{
    bool has_offset = module && record->inode; /* otherwise the field holds an address */
    return (struct mapping){
        .start = record->start,
        .size_4k = (uint32_t)LESSER(record->size >> 12, UINT32_MAX),
        .offset_4k = has_offset ? (uint32_t)(record->offset >> 12) : 0,
        .module = module,
    };
}

static void weigh(const struct mappings *pool, struct mapping *node)
{
    uint32_t own = node->module ? module_weight(node->module) : 1;
    node->weight = (uint16_t)LESSER(mappings_weight(pool, node->next) + own, UINT16_MAX);
}

mapping_list mappings_push(struct mappings *pool, mapping_list list, struct mapping node)
{
    node.next = list & NODES_MAX;
    node.references = 1;
    weigh(pool, &node);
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
        node->next = pool->spare & NODES_MAX;
        pool->spare = list;
        pool->count--;
        list = next;
    }
}

static struct mapping *last_of(const struct mappings *pool, mapping_list list)
{
    while (pool->nodes[list].next)
        list = pool->nodes[list].next;
    return &pool->nodes[list];
}

void mappings_mark_partial(struct mappings *pool, mapping_list list)
{
    if (list)
        last_of(pool, list)->partial = true;
}

bool mappings_are_partial(const struct mappings *pool, mapping_list list)
{
    return last_of(pool, list)->partial;
}

/* Newest first. It always has the list's first node and its last, which others may point at. */
struct selection {
    struct mapping *nodes[KEPT_MAX];
    size_t count;
};

/* The program and the libraries that it started with are at the ends of the list, whether records made it or
 * /proc, which goes by address. */
static void select_kept(struct mappings *pool, mapping_list list, struct selection *kept)
{
    size_t length = 0;
    FOR_EACH_MAPPING (node, pool, list)
        length++;
    size_t quota = LESSER(length / 2, KEPT_MAX);
    size_t at_each_end = GREATER(quota / 4, 1);
    size_t for_sampled = quota / 2;
    size_t position = 0;
    kept->count = 0;
    FOR_EACH_MAPPING (node, pool, list) {
        bool at_an_end = position < at_each_end || position >= length - at_each_end;
        bool earned = !at_an_end && node->sampled && for_sampled;
        if (at_an_end || earned)
            kept->nodes[kept->count++] = node;
        for_sampled -= earned;
        node->sampled = false;
        position++;
    }
}

/* What a node that goes has been hiding would otherwise come to light, and give its names to other code. */
static void empty_hidden(struct mappings *pool, mapping_list list, const struct selection *kept)
{
    bool hidden[KEPT_MAX] = {0};
    size_t older = 0;
    FOR_EACH_MAPPING (node, pool, list) {
        bool is_kept = older < kept->count && node == kept->nodes[older];
        older += is_kept;
        if (is_kept && !hidden[older - 1])
            continue;
        for (size_t i = older; i < kept->count; i++)
            hidden[i] |= mapping_overlaps(kept->nodes[i], node->start, mapping_end(node));
        if (is_kept)
            node->size_4k = 0;
    }
}

bool mappings_thin(struct mappings *pool, mapping_list list)
{
    uint32_t weight = mappings_weight(pool, list);
    struct selection kept;
    select_kept(pool, list, &kept);
    empty_hidden(pool, list, &kept);
    for (size_t i = kept.count; i-- > 0;) {
        struct mapping *node = kept.nodes[i];
        mapping_list dropped = node->next;
        mapping_list next = i + 1 < kept.count ? (mapping_list)(kept.nodes[i + 1] - pool->nodes) : 0;
        node->next = mappings_share(pool, next) & NODES_MAX;
        mappings_release(pool, dropped);
        weigh(pool, node);
    }
    mappings_mark_partial(pool, list);
    return mappings_weight(pool, list) < weight;
}

const struct mapping *mappings_overlap(const struct mappings *pool, mapping_list list,
                                       const struct mapping *node)
{
    uint64_t end = mapping_end(node);
    FOR_EACH_MAPPING (old, pool, list)
        if (mapping_overlaps(old, node->start, end))
            return old;
    return NULL;
}

bool mapping_agrees(const struct mapping *one, const struct mapping *other)
{
    return !one->hole && !other->hole && one->module == other->module &&
           (!one->module || mapping_file_offset(one, 0) == mapping_file_offset(other, 0));
}

struct mapping *mappings_find(struct mappings *pool, struct mapping_search *search, uint64_t address)
{
    if (address - search->start < search->end - search->start)
        return search->found;
    uint64_t start = 0;
    uint64_t end = UINT64_MAX;
    FOR_EACH_MAPPING (node, pool, search->list) {
        if ((address - node->start) >> 12 < node->size_4k) {
            *search = (struct mapping_search){search->list, node, GREATER(start, node->start),
                                              LESSER(end, mapping_end(node))};
            search->end = GREATER(search->start, search->end); /* a damaged capture's mapping may wrap */
            node->sampled = true;
            return node;
        }
        if (node->start > address)
            end = LESSER(end, node->start);
        else
            start = GREATER(start, mapping_end(node));
    }
    return NULL;
}
