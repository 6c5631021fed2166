#include "collector/symbolise/table_shelf.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collector/base/account.h"
#include "common/descriptor.h"

/* As for SQLite's own scratch files, /var/tmp comes first, since /tmp is often in memory. */
static bool open_shelf(struct table_shelf *shelf)
{
    const char *folders[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < COUNT_OF(folders) && !shelf->is_open; i++) {
        shelf->fd = folders[i] ? open(folders[i], O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600) : -1;
        shelf->is_open = shelf->fd >= 0;
    }
    return shelf->is_open;
}

struct shelved_table table_shelf_put(struct table_shelf *shelf, const struct symbol_table *table)
{
    off_t page_bytes = sysconf(_SC_PAGESIZE);
    off_t start = (shelf->size + page_bytes - 1) / page_bytes * page_bytes;
    if (!table->symbols.size || !open_shelf(shelf) || lseek(shelf->fd, start, SEEK_SET) < 0 ||
        file_write_all(shelf->fd, table->symbols.bytes, table->symbols.size) < 0 ||
        file_write_all(shelf->fd, table->names.bytes, table->names.size) < 0)
        return (struct shelved_table){0};
    shelf->size = start + (off_t)(table->symbols.size + table->names.size);
    return (struct shelved_table){start, table->symbols.size, table->names.size};
}

/* The table is mapped for this one search, so that its pages do not gather in the process. */
bool table_shelf_find(struct table_shelf *shelf, const struct shelved_table *shelved, uint64_t offset,
                      const char **name)
{
    if (!shelved->symbol_bytes)
        return false;
    size_t size = shelved->symbol_bytes + shelved->name_bytes;
    uint8_t *mapped = mmap(NULL, size, PROT_READ, MAP_SHARED, shelf->fd, shelved->start);
    if (mapped == MAP_FAILED)
        return false;
    const struct symbol_table table = {
        .symbols = {.bytes = mapped, .size = shelved->symbol_bytes},
        .names = {.bytes = mapped + shelved->symbol_bytes, .size = shelved->name_bytes},
    };
    const char *found = symbol_table_find(&table, offset).name;
    account_hold();
    shelf->name.size = 0;
    buffer_print(&shelf->name, "%s", found ? found : "");
    munmap(mapped, size);
    account_resume();
    *name = found ? buffer_text(&shelf->name) : NULL;
    return true;
}

void table_shelf_clear(struct table_shelf *shelf)
{
    if (shelf->is_open)
        close(shelf->fd);
    buffer_free(&shelf->name);
    *shelf = (struct table_shelf){0};
}
