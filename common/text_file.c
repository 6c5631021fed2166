#include "common/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/cursor.h"
#include "common/text.h"

enum encoding {
    UTF_8,
    UTF_16_LITTLE,
    UTF_16_BIG,
};

static enum encoding encoding_of(const uint8_t *bytes, size_t size)
{
    if (size >= 2 && ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1])))
        return UTF_16_LITTLE;
    return size >= 2 && ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1])) ? UTF_16_BIG
                                                                                            : UTF_8;
}

static uint32_t take_unit(struct cursor *cursor, enum encoding encoding)
{
    uint16_t unit = cursor_u16(cursor);
    return encoding == UTF_16_BIG ? __builtin_bswap16(unit) : unit;
}

static uint32_t take_character(struct cursor *cursor, enum encoding encoding)
{
    if (encoding != UTF_8) {
        uint32_t unit = take_unit(cursor, encoding);
        return (unit & 0xfc00) == 0xd800
                   ? 0x10000 + ((unit & 0x3ff) << 10 | (take_unit(cursor, encoding) & 0x3ff))
                   : unit;
    }
    size_t length = text_utf8_length(cursor->at, cursor->left);
    uint32_t point = cursor_u8(cursor);
    if (length <= 1) /* ASCII, or a byte of Latin-1, or one of Windows' quotes */
        return point >= 0x91 && point <= 0x94 ? (point <= 0x92 ? '\'' : '"') : point;
    point &= 0x7fU >> length;
    while (--length)
        point = point << 6 | (cursor_u8(cursor) & 0x3f);
    return point;
}

/* UINT32_MAX for a character that is to be left out. */
static uint32_t plain_form(uint32_t point)
{
    if (point == 0xfeff || point == 0x200b ||
        point == 0x1a) /* byte order mark, zero width space, DOS end of file */
        return UINT32_MAX;
    if (point == 0xa0 || (point >= 0x2000 && point <= 0x200a) || point == 0x202f || point == 0x3000)
        return ' ';
    if (point == 0x2018 || point == 0x2019)
        return '\'';
    return point == 0x201c || point == 0x201d ? '"' : point == '\r' ? '\n' : point;
}

static char *put_character(char *out, uint32_t point)
{
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(trailing ? 0xff80U >> trailing | point >> 6 * trailing : point);
    while (trailing--)
        *out++ = (char)(0x80 | (point >> 6 * trailing & 0x3f));
    return out;
}

bool text_file_decode(char *out, const uint8_t *bytes, size_t size)
{
    enum encoding encoding = encoding_of(bytes, size);
    struct cursor cursor = cursor_over(bytes, size);
    for (uint32_t previous = 0, point; cursor.left; previous = point) {
        point = take_character(&cursor, encoding);
        if (!point)
            return false;
        if (plain_form(point) != UINT32_MAX && !(previous == '\r' && point == '\n'))
            out = put_character(out, plain_form(point));
    }
    return true;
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
    size_t room = 4 * (size_t)TEXT_FILE_BYTES_MAX;
    void *block = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *arena = (struct arena){.block = block == MAP_FAILED ? NULL : block, .size = room};
    if (!arena->block)
        return error_set(error, ENOMEM, "no memory to read %s", path);
    uint8_t *bytes = arena_take(arena, TEXT_FILE_BYTES_MAX + 1);
    *text = arena_take(arena, 2 * TEXT_FILE_BYTES_MAX + 1);
    ssize_t size = read_all(path, bytes, TEXT_FILE_BYTES_MAX + 1);
    if (size < 0)
        return error_set(error, (int)-size, "cannot read %s: %s", path, strerror((int)-size));
    if (size > TEXT_FILE_BYTES_MAX)
        return error_set(error, EFBIG, "%s is larger than the limit of %dK; is it the right file?", path,
                         TEXT_FILE_BYTES_MAX / 1024);
    if (!text_file_decode(*text, bytes, (size_t)size))
        return error_set(error, EINVAL, "%s is not text: it has a zero byte; is it the right file?", path);
    return 0;
}
