#include "agent/linux/bpf/btf.h"

#include <linux/btf.h>

/* What follows a type's common part: so many bytes, and so many for each member. */
static const struct {
    uint8_t fixed;
    uint8_t member;
} tails[NR_BTF_KINDS] = {
    [BTF_KIND_INT] = {4, 0},     [BTF_KIND_ARRAY] = {12, 0},   [BTF_KIND_STRUCT] = {0, 12},
    [BTF_KIND_UNION] = {0, 12},  [BTF_KIND_ENUM] = {0, 8},     [BTF_KIND_FUNC_PROTO] = {0, 8},
    [BTF_KIND_VAR] = {4, 0},     [BTF_KIND_DATASEC] = {0, 12}, [BTF_KIND_DECL_TAG] = {4, 0},
    [BTF_KIND_ENUM64] = {0, 12},
};

static struct cursor section(const void *bytes, size_t size, size_t offset, size_t length)
{
    struct cursor cursor = cursor_over(bytes, size);
    cursor_take(&cursor, offset);
    const uint8_t *start = cursor_take(&cursor, length);
    return cursor_over(start, cursor.failed ? 0 : length);
}

struct btf_view btf_view_over(const void *bytes, size_t size)
{
    struct btf_header header;
    struct cursor cursor = cursor_over(bytes, size);
    cursor_read(&cursor, &header, sizeof(header));
    if (header.magic != BTF_MAGIC)
        return (struct btf_view){0};
    return (struct btf_view){section(bytes, size, (size_t)header.hdr_len + header.type_off, header.type_len),
                             section(bytes, size, (size_t)header.hdr_len + header.str_off, header.str_len)};
}

const char *btf_view_text(const struct btf_view *view, uint32_t offset)
{
    if (offset >= view->texts.left)
        return "";
    struct cursor cursor = view->texts;
    cursor_take(&cursor, offset);
    return cursor_string(&cursor);
}

size_t btf_tail_bytes(uint32_t info)
{
    unsigned kind = BTF_INFO_KIND(info);
    return kind < COUNT_OF(tails) ? tails[kind].fixed + tails[kind].member * BTF_INFO_VLEN(info) : INT32_MAX;
}

const char *btf_view_type_name(const struct btf_view *view, uint32_t type_id)
{
    struct cursor cursor = view->types;
    for (uint32_t id = 1; cursor.left; id++) {
        struct btf_type type;
        cursor_read(&cursor, &type, sizeof(type));
        if (id == type_id)
            return btf_view_text(view, type.name_off);
        cursor_take(&cursor, btf_tail_bytes(type.info));
    }
    return "";
}
