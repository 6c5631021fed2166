#include "agent/attribute/modules.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/elf/elf_file.h"
#include "common/hash.h"
#include "common/text.h"

#define DELETED " (deleted)"
#define FOR_EACH_MODULE(module, modules)                                                                     \
    for (struct module * (module) = lru_oldest(&(modules)->table); (module);                                 \
         (module) = lru_newer(&(modules)->table, module))

enum {
    MEAN_PATH_BYTES = 64,
    /* A megabyte takes about a millisecond to read and hash. Small files come with samples, so a lower rate
     * spares them. */
    HASHED_BURST = 512 << 20,
    HASHED_PER_SECOND = 1 << 20,
    SMALL_FILE_BYTES = 1 << 20,
    HUGE_FILE_BYTES = 32 << 20,
};

void modules_init(struct modules *modules, struct arena *arena, uint32_t capacity)
{
    *modules = (struct modules){.round = 1, .novel_round = 1, .sample = 1};
    modules->hashed = allowance_full(HASHED_BURST, HASHED_PER_SECOND);
    lru_init(&modules->table, arena, capacity, sizeof(struct module));
    heap_init(&modules->paths, arena, capacity * MEAN_PATH_BYTES + PATH_MAX);
}

void modules_next_round(struct modules *modules)
{
    modules->round++;
}

/* A file that was sampled may yet be asked for its names, so one that was only mapped goes first. */
static bool evict_one(struct modules *modules)
{
    struct module *victim = NULL;
    size_t passed = 0;
    FOR_EACH_MODULE (module, modules) {
        if (module->references || module->sample == modules->sample)
            continue;
        if (!victim || module->state == MODULE_UNREAD)
            victim = module;
        if (module->state == MODULE_UNREAD || ++passed > modules->table.capacity / 2)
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

/* Whoever mapped the old content has gone, or has had it changed under them too. */
static void forget_content(struct module *module)
{
    module->code = (struct code){.name = module->code.name, .kind = WIRE_MODULE(USER)};
    module->state = MODULE_UNREAD;
    module->round = 0;
}

bool mapping_record_is_file(const struct mapping_record *mapping)
{
    const char *path = mapping->path;
    return mapping->inode && path[0] == '/' && !text_after(path, "/anon_hugepage") &&
           !text_after(path, "/dev/zero") && !text_after(path, "/SYSV");
}

size_t mapping_record_path_bytes(const struct mapping_record *mapping)
{
    size_t size = strlen(mapping->path);
    if (size > strlen(DELETED) && strcmp(mapping->path + size - strlen(DELETED), DELETED) == 0)
        size -= strlen(DELETED);
    return size;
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
    if (modules->offline.sampled)
        return module;
    if (mapping->generation && module->generation && module->generation != (uint32_t)mapping->generation)
        forget_content(module); /* its inode number has been reused */
    module->remapped = mapping->inode;
    if (low_vdso)
        module->state = MODULE_NOT_ELF;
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

static void drop_held(struct modules *modules, size_t position)
{
    close(modules->held[position].fd);
    modules->held_count--;
    memmove(&modules->held[position], &modules->held[position + 1],
            (modules->held_count - position) * sizeof(*modules->held));
}

void modules_hold(struct modules *modules, const struct build_id *id, int fd, bool by_path)
{
    if (modules->held_count == HELD_FILES_MAX) {
        size_t position = 0;
        while (position < HELD_FILES_MAX && !modules->held[position].by_path)
            position++;
        drop_held(modules, position % HELD_FILES_MAX);
    }
    modules->held[modules->held_count++] = (struct held_file){*id, fd, by_path, monotonic_ns()};
}

/* A file on another file system is held only if nothing else leads to it: the hold would block an unmount. */
static void hold_or_close(struct modules *modules, const struct mapped_file *file, const struct code *code)
{
    if (!code->offer || (file->by_path && !file->on_root_fs))
        close(file->fd);
    else
        modules_hold(modules, &code->id, file->fd, file->by_path);
}

static bool open_file(const struct module *module, struct mapped_file *file, int64_t used_wall_ns)
{
    if (module->key.inode)
        return mapped_file_open(file, &module->key, &module->user, used_wall_ns);
    *file = (struct mapped_file){.fd = elf_file_open_vdso(), .by_path = true};
    return file->fd >= 0;
}

static bool must_wait(const struct modules *modules, const struct mapped_file *file)
{
    struct elf_file elf;
    int64_t size = file->version.size;
    return size > SMALL_FILE_BYTES && !allowance_permits(&modules->hashed, size > HUGE_FILE_BYTES) &&
           elf_file_read_headers(&elf, file->fd) && !elf.id.size;
}

void modules_sampled(struct modules *modules, struct module *module, const struct file_user *user,
                     int64_t time_ns)
{
    if (modules->offline.sampled) {
        module->state = MODULE_IDENTIFIED;
        modules->offline.sampled(modules->offline.context, module);
        return;
    }
    if (module->remapped && module->state != MODULE_UNREAD && module->round != modules->round) {
        module->round = modules->round;
        if (mapped_file_changed(&module->key, user, module->version))
            forget_content(module);
    }
    module->remapped = false;
    bool tried = module->round == modules->round && module->user.tid == user->tid;
    module->user = *user;
    if (module->state != MODULE_UNREAD || tried)
        return;
    modules->novel_round = module->round = modules->round;
    struct mapped_file file;
    if (!open_file(module, &file, clock_ns(CLOCK_REALTIME) - (monotonic_ns() - time_ns)))
        return;
    if (must_wait(modules, &file)) {
        close(file.fd);
        return;
    }
    struct elf_file elf;
    int64_t began_ns = file.version.size > SMALL_FILE_BYTES ? allowance_begin() : 0;
    module->version = file.version;
    module->state = elf_file_read(&elf, file.fd) ? MODULE_IDENTIFIED : MODULE_NOT_ELF;
    if (module->state == MODULE_IDENTIFIED) {
        module->code.id = elf.id;
        module->code.offer = elf.source;
        elf_file_code_offsets(&elf, module->code.code_offsets);
        if (elf.id_is_derived && began_ns)
            allowance_spend(&modules->hashed, (size_t)LESSER(file.version.size, 2 * HUGE_FILE_BYTES),
                            began_ns);
    }
    hold_or_close(modules, &file, &module->code);
}

static bool open_unchanged(const struct module *module, struct mapped_file *file)
{
    if (!open_file(module, file, INT64_MAX))
        return false;
    if (memcmp(&file->version, &module->version, sizeof(file->version)) == 0)
        return true;
    close(file->fd);
    return false;
}

static int open_held(const struct modules *modules, const struct build_id *id)
{
    for (size_t i = 0; i < modules->held_count; i++)
        if (build_id_equal(&modules->held[i].id, id))
            return fcntl(modules->held[i].fd, F_DUPFD_CLOEXEC, 0);
    return -1;
}

int modules_open(struct modules *modules, const struct build_id *id)
{
    const struct module *richest = NULL;
    FOR_EACH_MODULE (module, modules)
        if (build_id_equal(&module->code.id, id) && (!richest || module->code.offer > richest->code.offer))
            richest = module;
    struct mapped_file file;
    return richest && !modules->offline.sampled && open_unchanged(richest, &file) ? file.fd
                                                                                  : open_held(modules, id);
}

int modules_reopen(struct modules *modules, const struct module *module, bool *brief)
{
    struct mapped_file file;
    *brief = true;
    if (modules->offline.open)
        return modules->offline.open(modules->offline.context, module);
    if (!open_unchanged(module, &file))
        return open_held(modules, &module->code.id);
    *brief = module->key.inode && !file.on_root_fs;
    return file.fd;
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

void modules_let_go(struct modules *modules, int64_t before_ns)
{
    while (modules->held_count && modules->held[0].since_ns < before_ns)
        drop_held(modules, 0);
}
