#include "agent/pipeline/encode/written_tables.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/descriptor.h"

void written_tables_init(struct written_tables *written, struct arena *arena, uint32_t capacity)
{
    intern_init(&written->keys, arena, capacity, capacity * sizeof(uint64_t));
}

void written_tables_note(struct written_tables *written, const struct batch_header *header)
{
    if (!batch_is_table(header) || !(header->flags & BATCH_TABLE_END))
        return;
    if (written->keys.count == written->keys.capacity)
        intern_clear(&written->keys);
    intern_add(&written->keys, &header->table_key, sizeof(header->table_key));
}

/* A header counts only once the next one, or the file's end, is found where it says: a torn batch does not.
 */
void written_tables_scan(struct written_tables *written, const char *path)
{
    struct stat status;
    int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct batch_header previous = {0};
    for (off_t offset = 0; fd >= 0 && offset <= status.st_size; offset += (off_t)batch_bytes(&previous)) {
        uint8_t bytes[BATCH_HEADER_MAX];
        struct batch_header header;
        struct error ignored;
        ssize_t size = pread(fd, bytes, sizeof(bytes), offset);
        bool whole = size > 0 && batch_peek(&header, bytes, (size_t)size, &ignored) == 0;
        if (whole || size == 0)
            written_tables_note(written, &previous);
        if (!whole)
            break;
        previous = header;
    }
    file_close(&fd);
}

bool written_tables_has(const struct written_tables *written, uint64_t table_key)
{
    return intern_find(&written->keys, &table_key, sizeof(table_key)) != INTERN_FULL;
}

static bool has(const struct written_tables *written, const struct build_id *id, unsigned source)
{
    return written_tables_has(written, batch_table_key(id->bytes, id->size, source));
}

void written_tables_request(const struct written_tables *written, const struct profile *profile,
                            struct shipper *shipper)
{
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        const struct profile_module *module = intern_key(&profile->modules, i);
        if (module->offer && !has(written, &module->id, module->offer) &&
            !has(written, &module->id, WIRE_SOURCE(SYMTAB)))
            shipper_want(shipper, &module->id);
    }
}
