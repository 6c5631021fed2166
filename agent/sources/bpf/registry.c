#include "agent/sources/bpf/registry.h"

enum {
    MEAN_NAME_BYTES = 40
};

void registry_init(struct registry *registry, struct arena *arena, uint32_t capacity)
{
    registry->overflowed = false;
    lru_init(&registry->programs, arena, capacity, sizeof(struct known_program));
    heap_init(&registry->names, arena, capacity * MEAN_NAME_BYTES);
}

static void forget(struct registry *registry, struct known_program *program)
{
    heap_free((void *)program->name);
    lru_remove(&registry->programs, program);
}

/* Those that are still loaded go to the back of the line. */
static void evict(struct registry *registry)
{
    struct known_program *oldest = lru_oldest(&registry->programs);
    for (uint32_t left = registry->programs.count; left && !oldest->gone; left--) {
        lru_use(&registry->programs, oldest->entry.key);
        oldest = lru_oldest(&registry->programs);
    }
    registry->overflowed |= !oldest->gone;
    forget(registry, oldest);
}

struct known_program *registry_add(struct registry *registry, uint32_t id, const uint8_t *tag,
                                   const char *name)
{
    struct known_program *program = registry_find(registry, id);
    if (program)
        forget(registry, program);
    const char *copy = NULL;
    while (lru_full(&registry->programs) || !(copy = heap_copy_string(&registry->names, name)))
        evict(registry);
    program = lru_add(&registry->programs, id);
    program->name = copy;
    memcpy(program->tag, tag, sizeof(program->tag));
    return program;
}

WireBpfEvent registry_describe(const struct registry *registry, uint32_t id)
{
    const struct known_program *program = registry_find(registry, id);
    WireBpfEvent event = WIRE_INIT(BPF_EVENT);
    event.id = id;
    if (program) {
        event.tag = wire_bytes(program->tag, sizeof(program->tag));
        event.name = wire_text(program->name);
        event.type = program->type;
    }
    return event;
}
