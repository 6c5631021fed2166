#include "collector/debuginfo/file_symbols.h"

#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collector/base/account.h"
#include "collector/debuginfo/questions.h"
#include "common/descriptor.h"
#include "common/elf/symbols.h"

/* Symbols shrink to a fifth or so. `xz -9` takes 65M to undo. */
#define GROWTH_MAX 100
#define UNPACKED_BYTES_MAX (256 * MIB)
#define DECODER_BYTES_MAX (80 * MIB)

/* A debug file keeps its segments' addresses but not their sizes, so the nearest one below is taken. */
static bool to_offset(const struct elf_file *file, const uint64_t *code_offsets, uint64_t *place)
{
    for (size_t i = file->code_count; i-- > 0;) {
        if (*place >= file->code[i].address) {
            *place += code_offsets[i] - file->code[i].address;
            return true;
        }
    }
    return false;
}

/* As for addr2line, a symbol without a size reaches to the next; but only in a table that has every function.
 * Otherwise it is left to the box, which follows the code. Without offsets, symbols go by address.
 * `unpacked_bytes` is the size of a file that lies in memory, or 0. */
static bool add_symbols(struct symbol_table *table, const struct elf_file *file, int fd,
                        const uint64_t *code_offsets, size_t unpacked_bytes)
{
    char name[4 * ANSWER_TEXT_MAX]; /* a mangled one may be longer than its plain form */
    struct elf_symbols symbols;
    struct elf_symbol symbol;
    enum symbol_result result;
    elf_symbols_begin(&symbols, file, fd, name, sizeof(name));
    while ((result = elf_symbols_next(&symbols, &symbol)) < SYMBOLS_ENDED) {
        /* Any number of symbols may share one long name, so a small file can make a huge table. */
        if (unpacked_bytes &&
            (symbol_table_bytes(table) > UNPACKED_BYTES_MAX || !account_allows(unpacked_bytes)))
            return false;
        if (result == SYMBOL_SKIPPED || (symbol.size_kind == SIZE_UNKNOWN && !symbols.has_local_functions))
            continue;
        if (!code_offsets || to_offset(file, code_offsets, &symbol.address))
            symbol_table_put(table, symbol.address, (uint32_t)LESSER(symbol.size, UINT32_MAX),
                             symbol.size_kind != SIZE_STATED, name);
    }
    return result == SYMBOLS_ENDED;
}

/* A descriptor for what the bytes unpack to, or -1. */
static int unpack_xz(const struct buffer *packed)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, DECODER_BYTES_MAX, 0);
    stream.next_in = packed->bytes;
    stream.avail_in = packed->size;
    uint64_t allowed = LESSER(MIB + GROWTH_MAX * packed->size, UNPACKED_BYTES_MAX);
    int fd = memfd_create("symbols", MFD_CLOEXEC);
    while (fd >= 0 && status == LZMA_OK) {
        uint8_t block[16 * KIB];
        stream.next_out = block;
        stream.avail_out = sizeof(block);
        status = lzma_code(&stream, LZMA_FINISH);
        bool fits = stream.total_out <= allowed && account_allows(stream.total_out + lzma_memusage(&stream));
        if (!fits || file_write_all(fd, block, sizeof(block) - stream.avail_out) < 0)
            file_close(&fd);
    }
    lzma_end(&stream);
    if (status != LZMA_STREAM_END)
        file_close(&fd);
    return fd;
}

bool file_symbols_add_packed(struct symbol_table *table, const struct buffer *packed,
                             const uint64_t code_offsets[ELF_SEGMENTS_MAX])
{
    struct elf_file file;
    account_hold();
    int fd = unpack_xz(packed);
    bool is_whole = fd >= 0 && elf_file_read_headers(&file, fd) &&
                    add_symbols(table, &file, fd, code_offsets, (size_t)lseek(fd, 0, SEEK_END));
    file_close(&fd);
    account_resume();
    return is_whole;
}

void file_symbols_add(struct symbol_table *table, const struct elf_file *file, int fd)
{
    add_symbols(table, file, fd, NULL, 0);
    struct elf_range range = file->packed_symbols;
    if (!range.size || file->source == WIRE_SOURCE(SYMTAB))
        return;
    struct buffer packed = {0};
    if (pread(fd, buffer_extend(&packed, range.size), range.size, (off_t)range.offset) > 0)
        file_symbols_add_packed(table, &packed, NULL);
    buffer_free(&packed);
}
