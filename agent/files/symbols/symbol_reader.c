#include "agent/files/symbols/symbol_reader.h"

#include <stdlib.h>
#include <unistd.h>

#include "agent/files/symbols/code_extent.h"
#include "common/text.h"

bool symbol_reader_open_elf(struct symbol_reader *reader, int fd, const struct build_id *id)
{
    *reader = (struct symbol_reader){.elf.fd = fd};
    if (fd >= 0 && elf_file_read(&reader->elf.file, fd) && build_id_equal(&reader->elf.file.id, id))
        reader->source = reader->elf.file.source;
    if (reader->source)
        elf_symbols_begin(&reader->elf.symbols, &reader->elf.file, fd, reader->elf.name,
                          sizeof(reader->elf.name));
    else
        file_close(&reader->elf.fd);
    return reader->source;
}

bool symbol_reader_open_kernel(struct symbol_reader *reader, const struct kernel_range *range)
{
    *reader = (struct symbol_reader){.kernel = {.start = range->start, .size = range->size}};
    text_copy(reader->kernel.module, sizeof(reader->kernel.module), range->name);
    char text[32];
    file_read(text, sizeof(text), "/sys/module/%s/sections/.plt", range->name);
    reader->kernel.plt = strtoull(text, NULL, 16);
    if (lines_open(&reader->kernel.lines, "/proc/kallsyms") == 0)
        reader->source = WIRE_SOURCE(KALLSYMS);
    return reader->source;
}

void symbol_reader_close(struct symbol_reader *reader)
{
    if (reader->source == WIRE_SOURCE(KALLSYMS))
        lines_close(&reader->kernel.lines);
    else if (reader->source)
        file_close(&reader->elf.fd);
    reader->source = WIRE_SOURCE(NO_SYMBOLS);
}

static void look_for_module(void *context, const struct kernel_range *range)
{
    struct symbol_reader *reader = context;
    reader->kernel.still_loaded |=
        range->start == reader->kernel.start && strcmp(range->name, reader->kernel.module) == 0;
}

/* A table that the collector takes for whole is never asked for again, from any box. */
static enum symbol_result end_of_kernel(struct symbol_reader *reader)
{
    reader->kernel.still_loaded = !reader->kernel.module[0];
    kernel_modules_list(look_for_module, reader);
    bool whole = reader->kernel.found_any && reader->kernel.still_loaded && !reader->kernel.lines.failed;
    return whole ? SYMBOLS_ENDED : SYMBOLS_FAILED;
}

static enum symbol_result next_in_kernel(struct symbol_reader *reader, struct symbol *symbol)
{
    /* ARM64 puts stubs after a module's last function, and kallsyms has no sizes to tell where that ends. */
    *symbol = (struct symbol){.offset = reader->kernel.plt - reader->kernel.start, .name = "[plt]"};
    bool has_plt = reader->kernel.plt;
    reader->kernel.plt = 0;
    if (has_plt && symbol->offset && symbol->offset < reader->kernel.size)
        return SYMBOL_FOUND;
    char *line = lines_next(&reader->kernel.lines);
    if (!line)
        return end_of_kernel(reader);
    struct kallsyms_entry entry = kallsyms_parse(line);
    if (entry.is_code && !entry.address && !*entry.module && strcmp(entry.name, "_stext") == 0)
        return SYMBOLS_FAILED; /* addresses have been hidden since the start */
    *symbol = (struct symbol){.offset = entry.address - reader->kernel.start, .name = entry.name};
    /* Padding in front of a function, and Arm's mapping symbols, name no code. */
    bool is_marker =
        text_after(entry.name, "__pfx_") || text_after(entry.name, "__cfi_") || entry.name[0] == '$';
    bool belongs = strcmp(entry.module, reader->kernel.module) == 0 && symbol->offset < reader->kernel.size;
    if (!entry.is_code || !belongs || is_marker)
        return SYMBOL_SKIPPED;
    reader->kernel.found_any = true;
    return SYMBOL_FOUND;
}

static enum symbol_result next_in_elf(struct symbol_reader *reader, struct symbol *symbol)
{
    struct elf_symbol found;
    enum symbol_result result = elf_symbols_next(&reader->elf.symbols, &found);
    if (result != SYMBOL_FOUND)
        return result;
    if (!elf_file_code_at(&reader->elf.file, found.address))
        return SYMBOL_SKIPPED;
    struct elf_range code = {elf_file_range_at(&reader->elf.file, found.address).offset, found.size};
    if (found.size_kind == SIZE_UNKNOWN)
        code.size = code_extent_measure(&reader->elf.symbols, code, &reader->elf.instructions_decoded);
    *symbol = (struct symbol){code.offset, (uint32_t)LESSER(code.size, UINT32_MAX), reader->elf.name,
                              found.size_kind != SIZE_STATED};
    return code.size ? SYMBOL_FOUND : SYMBOL_SKIPPED;
}

ssize_t symbol_reader_packed(struct symbol_reader *reader, uint8_t *bytes, size_t capacity)
{
    if (reader->source != WIRE_SOURCE(EMBEDDED))
        return 0;
    struct elf_range packed = reader->elf.file.packed_symbols;
    size_t size = LESSER(packed.size - reader->elf.packed_position, capacity);
    off_t offset = (off_t)(packed.offset + reader->elf.packed_position);
    reader->elf.packed_position += size;
    return !size || pread(reader->elf.fd, bytes, size, offset) == (ssize_t)size ? (ssize_t)size : -1;
}

size_t symbol_reader_code_offsets(const struct symbol_reader *reader, uint64_t offsets[ELF_SEGMENTS_MAX])
{
    const struct elf_file *file = &reader->elf.file;
    for (size_t i = 0; i < file->code_count; i++)
        offsets[i] = file->code[i].file.offset;
    return file->code_count;
}

enum symbol_result symbol_reader_next(struct symbol_reader *reader, struct symbol *symbol)
{
    return reader->source == WIRE_SOURCE(KALLSYMS) ? next_in_kernel(reader, symbol)
                                                   : next_in_elf(reader, symbol);
}
