#include "agent/linux/bpf/kernel_btf.h"

#include <fcntl.h>
#include <linux/btf.h>

#include "agent/linux/bpf/btf.h"

enum {
    NESTING_MAX = 4,
    NAME_BYTES = 32,
};

static void read_part(struct kernel_btf *btf, uint64_t offset, void *part, size_t size)
{
    struct cursor bytes = file_window_at(&btf->types, btf->fd, offset, size);
    cursor_read(&bytes, part, size);
}

void kernel_btf_open(struct kernel_btf *btf)
{
    struct btf_header header;
    btf->fd = open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC);
    read_part(btf, 0, &header, sizeof(header));
    btf->types_start = header.hdr_len + header.type_off;
    btf->types_end = header.magic == BTF_MAGIC ? btf->types_start + header.type_len : 0;
    btf->texts_start = header.hdr_len + header.str_off;
}

/* The first of that kind and name; or if the kind is 0, the one with that id. */
static uint32_t seek(struct kernel_btf *btf, unsigned kind, uint32_t name_or_id)
{
    struct btf_type type;
    uint32_t id = 1;
    for (uint64_t at = btf->types_start; at < btf->types_end;
         at += sizeof(type) + btf_tail_bytes(type.info), id++) {
        read_part(btf, at, &type, sizeof(type));
        if (kind ? BTF_INFO_KIND(type.info) == kind && type.name_off == name_or_id : id == name_or_id) {
            btf->found_id = id;
            return (uint32_t)at;
        }
    }
    return 0;
}

/* Each name is there once, between two zeros. */
uint32_t kernel_btf_find(struct kernel_btf *btf, unsigned kind, const char *name)
{
    char text[NAME_BYTES] = "";
    memcpy(text + 1, name, strlen(name) + 1);
    int64_t found = btf->types_end
                        ? file_window_find(&btf->texts, btf->fd, btf->texts_start, text, strlen(name) + 2)
                        : -1;
    return found < 0 ? 0 : seek(btf, kind, (uint32_t)found + 1 - btf->texts_start);
}

static uint32_t members_of(struct kernel_btf *btf, uint32_t at)
{
    struct btf_type type;
    read_part(btf, at, &type, sizeof(type));
    return at ? BTF_INFO_VLEN(type.info) : 0;
}

/* Each deeper search looks one level further into the members without a name. */
static int32_t find_member(struct kernel_btf *btf, uint32_t type, const char *name,
                           int depth) /* NOLINT(misc-no-recursion) */
{
    for (uint32_t i = 0, count = members_of(btf, type); i < count; i++) {
        struct btf_member member;
        char text[NAME_BYTES] = "";
        read_part(btf, type + sizeof(struct btf_type) + i * sizeof(member), &member, sizeof(member));
        int32_t within =
            !member.name_off && depth ? find_member(btf, seek(btf, 0, member.type), name, depth - 1) : -1;
        if (member.name_off && !depth)
            file_window_text(&btf->texts, btf->fd, btf->texts_start + member.name_off, text, sizeof(text));
        if (within >= 0 || strcmp(text, name) == 0)
            return (int32_t)BTF_MEMBER_BIT_OFFSET(member.offset) / 8 + GREATER(within, 0);
    }
    return -1;
}

int32_t kernel_btf_member(struct kernel_btf *btf, uint32_t type, const char *name)
{
    int32_t offset = -1;
    for (int depth = 0; depth < NESTING_MAX && offset < 0; depth++)
        offset = find_member(btf, type, name, depth);
    return offset;
}

bool kernel_btf_enumerator(struct kernel_btf *btf, uint32_t type, uint32_t value, char *name, size_t capacity)
{
    for (uint32_t i = 0, count = members_of(btf, type); i < count; i++) {
        struct btf_enum item;
        read_part(btf, type + sizeof(struct btf_type) + i * sizeof(item), &item, sizeof(item));
        if ((uint32_t)item.val == value)
            return file_window_text(&btf->texts, btf->fd, btf->texts_start + item.name_off, name, capacity);
    }
    return false;
}
