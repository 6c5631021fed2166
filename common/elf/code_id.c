#include "common/elf/code_id.h"

#include <unistd.h>

#include "common/hash.h"

#define EVERY_BYTE UINT64_C(0x0101010101010101)

enum {
    BLOCK_BYTES = 8192,
    /* 128M. Of more code than that, as much is read at even steps, so that no file can hold its reader up. */
    BLOCKS_MAX = 16384,
};

struct block {
    struct elf_range file; /* what was read */
    uint8_t *start;        /* and where to */
    uint64_t words[BLOCK_BYTES / sizeof(uint64_t)];
};

/* Stripping rewrites the headers, which lie in the first executable segment unless code has its own. */
static void blank(struct block *block, struct elf_range header)
{
    uint64_t start = GREATER(header.offset, block->file.offset);
    uint64_t end = LESSER(header.offset + header.size, block->file.offset + block->file.size);
    if (start < end)
        memset(block->start + (start - block->file.offset), 0, end - start);
}

/* Blocks are aligned by address, since stripping may move a segment in the file. False at the file's end. */
static bool read_block(struct block *block, const struct elf_file *file, int fd,
                       const struct elf_segment *segment, uint64_t number)
{
    uint64_t lead = segment->address % BLOCK_BYTES;
    uint64_t skipped = number ? number * BLOCK_BYTES - lead : 0;
    size_t blank_bytes = number ? 0 : lead;
    if (skipped >= segment->file.size)
        return false;
    memset(block->words, 0, sizeof(block->words));
    block->start = (uint8_t *)block->words + blank_bytes;
    block->file.offset = segment->file.offset + skipped;
    block->file.size = LESSER(segment->file.size - skipped, BLOCK_BYTES - blank_bytes);
    if (pread(fd, block->start, block->file.size, (off_t)block->file.offset) <= 0)
        return false;
    blank(block, (struct elf_range){0, file->is_64_bit ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr)});
    blank(block, file->program_headers);
    return true;
}

/* lld may fill the gaps between sections with a byte that traps, and GNU strip writes zeros there. */
static uint64_t without_filler(uint64_t word, uint8_t filler)
{
    const uint64_t low_bits = 0x7f * EVERY_BYTE;
    uint64_t difference = word ^ filler * EVERY_BYTE;
    uint64_t top_bit_where_different = (((difference & low_bits) + low_bits) | difference) & ~low_bits;
    return word & (top_bit_where_different >> 7) * 0xff;
}

/* Zeros count for nothing: strip may pad a segment with them, and sstrip cuts them off a file's end. */
static void add_block(uint64_t halves[2], const struct block *block, uint64_t address, uint8_t filler)
{
    for (size_t i = 0; i < COUNT_OF(block->words); i++) {
        uint64_t word = without_filler(block->words[i], filler);
        if (!word)
            continue;
        halves[0] = hash_word(halves[0], word);
        halves[1] = hash_word(halves[1] + address + i * sizeof(word), word);
    }
}

struct build_id code_id_derive(const struct elf_file *file, int fd)
{
    uint8_t filler = file->machine == EM_X86_64 || file->machine == EM_386 ? 0xcc : 0xd4;
    uint64_t block_count = 0;
    for (size_t i = 0; i < file->code_count; i++)
        block_count += file->code[i].file.size / BLOCK_BYTES;
    uint64_t step = block_count / BLOCKS_MAX + 1;
    uint64_t halves[2] = {file->machine, 0};
    struct block block;
    for (const struct elf_segment *segment = file->code; segment < file->code + file->code_count; segment++) {
        uint64_t base = segment->address - segment->address % BLOCK_BYTES;
        for (uint64_t number = 0; number <= block_count + 1 && read_block(&block, file, fd, segment, number);
             number += step)
            add_block(halves, &block, base + number * BLOCK_BYTES, filler);
    }
    struct build_id id = {.size = sizeof(halves)};
    memcpy(id.bytes, halves, sizeof(halves));
    return id;
}
