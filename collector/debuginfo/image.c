#include "collector/debuginfo/image.h"

#include <elfutils/libdwelf.h>
#include <elfutils/version.h>
#include <unistd.h>

#include "collector/debuginfo/segments.h"
#include "common/descriptor.h"
#include "common/elf/elf_file.h"

enum {
    MODULE_BASE = 0x10000 /* for relocating; code at 0 would be taken for discarded */
};

/* Section headers end a file, so a copy that is cut short has lost them. */
bool image_open(struct image *image, int fd)
{
    *image = (struct image){.fd = fd, .shared_fd = -1, .elf = fd < 0 ? NULL : dwelf_elf_begin(fd)};
    size_t size = 0;
    const GElf_Ehdr *header = gelf_getehdr(image->elf, &image->header);
    return header && elf_rawfile(image->elf, &size) && header->e_shoff <= size &&
           (size_t)header->e_shnum * header->e_shentsize <= size - header->e_shoff;
}

void image_close(struct image *image)
{
    source_lines_free(&image->lines);
    if (image->relocator)
        dwfl_end(image->relocator);
    else
        dwarf_end(image->dwarf);
    dwarf_end(image->shared);
    symbol_table_free(&image->symbols);
    buffer_free(&image->segments);
    buffer_free(&image->name);
    elf_end(image->elf);
    file_close(&image->fd);
    file_close(&image->shared_fd);
}

static void set_id(struct build_id *id, const void *bytes, size_t size)
{
    *id = (struct build_id){.size = (uint8_t)LESSER(size, sizeof(id->bytes))};
    memcpy(id->bytes, bytes, id->size);
}

/* The section holds a path, a zero and the id. */
static void read_shared_id(struct build_id *id, Elf_Scn *section)
{
    const Elf_Data *data = elf_getdata(section, NULL);
    const char *end = data && data->d_buf ? memchr(data->d_buf, 0, data->d_size) : NULL;
    if (end)
        set_id(id, end + 1, data->d_size - (size_t)(end + 1 - (const char *)data->d_buf));
}

static enum file_grade grade_of(const GElf_Shdr *header, const char *name)
{
    static const char *const of_dwarf[] = {".debug_info", ".zdebug_info"};
    for (size_t i = 0; i < COUNT_OF(of_dwarf); i++)
        if (header->sh_type == SHT_PROGBITS && strcmp(name, of_dwarf[i]) == 0)
            return GRADE_DWARF;
    return header->sh_type == SHT_SYMTAB   ? GRADE_SYMTAB
           : header->sh_type == SHT_DYNSYM ? GRADE_DYNSYM
                                           : GRADE_NONE;
}

static bool is_readable(Elf_Scn *section)
{
    GElf_Chdr compression;
    return _ELFUTILS_PREREQ(0, 189) || !gelf_getchdr(section, &compression) ||
           compression.ch_type == ELFCOMPRESS_ZLIB;
}

struct file_facts image_facts(const struct image *image)
{
    struct file_facts facts = {.has_code = !image->header.e_shoff};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = section_name(image->elf, &header);
        enum file_grade grade = grade_of(&header, name);
        if (grade == GRADE_DWARF && !is_readable(section))
            facts.dwarf_unreadable = true;
        else
            facts.grade = GREATER(facts.grade, grade);
        facts.has_code |= header.sh_flags & SHF_EXECINSTR && header.sh_type == SHT_PROGBITS;
        if (strcmp(name, ".gnu_debugaltlink") == 0)
            read_shared_id(&facts.shared_id, section);
    }
    /* The agent's own reading gives the id that it derives for a file without one. */
    struct elf_file as_on_box;
    bool runs = facts.has_code && elf_file_read(&as_on_box, image->fd);
    const void *id;
    ssize_t size = runs ? 0 : dwelf_elf_gnu_build_id(image->elf, &id);
    if (size > 0)
        set_id(&facts.id, id, (size_t)size);
    if (runs) {
        facts.id = as_on_box.id;
        elf_file_code_offsets(&as_on_box, facts.code_offsets);
    }
    return facts;
}

static int find_no_other_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *path, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)data, (void)name, (void)base, (void)path, (void)link, (void)checksum, (void)found;
    return -1;
}

/* A module's DWARF means nothing until its sections have addresses. */
static void relocate(struct image *image)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_no_other_file,
                                             .section_address = dwfl_offline_section_address};
    int fd = dup(image->fd);
    image->relocator = dwfl_begin(&callbacks);
    Dwfl_Module *module = dwfl_report_elf(image->relocator, "module", "module", fd, MODULE_BASE, false);
    if (!module)
        file_close(&fd);
    dwfl_report_end(image->relocator, NULL, NULL);
    Dwarf_Addr bias;
    image->dwarf = dwfl_module_getdwarf(module, &bias);
    for (size_t i = 0; image->dwarf && i < BUFFER_COUNT(&image->segments, struct segment); i++) {
        struct segment *segment = &BUFFER_ITEMS(&image->segments, struct segment)[i];
        GElf_Shdr header;
        if (gelf_getshdr(elf_getscn(dwarf_getelf(image->dwarf), segment->section), &header))
            segment->address = header.sh_addr;
    }
}

static Elf_Scn *richest_symbols(Elf *elf, GElf_Shdr *found)
{
    Elf_Scn *richest = NULL;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        if (header.sh_type == SHT_SYMTAB || (header.sh_type == SHT_DYNSYM && !richest)) {
            richest = section;
            *found = header;
        }
    }
    return richest;
}

/* False if it is in a part of a kernel module that has no place. */
static bool address_of(const struct image *image, const GElf_Sym *symbol, uint64_t *address)
{
    uint64_t thumb_bit = image->header.e_machine == EM_ARM;
    *address = symbol->st_value & ~thumb_bit;
    if (image->header.e_type != ET_REL)
        return true;
    for (size_t i = 0; i < BUFFER_COUNT(&image->segments, struct segment); i++) {
        const struct segment *segment = &BUFFER_ITEMS(&image->segments, struct segment)[i];
        if (segment->section == symbol->st_shndx) {
            *address += segment->address;
            return true;
        }
    }
    return false;
}

/* A symbol without a size is left out, as on a box. Returns the address of _stext, or 0. */
static uint64_t read_symbols(struct image *image)
{
    uint64_t text_start = 0;
    GElf_Shdr header = {0};
    Elf_Data *data = elf_getdata(richest_symbols(image->elf, &header), NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        const char *name = elf_strptr(image->elf, header.sh_link, symbol.st_name);
        uint64_t address;
        if (!name || !*name || symbol.st_shndx == SHN_UNDEF || !address_of(image, &symbol, &address))
            continue;
        if (strcmp(name, "_stext") == 0)
            text_start = address;
        if (symbol.st_size && (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE))
            symbol_table_put(&image->symbols, address, (uint32_t)LESSER(symbol.st_size, UINT32_MAX), name);
    }
    symbol_table_finish(&image->symbols);
    return text_start;
}

void image_load(struct image *image, int module_kind, int shared_fd)
{
    image->shared_fd = shared_fd;
    if (module_kind == WIRE_MODULE(KERNEL_MODULE) && image->header.e_type == ET_REL) {
        segments_of_kernel_module(&image->segments, image->elf);
        if (image_facts(image).grade == GRADE_DWARF)
            relocate(image);
    }
    uint64_t text_start = read_symbols(image);
    if (module_kind == WIRE_MODULE(KERNEL))
        segments_of_kernel(&image->segments, image->elf, text_start);
    if (module_kind == WIRE_MODULE(USER))
        segments_of_program(&image->segments, image->elf);
}

/* Left to itself, libdw takes whatever is at the path that the file names, which may be of another build. */
static bool has_wrong_shared_file(const struct image *image)
{
    Dwarf *shared = dwarf_getalt(image->dwarf);
    const void *bytes;
    ssize_t size = shared ? dwelf_elf_gnu_build_id(dwarf_getelf(shared), &bytes) : 0;
    struct build_id found = {0};
    if (size > 0)
        set_id(&found, bytes, (size_t)size);
    struct build_id wanted = shared ? image_facts(image).shared_id : found;
    return !build_id_equal(&found, &wanted);
}

static struct source_lines *lines_of(struct image *image)
{
    if (image->has_lines)
        return &image->lines;
    if (!image->relocator)
        image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
    if (image->dwarf && image->shared_fd >= 0 &&
        (image->shared = dwarf_begin(image->shared_fd, DWARF_C_READ)))
        dwarf_setalt(image->dwarf, image->shared);
    source_lines_init(&image->lines, has_wrong_shared_file(image) ? NULL : image->dwarf);
    image->has_lines = true;
    return &image->lines;
}

/* Where a compiler's suffix starts, as in parse.cold. Rust's older names have pairs of dots within them. */
static size_t size_without_suffix(const char *symbol)
{
    size_t size = strcspn(symbol, ".");
    while (symbol[size] && symbol[size + 1] == '.')
        size += 2 + strcspn(symbol + size + 2, ".");
    return size;
}

/* DWARF's name for the function, but for two cases that the symbol table knows better: a library's internal
 * alias, such as __GI___libc_malloc, and a C++ name that DWARF has without its scope. */
static const char *choose_name(struct image *image, const char *symbol, const struct source_place *place)
{
    const char *described = place->frames[0].name;
    if (!*described)
        return symbol;
    if (name_is_mangled(described) || (!name_is_mangled(symbol) && *described != '_'))
        return described;
    const char *whole = symbol_table_find(&image->symbols, place->entry).name;
    symbol = whole ? whole : symbol;
    image->name.size = 0;
    buffer_append(&image->name, symbol, size_without_suffix(symbol));
    return buffer_text(&image->name);
}

void image_place(struct image *image, const struct question *question, struct place_answer *answer,
                 struct source_place *place)
{
    *answer = (struct place_answer){0};
    place->count = 0;
    place->same_until = UINT64_MAX;
    struct segment segment = segments_find(&image->segments, question);
    if (!segment.size)
        return;
    uint64_t bias = segment.address - segment.offset;
    if (!question->without_dwarf)
        source_lines_find(lines_of(image), question->offset + bias, place);
    struct symbol_span symbol = symbol_table_find(&image->symbols, question->offset + bias);
    if (symbol.name) {
        if (!place->count)
            place->frames[place->count++] = (struct source_frame){"", "", "", 0};
        place->frames[0].name = choose_name(image, symbol.name, place);
        place->start = symbol.offset;
        place->end = symbol.offset + symbol.size;
    }
    if (place->count && !*place->frames[0].name)
        place->count = 0;
    if (place->count)
        *answer = (struct place_answer){place->start - bias, place->end - bias,
                                        LESSER(place->same_until, place->end) - bias};
}

void image_code(const struct image *image, const struct question *question, struct buffer *answer)
{
    struct segment segment = segments_find(&image->segments, question);
    size_t file_size = 0;
    const char *file = elf_rawfile(image->elf, &file_size);
    uint64_t skipped = question->offset - segment.offset;
    uint64_t start = segment.file_offset + skipped;
    if (!segment.size || !file || start >= file_size)
        return;
    int machine = image->header.e_machine;
    buffer_print(answer, "%s%c", machine == EM_X86_64 ? "x86_64" : machine == EM_AARCH64 ? "aarch64" : "", 0);
    buffer_append(answer, file + start,
                  LESSER(LESSER(segment.size - skipped, file_size - start), question->size));
}
