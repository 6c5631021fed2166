#include "common/elf/symbols.h"

/* Several times what a web browser has. */
#define STEPS_MAX (4 << 20)
#define NAME_BYTES_MAX (256 * MIB)

enum {
    STAGE_TABLE,
    STAGE_STUBS, /* one for each range */
    STAGE_GO = STAGE_STUBS + ELF_STUB_RANGES_MAX,
    STAGE_END,
};

void elf_symbols_begin(struct elf_symbols *symbols, const struct elf_file *file, int fd, char *name,
                       size_t name_capacity)
{
    *symbols = (struct elf_symbols){.file = file, .fd = fd, .name_capacity = name_capacity};
    symbols->name = name;
    if (file->source != WIRE_SOURCE(SYMTAB))
        go_table_locate_in(&symbols->go, file, fd);
}

static enum symbol_result read_name(struct elf_symbols *symbols, uint64_t offset, const char *suffix)
{
    size_t suffix_size = strlen(suffix);
    size_t size = file_window_text(&symbols->strings, symbols->fd, offset, symbols->name,
                                   symbols->name_capacity - suffix_size);
    memcpy(symbols->name + size, suffix, suffix_size + 1);
    symbols->name_bytes += size;
    if (size)
        return SYMBOL_FOUND;
    return file_window_at(&symbols->strings, symbols->fd, offset, 1).left ? SYMBOL_SKIPPED : SYMBOLS_FAILED;
}

/* How much of its section, or else of its segment, follows an address; 0 if that is not code. */
static uint64_t code_left(struct elf_symbols *symbols, uint64_t address, size_t section_number)
{
    const struct elf_file *file = symbols->file;
    if (!file->section_headers.size)
        return elf_file_code_at(file, address) ? elf_file_range_at(file, address).size : 0;
    Elf64_Shdr section = elf_file_section(file, symbols->fd, &symbols->strings, section_number);
    uint64_t skipped = address - section.sh_addr;
    return section.sh_flags & SHF_EXECINSTR && skipped < section.sh_size ? section.sh_size - skipped : 0;
}

static enum symbol_result next_in_table(struct elf_symbols *symbols, struct elf_symbol *symbol)
{
    const struct elf_file *file = symbols->file;
    size_t entry_bytes = elf_file_symbol_bytes(file);
    if (file->symbols.size - symbols->position < entry_bytes)
        return SYMBOLS_ENDED;
    struct cursor cursor =
        file_window_at(&symbols->entries, symbols->fd, file->symbols.offset + symbols->position, entry_bytes);
    Elf64_Sym entry = elf_file_symbol(file, &cursor);
    symbols->position += entry_bytes;
    if (cursor.failed)
        return SYMBOLS_FAILED;

    unsigned type = ELF64_ST_TYPE(entry.st_info);
    if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || entry.st_shndx == SHN_UNDEF ||
        entry.st_name >= file->strings.size)
        return SYMBOL_SKIPPED;
    symbols->has_local_functions |= type == STT_FUNC && ELF64_ST_BIND(entry.st_info) == STB_LOCAL;
    symbols->is_thumb = file->machine == EM_ARM && entry.st_value & 1;
    *symbol = (struct elf_symbol){entry.st_value - symbols->is_thumb, entry.st_size, SIZE_STATED};
    enum symbol_result result = read_name(symbols, file->strings.offset + entry.st_name, "");
    if (symbol->size || result != SYMBOL_FOUND)
        return result;
    /* Arm's mapping symbols, and the labels of assemblers and of their plug-ins, name no function. Nor do
     * those within 32-bit Arm assembly, which do not even say what kind of code follows. */
    bool is_label = file->machine == EM_ARM && entry.st_info == ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE);
    if (*symbols->name == '$' || *symbols->name == '.' || is_label)
        return SYMBOL_SKIPPED;
    symbol->size_kind = SIZE_UNKNOWN;
    symbol->size = code_left(symbols, symbol->address, entry.st_shndx);
    return symbol->size ? SYMBOL_FOUND : SYMBOL_SKIPPED;
}

static bool address_of_offset(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
    for (const struct elf_segment *segment = file->code; segment < file->code + file->code_count; segment++) {
        *address = segment->address + (offset - segment->file.offset);
        if (offset - segment->file.offset < segment->file.size)
            return true;
    }
    return false;
}

static enum symbol_result next_stub(struct elf_symbols *symbols, struct elf_range range,
                                    struct elf_symbol *symbol)
{
    const struct elf_file *file = symbols->file;
    size_t alignment = plt_alignment(file);
    uint64_t offset = range.offset + symbols->position;
    uint64_t address;
    if (!alignment || symbols->position >= range.size || !address_of_offset(file, offset, &address))
        return SYMBOLS_ENDED;
    struct cursor code = file_window_at(&symbols->entries, symbols->fd, offset, PLT_STUB_BYTES_MAX);
    if (!code.left)
        return SYMBOLS_ENDED;
    struct plt_stub stub = plt_stub_read(file, code, address);
    if (!stub.size || address % alignment) {
        symbols->position += alignment - address % alignment;
        return SYMBOL_SKIPPED;
    }
    symbols->position += stub.size;
    *symbol = (struct elf_symbol){address, stub.size, SIZE_INFERRED};
    uint64_t name_offset;
    if (!plt_find_name(&symbols->plt, file, symbols->fd, &symbols->strings, stub.slot, &name_offset))
        return SYMBOL_SKIPPED;
    return read_name(symbols, name_offset, ELF_STUB_SUFFIX);
}

/* A function reaches up to the next. Its record has its start again, and then where its name is. */
static enum symbol_result next_in_go(struct elf_symbols *symbols, struct elf_symbol *symbol)
{
    const struct go_location *go = &symbols->go;
    if (symbols->position == go->function_count)
        return SYMBOLS_ENDED;
    uint64_t pair_offset = go->functions_offset + symbols->position++ * 2 * sizeof(uint32_t);
    struct cursor pair = file_window_at(&symbols->entries, symbols->fd, pair_offset, 3 * sizeof(uint32_t));
    uint32_t start = cursor_u32(&pair);
    uint64_t record_offset = go->functions_offset + cursor_u32(&pair);
    uint32_t end = cursor_u32(&pair);
    if (pair.failed)
        return SYMBOLS_FAILED;
    struct cursor record =
        file_window_at(&symbols->strings, symbols->fd, record_offset, 2 * sizeof(uint32_t));
    if (cursor_u32(&record) != start || end <= start)
        return SYMBOL_SKIPPED;
    *symbol = (struct elf_symbol){go->text_address + start, end - start, SIZE_STATED};
    return read_name(symbols, go->names_offset + cursor_u32(&record), "");
}

enum symbol_result elf_symbols_next(struct elf_symbols *symbols, struct elf_symbol *symbol)
{
    /* A table that is too large is cut short. One that failed would be asked for again and again. */
    if (symbols->stage == STAGE_END || symbols->steps++ >= STEPS_MAX || symbols->name_bytes > NAME_BYTES_MAX)
        return SYMBOLS_ENDED;
    enum symbol_result result;
    if (symbols->stage == STAGE_TABLE)
        result = next_in_table(symbols, symbol);
    else if (symbols->stage == STAGE_GO)
        result = next_in_go(symbols, symbol);
    else
        result = next_stub(symbols, symbols->file->stubs[symbols->stage - STAGE_STUBS], symbol);
    if (result != SYMBOLS_ENDED)
        return result;
    symbols->stage++;
    symbols->position = 0;
    return SYMBOL_SKIPPED;
}
