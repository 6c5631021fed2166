#include "agent/names/symbol_reader.h"

#include <elf.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/cursor.h"
#include "common/text.h"

bool symbol_reader_open_elf(struct symbol_reader *reader, int fd, const struct build_id *id)
{
    *reader = (struct symbol_reader){.elf.fd = fd};
    if (fd >= 0 && elf_file_read(&reader->elf.file, fd) && build_id_equal(&reader->elf.file.id, id))
        reader->source = reader->elf.file.source;
    if (!reader->source)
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

static Elf64_Sym read_entry(struct cursor *cursor, bool is_64_bit)
{
    Elf64_Sym entry;
    Elf32_Sym narrow;
    if (is_64_bit) {
        cursor_read(cursor, &entry, sizeof(entry));
        return entry;
    }
    cursor_read(cursor, &narrow, sizeof(narrow));
    return (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                       narrow.st_shndx, narrow.st_value, narrow.st_size};
}

static bool to_file_offset(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
    for (const struct elf_segment *segment = file->code; segment < file->code + file->code_count; segment++) {
        *offset = segment->file.offset + (address - segment->address);
        if (address - segment->address < segment->file.size)
            return true;
    }
    return false;
}

/* A symbol without a size is left out: it would lend its name to whatever unnamed code follows it. */
static enum symbol_result next_in_elf(struct symbol_reader *reader, struct symbol *symbol)
{
    const struct elf_file *file = &reader->elf.file;
    size_t entry_size = file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    if (file->symbols.size - reader->elf.position < entry_size)
        return SYMBOLS_ENDED;
    struct cursor cursor = file_window_at(&reader->elf.entries, reader->elf.fd,
                                          file->symbols.offset + reader->elf.position, entry_size);
    Elf64_Sym entry = read_entry(&cursor, file->is_64_bit);
    reader->elf.position += entry_size;
    if (cursor.failed)
        return SYMBOLS_FAILED;

    unsigned type = ELF64_ST_TYPE(entry.st_info);
    uint64_t thumb_bit = file->machine == EM_ARM;
    uint64_t address = entry.st_value & ~thumb_bit;
    if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || entry.st_shndx == SHN_UNDEF ||
        !entry.st_size || entry.st_name >= file->strings.size ||
        !to_file_offset(file, address, &symbol->offset))
        return SYMBOL_SKIPPED;
    uint64_t name_offset = file->strings.offset + entry.st_name;
    size_t size = file_window_text(&reader->elf.strings, reader->elf.fd, name_offset, reader->elf.name,
                                   sizeof(reader->elf.name));
    symbol->name = reader->elf.name;
    symbol->size = (uint32_t)LESSER(entry.st_size, UINT32_MAX);
    return size ? SYMBOL_FOUND : SYMBOL_SKIPPED;
}

enum symbol_result symbol_reader_next(struct symbol_reader *reader, struct symbol *symbol)
{
    return reader->source == WIRE_SOURCE(KALLSYMS) ? next_in_kernel(reader, symbol)
                                                   : next_in_elf(reader, symbol);
}
