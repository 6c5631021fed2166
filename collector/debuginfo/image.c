#include "collector/debuginfo/image.h"

#include <elfutils/libdwelf.h>
#include <unistd.h>

#include "collector/debuginfo/file_symbols.h"
#include "collector/debuginfo/other_ids.h"
#include "collector/debuginfo/package_index.h"
#include "collector/debuginfo/sections.h"
#include "collector/debuginfo/segments.h"
#include "collector/debuginfo/zstd_sections.h"
#include "common/descriptor.h"
#include "common/elf/elf_file.h"

enum {
    MODULE_BASE = 0x10000 /* for relocating; code at 0 would be taken for discarded */
};

/* Section headers end a file, so a copy that is cut short has lost them. */
bool image_open(struct image *image, int fd)
{
    *image = (struct image){
        .fd = fd, .expanded_fd = -1, .shared_fd = -1, .elf = fd < 0 ? NULL : dwelf_elf_begin(fd)};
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
    file_close(&image->expanded_fd);
    file_close(&image->shared_fd);
}

/* Nothing may have been taken from the file yet. */
static void expand(struct image *image)
{
    image->expanded_fd = zstd_sections_expand(image->elf);
    Elf *expanded = image->expanded_fd < 0 ? NULL : dwelf_elf_begin(image->expanded_fd);
    if (expanded) {
        elf_end(image->elf);
        image->elf = expanded;
    }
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

static struct file_facts survey_sections(const struct image *image)
{
    struct file_facts facts = {.has_code = !image->header.e_shoff};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         (section = elf_nextscn(image->elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = section_name(image->elf, &header);
        facts.grade = GREATER(facts.grade, grade_of(&header, name));
        facts.has_code |= header.sh_flags & SHF_EXECINSTR && header.sh_type == SHT_PROGBITS;
        if (strcmp(name, ".gnu_debugaltlink") == 0)
            read_shared_id(&facts.shared_id, section);
    }
    return facts;
}

/* Reads it as a box does, and so knows it by the same id. False if it is no program or library. */
static bool add_facts_of_program(struct file_facts *facts, int fd)
{
    struct elf_file file;
    if (!facts->has_code || !elf_file_read(&file, fd))
        return false;
    facts->id = file.id;
    facts->grade = GREATER(facts->grade, grade_of_source(file.source));
    other_ids_derive(facts->other_ids, &file, fd);
    elf_file_code_offsets(&file, facts->code_offsets);
    return true;
}

struct file_facts image_facts(struct image *image, struct buffer *unit_ids)
{
    struct file_facts facts = survey_sections(image);
    if (add_facts_of_program(&facts, image->fd))
        return facts;
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(image->elf, &id);
    if (size > 0) {
        set_id(&facts.id, id, (size_t)size);
    } else if (!facts.has_code) {
        expand(image);
        facts.unit_count =
            (uint32_t)package_index_list(section_content(image->elf, PACKAGE_INDEX_SECTION), unit_ids);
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
    int fd = dup(image->expanded_fd >= 0 ? image->expanded_fd : image->fd);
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

/* For what no box reads as a file: a kernel, a module, or a big-endian program. Returns the address of
 * _stext, or 0. */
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
            symbol_table_put(&image->symbols, address, (uint32_t)LESSER(symbol.st_size, UINT32_MAX), false,
                             name);
    }
    return text_start;
}

void image_load(struct image *image, int module_kind, int shared_fd)
{
    image->shared_fd = shared_fd;
    expand(image);
    if (module_kind == WIRE_MODULE(KERNEL_MODULE) && image->header.e_type == ET_REL) {
        segments_of_kernel_module(&image->segments, image->elf);
        if (survey_sections(image).grade == GRADE_DWARF)
            relocate(image);
    }
    uint64_t text_start = 0;
    struct elf_file program;
    if (module_kind == WIRE_MODULE(USER) && elf_file_read_headers(&program, image->fd))
        file_symbols_add(&image->symbols, &program, image->fd);
    else
        text_start = read_symbols(image);
    symbol_table_finish(&image->symbols);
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
    struct build_id wanted = shared ? survey_sections(image).shared_id : found;
    return !build_id_equal(&found, &wanted);
}

static Dwarf *begin_shared(struct image *image)
{
    Elf *elf = elf_begin(image->shared_fd, ELF_C_READ_MMAP, NULL);
    int expanded_fd = zstd_sections_expand(elf);
    elf_end(elf);
    if (expanded_fd >= 0) {
        file_close(&image->shared_fd);
        image->shared_fd = expanded_fd;
    }
    return dwarf_begin(image->shared_fd, DWARF_C_READ);
}

static struct source_lines *lines_of(struct image *image)
{
    if (image->has_lines)
        return &image->lines;
    if (!image->relocator)
        image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
    if (image->dwarf && image->shared_fd >= 0 && (image->shared = begin_shared(image)))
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

void image_place(struct image *image, const struct question *question, struct package package,
                 struct place_answer *answer, struct source_place *place)
{
    *answer = (struct place_answer){0};
    place->count = place->missing_unit = 0;
    place->same_until = UINT64_MAX;
    struct segment segment = segments_find(&image->segments, question);
    if (!segment.size)
        return;
    uint64_t bias = segment.address - segment.offset;
    if (!question->without_dwarf)
        source_lines_find(lines_of(image), question->offset + bias, package, place);
    struct symbol_span symbol = symbol_table_find(&image->symbols, question->offset + bias);
    bool is_described = place->count && *place->frames[0].name;
    if (symbol.name && !(symbol.size_is_inferred && is_described)) {
        if (!place->count)
            place->frames[place->count++] = (struct source_frame){.name = "", .folder = "", .file = ""};
        place->frames[0].name = choose_name(image, symbol.name, place);
        place->start = symbol.offset;
        place->end = symbol.offset + symbol.size;
    }
    if (place->count && !*place->frames[0].name)
        place->count = 0;
    if (place->count)
        *answer = (struct place_answer){.start = place->start - bias,
                                        .end = place->end - bias,
                                        .same_until = LESSER(place->same_until, place->end) - bias};
    answer->missing_unit = place->missing_unit;
}

/* What lies at an address of a 32-bit Arm file, by the last function or mapping symbol up to there. The size
 * is cut to end at the next mapping symbol. */
static const char *arm_code_kind(const struct image *image, uint64_t address, uint64_t *size)
{
    const char *kind = "arm";
    uint64_t nearest = 0;
    GElf_Shdr header = {0};
    Elf_Data *data = elf_getdata(richest_symbols(image->elf, &header), NULL);
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(image->elf, header.sh_link, symbol.st_name);
        int mark = name && name[0] == '$' ? name[1] : 0;
        uint64_t start;
        if ((!mark && GELF_ST_TYPE(symbol.st_info) != STT_FUNC) || !address_of(image, &symbol, &start))
            continue;
        if (start > address && mark) {
            *size = LESSER(*size, start - address);
        } else if (start <= address && start >= nearest) {
            nearest = start;
            kind = mark == 'd' ? "data" : mark == 't' || symbol.st_value & 1 ? "thumb" : "arm";
        }
    }
    return kind;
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
    uint64_t size = LESSER(LESSER(segment.size - skipped, file_size - start), question->size);
    const char *kind = machine == EM_X86_64    ? "x86_64"
                       : machine == EM_386     ? "i386"
                       : machine == EM_AARCH64 ? "aarch64"
                                               : "";
    buffer_print(answer, "%s%c",
                 machine == EM_ARM ? arm_code_kind(image, segment.address + skipped, &size) : kind, 0);
    buffer_append(answer, file + start, size);
}
