#include "agent/replay/local_names.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "agent/replay/table_run.h"
#include "common/text.h"

enum {
    TABLES_REMEMBERED = 1024
};

struct copy {
    int fd;
    struct elf_file elf;
};

static uint8_t open_table(void *context, const struct build_id *id)
{
    const struct local_names *names = context;
    return files_open_symbols(names->shipper.files, names->sending, id);
}

void local_names_init(struct local_names *names, struct arena *arena, struct files *files,
                      struct modules *modules, struct sealer *sealer, const char *root)
{
    *names =
        (struct local_names){.shipper = {files, modules, sealer, open_table, .context = names}, .root = root};
    shipper_init(&names->shipper, arena);
    written_tables_init(&names->written, arena, TABLES_REMEMBERED);
}

static void weigh(struct copy *best, const struct build_id *id, int fd)
{
    struct copy copy = {.fd = fd};
    if (fd >= 0 && elf_file_read(&copy.elf, fd) && build_id_equal(&copy.elf.id, id) &&
        (best->fd < 0 || copy.elf.source > best->elf.source)) {
        file_close(&best->fd);
        *best = copy;
    } else {
        file_close(&copy.fd);
    }
}

/* The path is the capture's word, so nothing but a plain file is opened. */
static int open_below(const char *folder, const char *rest)
{
    char path[PATH_MAX];
    struct stat status;
    if (snprintf(path, sizeof(path), "%s%s", folder, rest) >= (int)sizeof(path))
        return -1;
    const char *unslashed = path + strspn(path, "/");
    bool is_kernels = *path == '/' && (text_after(unslashed, "proc/") || text_after(unslashed, "sys/"));
    if (is_kernels || stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size)
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* From here on the module is that file, as if the capture had said so. No kernel writes a path with `..`, and
 * one that has it could lead out of the root. */
static void identify_on_trust(struct local_names *names, struct module *module)
{
    const char *path = module->key.path;
    int fd =
        names->root[0] && module->key.inode && !strstr(path, "/../") ? open_below(names->root, path) : -1;
    struct elf_file elf;
    if (fd >= 0 && elf_file_read(&elf, fd)) {
        module->code.id = elf.id;
        elf_file_code_offsets(&elf, module->code.code_offsets);
        if (!names->unverified++)
            text_copy(names->first_unverified, sizeof(names->first_unverified), path);
    }
    file_close(&fd);
}

/* At its own path, or in the cache in which perf keeps what it has sampled. */
static struct copy find_copy(const struct local_names *names, const struct module *module)
{
    const struct build_id *id = &module->code.id;
    struct copy best = {.fd = -1};
    if (module->key.inode)
        weigh(&best, id, open_below(names->root, module->key.path));
    else
        weigh(&best, id, elf_file_open_vdso());
    const char *home = getenv("HOME");
    char hex[2 * sizeof(id->bytes) + 1];
    char cached[sizeof(hex) + 32];
    text_to_hex(hex, id->bytes, id->size);
    snprintf(cached, sizeof(cached), "/.debug/.build-id/%.2s/%s/%s", hex, hex + 2,
             module->key.inode ? "elf" : "vdso");
    if (home && best.elf.source != WIRE_SOURCE(SYMTAB))
        weigh(&best, id, open_below(home, cached));
    return best;
}

bool local_names_open(const void *names, const struct module *module, int64_t used_ns,
                      struct mapped_file *file)
{
    (void)used_ns;
    *file = (struct mapped_file){.fd = find_copy(names, module).fd, .by_path = true};
    return file->fd >= 0;
}

void local_names_send(struct local_names *names, struct module *module)
{
    const struct build_id *id = &module->code.id;
    names->sampled++;
    if (!id->size)
        identify_on_trust(names, module);
    names->without_id += !id->size;
    struct copy copy = id->size ? find_copy(names, module) : (struct copy){.fd = -1};
    file_close(&copy.fd);
    if (!copy.elf.source)
        return;
    names->found++;
    struct shipper *shipper = &names->shipper;
    names->sending = module;
    uint64_t key = batch_table_key(id->bytes, id->size, copy.elf.source);
    if (!written_tables_has(&names->written, key)) {
        struct run_place place = table_run_enter(
            shipper->sealer, hash_word(hash_word(key, copy.elf.symbols.size), copy.elf.strings.size));
        for (shipper_want(shipper, id); shipper_busy(shipper);)
            shipper_step(shipper);
        table_run_leave(shipper->sealer, place);
    }
}
