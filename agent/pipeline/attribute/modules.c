#include "agent/pipeline/attribute/modules.h"

#include <limits.h>
#include <sys/sysmacros.h>
#define FOR_EACH_MODULE(module, modules)                                                                     \
    for (struct module * (module) = lru_oldest(&(modules)->table); (module);                                 \
         (module) = lru_newer(&(modules)->table, module))

enum {
    MEAN_PATH_BYTES = 64
};

void modules_init(struct modules *modules, struct arena *arena, uint32_t capacity)
{
    *modules = (struct modules){.sample = 1};
    lru_init(&modules->table, arena, capacity, sizeof(struct module));
    heap_init(&modules->paths, arena, capacity * MEAN_PATH_BYTES + PATH_MAX);
}

/* A file that was sampled may yet be asked for its names, so one that was only mapped goes first. */
static bool evict_one(struct modules *modules)
{
    struct module *victim = NULL;
    size_t passed = 0;
    FOR_EACH_MODULE (module, modules) {
        if (module->references || module->sample == modules->sample)
            continue;
        if (!victim || module->state != MODULE_READ)
            victim = module;
        if (module->state != MODULE_READ || ++passed > modules->table.capacity / 2)
            break;
    }
    if (!victim)
        return false;
    heap_free((void *)victim->key.path);
    lru_remove(&modules->table, victim);
    return true;
}

static struct module *add(struct modules *modules, uint64_t key, const struct mapping_record *mapping,
                          size_t size)
{
    char *path = NULL;
    while (lru_full(&modules->table) || !(path = heap_alloc(&modules->paths, size + 1)))
        if (!evict_one(modules))
            return NULL;
    *(char *)mempcpy(path, mapping->path, size) = '\0';
    const char *slash = strrchr(path, '/');
    struct module *module = lru_add(&modules->table, key);
    module->key = (struct file_key){path, makedev(mapping->major, mapping->minor), mapping->inode};
    module->code = (struct code){.name = slash ? slash + 1 : path, .kind = WIRE_MODULE(USER)};
    module->code.id.size = mapping->build_id_size;
    if (mapping->build_id_size)
        memcpy(module->code.id.bytes, mapping->build_id, mapping->build_id_size);
    return module;
}

void module_forget_content(struct module *module)
{
    module->code = (struct code){.name = module->code.name, .kind = WIRE_MODULE(USER)};
    module->state = MODULE_UNREAD;
    module->round = 0;
}

struct module *modules_acquire(struct modules *modules, const struct mapping_record *mapping)
{
    size_t size = mapping_record_path_bytes(mapping);
    /* A 32-bit process has a vDSO of its own kind. */
    bool low_vdso = !mapping->inode && mapping->start <= UINT32_MAX;
    uint64_t key = hash_word(mapping->inode, makedev(mapping->major, mapping->minor) + low_vdso);
    key = hash_bytes(hash_bytes(key, mapping->path, size), mapping->build_id, mapping->build_id_size);

    struct module *module = lru_use(&modules->table, key);
    if (!module && !(module = add(modules, key, mapping, size)))
        return NULL;
    module->references++;

    if (mapping->generation && module->generation && module->generation != (uint32_t)mapping->generation)
        module_forget_content(module); /* its inode number has been reused */
    module->remapped = mapping->inode;
    if (!mapping->inode)
        module->key.device = low_vdso;
    if (mapping->generation)
        module->generation = (uint32_t)mapping->generation;
    return module;
}

uint32_t module_weight(const struct module *module)
{
    return (uint32_t)GREATER(heap_usable(module->key.path) / MEAN_PATH_BYTES, 1);
}

struct module *module_share(struct module *module)
{
    module->references++;
    return module;
}

void module_release(struct module *module)
{
    module->references--;
}

const struct module *modules_richest(const struct modules *modules, const struct build_id *id)
{
    const struct module *richest = NULL;
    FOR_EACH_MODULE (module, modules)
        if (build_id_equal(&module->code.id, id) && (!richest || module->code.offer > richest->code.offer))
            richest = module;
    return richest;
}

void modules_withdraw(struct modules *modules, const struct build_id *id, uint8_t readable)
{
    FOR_EACH_MODULE (module, modules) {
        if (!build_id_equal(&module->code.id, id) || module->code.offer <= readable)
            continue;
        module->code.offer = WIRE_SOURCE(NO_SYMBOLS);
        module->state = MODULE_UNREAD; /* the next process that runs it may lead to it again */
    }
}
