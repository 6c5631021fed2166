/* Names on the box, without room for any symbol table: one pass over a module's symbols finds the functions
 * around the offsets that have been sampled, and only those are kept. */
#pragma once

#include "agent/box/live_box.h"

struct cached_function {
    uint64_t module; /* see function_cache_key; 0 if the entry is free */
    uint64_t start;
    uint64_t end;
    uint64_t wanted; /* while a pass is under way */
    char name[96];   /* "" for code that no symbol covers */
};

struct function_cache {
    struct cached_function *at;
    uint32_t capacity;
    uint32_t next;                 /* to be replaced */
    struct cached_function *asked; /* for the next pass, by offset */
    uint32_t asked_count;
};

void function_cache_init(struct function_cache *cache, struct arena *arena, uint32_t capacity);
uint64_t function_cache_key(const struct build_id *id);

/* NULL if no pass has looked at the offset. */
const char *function_cache_name(const struct function_cache *cache, uint64_t module, uint64_t offset);

/* Ask for offsets of one module, and then make the pass. Those that find no room are left for another. */
void function_cache_ask(struct function_cache *cache, uint64_t offset);
void function_cache_pass(struct function_cache *cache, struct live_box *box, const struct build_id *id);
