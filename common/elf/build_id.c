#include "common/elf/build_id.h"

#include <elf.h>

#include "common/cursor.h"
#include "common/hash.h"

bool build_id_from_notes(struct build_id *id, const uint8_t *notes, size_t size, size_t alignment)
{
    struct cursor cursor = cursor_over(notes, size);
    while (cursor.left) {
        uint32_t name_size = cursor_u32(&cursor);
        uint32_t content_size = cursor_u32(&cursor);
        uint32_t type = cursor_u32(&cursor);
        const uint8_t *name = cursor_take(&cursor, round_up(12 + (size_t)name_size, alignment) - 12);
        const uint8_t *content = cursor_take(&cursor, content_size);
        if (!name || !content)
            return false;
        if (type == NT_GNU_BUILD_ID && name_size == 4 && memcmp(name, "GNU", 4) == 0 && content_size) {
            *id = (struct build_id){.size = (uint8_t)LESSER(content_size, sizeof(id->bytes))};
            memcpy(id->bytes, content, id->size);
            return true;
        }
        cursor_take(&cursor, round_up(content_size, alignment) - content_size);
    }
    return false;
}

void build_id_derive(struct build_id *id, const void *content, size_t size)
{
    uint64_t halves[2];
    memcpy(halves, id->bytes, sizeof(halves));
    halves[0] = hash_bytes(halves[0], content, size);
    halves[1] = hash_bytes(~halves[1], content, size);
    memcpy(id->bytes, halves, sizeof(halves));
    id->size = sizeof(halves);
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}
