#include "collector/debuginfo/source_checksum.h"

#include <dwarf.h>

/* The folders, and then the files, are each a list of entries that all have the same fields. */
struct list {
    struct cursor fields; /* pairs of a meaning and a form */
    uint8_t field_count;
    uint64_t entry_count;
};

static uint64_t read_number(struct cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            break;
    }
    return number;
}

static struct list begin_list(struct cursor *header)
{
    struct list list = {.field_count = cursor_u8(header)};
    list.fields = *header;
    for (int i = 0; i < 2 * list.field_count; i++)
        read_number(header);
    list.entry_count = read_number(header);
    if (!list.field_count)
        list.entry_count = 0;
    return list;
}

/* Every form takes at least a byte, so a list ends with its header. One that is not known fails the cursor.
 */
static void skip_value(struct cursor *header, uint64_t form, size_t offset_bytes)
{
    static const uint8_t fixed_bytes[] = {[DW_FORM_data1] = 1, [DW_FORM_data2] = 2,   [DW_FORM_data4] = 4,
                                          [DW_FORM_data8] = 8, [DW_FORM_data16] = 16, [DW_FORM_strx1] = 1,
                                          [DW_FORM_strx2] = 2, [DW_FORM_strx3] = 3,   [DW_FORM_strx4] = 4};
    if (form == DW_FORM_string)
        cursor_string(header);
    else if (form == DW_FORM_line_strp || form == DW_FORM_strp || form == DW_FORM_strp_sup)
        cursor_take(header, offset_bytes);
    else if (form == DW_FORM_udata || form == DW_FORM_strx)
        read_number(header);
    else if (form == DW_FORM_block)
        cursor_take(header, read_number(header));
    else if (form < COUNT_OF(fixed_bytes) && fixed_bytes[form])
        cursor_take(header, fixed_bytes[form]);
    else
        cursor_take(header, SIZE_MAX);
}

static struct source_checksum read_entry(struct cursor *header, struct list list, size_t offset_bytes)
{
    static const uint8_t none[16];
    struct source_checksum checksum = {0};
    for (int i = 0; i < list.field_count; i++) {
        uint64_t meaning = read_number(&list.fields);
        uint64_t form = read_number(&list.fields);
        if (meaning == DW_LNCT_MD5 && form == DW_FORM_data16)
            cursor_read(header, checksum.md5, sizeof(checksum.md5));
        else
            skip_value(header, form, offset_bytes);
    }
    /* GNU as writes zeros for a file without one, if another file has one. */
    checksum.is_known = !header->failed && memcmp(checksum.md5, none, sizeof(none)) != 0;
    return checksum;
}

struct source_checksum source_checksum_find(struct cursor table, uint64_t file_number)
{
    size_t offset_bytes = sizeof(uint32_t);
    if (cursor_u32(&table) == UINT32_MAX) {
        offset_bytes = sizeof(uint64_t);
        cursor_u64(&table);
    }
    if (cursor_u16(&table) != 5)
        return (struct source_checksum){0};
    cursor_take(&table, 2); /* the sizes of an address and of a segment */
    uint64_t header_bytes = 0;
    cursor_read(&table, &header_bytes, offset_bytes);
    struct cursor header = cursor_over(table.at, LESSER(header_bytes, table.left));
    cursor_take(&header, 5); /* how the rows are encoded */
    uint8_t opcode_count = cursor_u8(&header);
    cursor_take(&header, (uint8_t)(opcode_count - 1));

    struct list folders = begin_list(&header);
    for (uint64_t i = 0; i < folders.entry_count && !header.failed; i++)
        read_entry(&header, folders, offset_bytes);
    struct list files = begin_list(&header);
    for (uint64_t i = 0; i < files.entry_count && !header.failed; i++) {
        struct source_checksum checksum = read_entry(&header, files, offset_bytes);
        if (i == file_number)
            return checksum;
    }
    return (struct source_checksum){0};
}
