/* The table of the files that processes have mapped. */
#pragma once

#include "agent/files/module.h"
#include "common/heap.h"

struct modules {
    struct lru table;
    struct heap paths;
    uint16_t sample; /* counts them, and is never 0 */
};

void modules_init(struct modules *modules, struct arena *arena, uint32_t capacity);

/* A module that the sample in hand has a frame in is not evicted, even once no mapping refers to it. */
static inline void modules_next_sample(struct modules *modules)
{
    modules->sample = (uint16_t)(modules->sample % UINT16_MAX + 1);
}

/* Takes a reference to a mapping's module. NULL if every module is in use. */
struct module *modules_acquire(struct modules *modules, const struct mapping_record *mapping);
struct module *module_share(struct module *module);
void module_release(struct module *module);

/* For how many usual modules its path takes the room. */
uint32_t module_weight(const struct module *module);

/* Whoever mapped the old content has gone, or has had it changed under them too. */
void module_forget_content(struct module *module);

/* Of those with this build id, the one with the richest symbols; or NULL. */
const struct module *modules_richest(const struct modules *modules, const struct build_id *id);

/* Stops offering the names of files that can no longer be read: those richer than `readable`. */
void modules_withdraw(struct modules *modules, const struct build_id *id, uint8_t readable);
