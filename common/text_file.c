#include "common/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/text.h"

/* What editors and word processors put in place of plain characters. */
static const struct {
    const char *typed;
    const char *plain;
} plain_forms[] = {
    {"\r\n", "\n"},  {"\r", "\n"},    {"\x1a", ""},     {"\ufeff", ""},   {"\u200b", ""},  {"\u00a0", " "},
    {"\u2002", " "}, {"\u2003", " "}, {"\u2007", " "},  {"\u2009", " "},  {"\u202f", " "}, {"\u3000", " "},
    {"\u2018", "'"}, {"\u2019", "'"}, {"\u201c", "\""}, {"\u201d", "\""},
};

int text_file_tidy(char *text, size_t size, const char *path, struct error *error)
{
    if (strlen(text) != size)
        return error_set(error, EINVAL,
                         "%s has zero bytes, as UTF-16 has. Save it as UTF-8, if it is the right file", path);
    char *out = text;
    while (*text) {
        size_t form = 0;
        while (form < COUNT_OF(plain_forms) && !text_after(text, plain_forms[form].typed))
            form++;
        if (form == COUNT_OF(plain_forms)) {
            *out++ = *text++;
            continue;
        }
        text += strlen(plain_forms[form].typed);
        out = mempcpy(out, plain_forms[form].plain, strlen(plain_forms[form].plain));
    }
    *out = '\0';
    return 0;
}

static ssize_t read_all(const char *path, uint8_t *bytes, size_t capacity)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    ssize_t total = 0;
    ssize_t size;
    while ((size = read(fd, bytes + total, capacity - (size_t)total)) > 0)
        total += size;
    if (size < 0)
        total = -errno;
    close(fd);
    return total;
}

int text_file_load(const char *path, struct arena *arena, char **text, struct error *error)
{
    /* Not arena_map: a running agent reads its files again, and only the pages that are used may count. */
    size_t room = TEXT_FILE_BYTES_MAX + 2;
    void *block = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *arena = (struct arena){.block = block == MAP_FAILED ? NULL : block, .size = room};
    if (!arena->block)
        return error_set(error, ENOMEM, "no memory to read %s", path);
    *text = block;
    ssize_t size = read_all(path, block, TEXT_FILE_BYTES_MAX + 1);
    if (size < 0)
        return error_set(error, (int)-size, "cannot read %s: %s", path, strerror((int)-size));
    if (size > TEXT_FILE_BYTES_MAX)
        return error_set(error, EFBIG, "%s is larger than the limit of %dK; is it the right file?", path,
                         TEXT_FILE_BYTES_MAX / 1024);
    return text_file_tidy(*text, (size_t)size, path, error);
}
