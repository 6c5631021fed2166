#include "collector/debuginfo/other_ids.h"

#include <unistd.h>

#include "common/elf/code_id.h"

enum {
    BLOCK_BYTES = 4096,
    BLOCKS_MAX = 256,
};

/* What agents of version 0.1.0 derive, and so what stored profiles have: a hash of each executable segment's
 * place in the file, and of blocks at even steps through it. */
static struct build_id derive_from_blocks(const struct elf_file *file, int fd)
{
    struct build_id id = {0};
    uint8_t block[BLOCK_BYTES];
    for (size_t i = 0; i < file->code_count; i++) {
        struct elf_range range = file->code[i].file;
        uint64_t step = GREATER(range.size / BLOCKS_MAX, sizeof(block));
        build_id_derive(&id, &range, sizeof(range));
        for (uint64_t at = range.offset ? 0 : sizeof(Elf64_Ehdr); at < range.size; at += step) {
            ssize_t size =
                pread(fd, block, LESSER(range.size - at, sizeof(block)), (off_t)(range.offset + at));
            if (size <= 0)
                break;
            build_id_derive(&id, block, (size_t)size);
        }
    }
    return id;
}

/* Go's linker leaves its GNU build id out of the note segment, so after sstrip a box finds none. */
void other_ids_derive(struct build_id ids[OTHER_IDS_MAX], const struct elf_file *file, int fd)
{
    if (file->id_is_in_segment)
        return;
    ids[0] = derive_from_blocks(file, fd);
    if (!file->id_is_derived)
        ids[1] = code_id_derive(file, fd);
}
