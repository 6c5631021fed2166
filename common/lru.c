#include "common/lru.h"

#include <string.h>

#include "common/hash.h"

static struct lru_entry *entry_at(const struct lru *table, uint16_t link)
{
    return (struct lru_entry *)(table->entries + (link - 1U) * table->entry_size);
}

static uint16_t *bucket_for(const struct lru *table, uint64_t key)
{
    return &table->buckets[(hash_word(0, key) >> 32) * table->capacity >> 32];
}

/* The link that points at the key's entry, or the 0 that ends its chain. */
static uint16_t *link_to(const struct lru *table, uint64_t key)
{
    uint16_t *link = bucket_for(table, key);
    while (*link && entry_at(table, *link)->key != key)
        link = &entry_at(table, *link)->chain;
    return link;
}

static void chain_in(struct lru *table, uint16_t link, uint64_t key)
{
    uint16_t *bucket = bucket_for(table, key);
    entry_at(table, link)->key = key;
    entry_at(table, link)->chain = *bucket;
    *bucket = link;
}

static uint16_t chain_out(struct lru *table, const struct lru_entry *entry)
{
    uint16_t *pointer = link_to(table, entry->key);
    uint16_t link = *pointer;
    *pointer = entry->chain;
    return link;
}

static void order_in(struct lru *table, uint16_t link)
{
    entry_at(table, link)->older = table->newest;
    entry_at(table, link)->newer = 0;
    *(table->newest ? &entry_at(table, table->newest)->newer : &table->oldest) = link;
    table->newest = link;
}

static void order_out(struct lru *table, const struct lru_entry *entry)
{
    *(entry->older ? &entry_at(table, entry->older)->newer : &table->oldest) = entry->newer;
    *(entry->newer ? &entry_at(table, entry->newer)->older : &table->newest) = entry->older;
}

void lru_init(struct lru *table, struct arena *arena, uint32_t capacity, size_t entry_size)
{
    *table = (struct lru){.entry_size = entry_size, .capacity = LESSER(capacity, LRU_CAPACITY_MAX)};
    table->entries = arena_take(arena, table->capacity * entry_size);
    table->buckets = ARENA_ARRAY(arena, uint16_t, table->capacity);
}

void *lru_find(const struct lru *table, uint64_t key)
{
    uint16_t link = *link_to(table, key);
    return link ? entry_at(table, link) : NULL;
}

void *lru_use(struct lru *table, uint64_t key)
{
    uint16_t link = *link_to(table, key);
    if (!link)
        return NULL;
    if (link != table->newest) {
        order_out(table, entry_at(table, link));
        order_in(table, link);
    }
    return entry_at(table, link);
}

void *lru_add(struct lru *table, uint64_t key)
{
    if (lru_full(table))
        return NULL;
    uint16_t link = table->spare ? table->spare : (uint16_t)++table->touched;
    struct lru_entry *entry = entry_at(table, link);
    if (table->spare)
        table->spare = entry->chain;
    memset(entry, 0, table->entry_size);
    chain_in(table, link, key);
    order_in(table, link);
    table->count++;
    return entry;
}

void lru_remove(struct lru *table, void *entry)
{
    struct lru_entry *head = entry;
    uint16_t link = chain_out(table, head);
    order_out(table, head);
    head->chain = table->spare;
    table->spare = link;
    table->count--;
}

void lru_demote(struct lru *table, void *entry)
{
    struct lru_entry *head = entry;
    uint16_t link = *link_to(table, head->key);
    order_out(table, head);
    head->older = 0;
    head->newer = table->oldest;
    *(table->oldest ? &entry_at(table, table->oldest)->older : &table->newest) = link;
    table->oldest = link;
}

void *lru_oldest(const struct lru *table)
{
    return table->oldest ? entry_at(table, table->oldest) : NULL;
}

void *lru_newer(const struct lru *table, const void *entry)
{
    uint16_t link = ((const struct lru_entry *)entry)->newer;
    return link ? entry_at(table, link) : NULL;
}
