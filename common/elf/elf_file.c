#include "common/elf/elf_file.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "common/descriptor.h"
#include "common/elf/code_id.h"
#include "common/elf/dynamic.h"
#include "common/elf/go_table.h"
#include "common/text.h"

enum {
    HEADERS_MAX = 4096, /* of either kind; a linked file has a few dozen */
    SECTION_NAME_BYTES = 32,
    PACKED_BYTES_MAX = 16 << 20,
};

struct reading {
    struct elf_file *file;
    int fd;
    struct file_window headers;
    struct file_window content;
    uint16_t names_section;
    struct elf_range dynamic;
    size_t stub_count;
    bool has_go_note;
};

uint64_t elf_file_word(const struct elf_file *file, struct cursor *cursor)
{
    uint64_t word = 0;
    cursor_read(cursor, &word, elf_file_word_bytes(file));
    return word;
}

static size_t segment_header_bytes(const struct elf_file *file)
{
    return file->is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
}

static size_t section_header_bytes(const struct elf_file *file)
{
    return file->is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
}

static struct cursor entry_of(struct elf_range table, int fd, struct file_window *window, size_t number,
                              size_t entry_bytes)
{
    if (number >= table.size / entry_bytes)
        return cursor_over("", 0);
    return file_window_at(window, fd, table.offset + number * entry_bytes, entry_bytes);
}

Elf64_Phdr elf_file_segment(const struct elf_file *file, int fd, struct file_window *window, size_t number)
{
    struct cursor cursor = entry_of(file->program_headers, fd, window, number, segment_header_bytes(file));
    if (file->is_64_bit) {
        Elf64_Phdr header;
        cursor_read(&cursor, &header, sizeof(header));
        return header;
    }
    Elf32_Phdr narrow;
    cursor_read(&cursor, &narrow, sizeof(narrow));
    return (Elf64_Phdr){narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
                        narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align};
}

Elf64_Shdr elf_file_section(const struct elf_file *file, int fd, struct file_window *window, size_t number)
{
    struct cursor cursor = entry_of(file->section_headers, fd, window, number, section_header_bytes(file));
    if (file->is_64_bit) {
        Elf64_Shdr header;
        cursor_read(&cursor, &header, sizeof(header));
        return header;
    }
    Elf32_Shdr narrow;
    cursor_read(&cursor, &narrow, sizeof(narrow));
    return (Elf64_Shdr){narrow.sh_name,      narrow.sh_type,   narrow.sh_flags, narrow.sh_addr,
                        narrow.sh_offset,    narrow.sh_size,   narrow.sh_link,  narrow.sh_info,
                        narrow.sh_addralign, narrow.sh_entsize};
}

Elf64_Sym elf_file_symbol(const struct elf_file *file, struct cursor *cursor)
{
    if (file->is_64_bit) {
        Elf64_Sym entry;
        cursor_read(cursor, &entry, sizeof(entry));
        return entry;
    }
    Elf32_Sym narrow;
    cursor_read(cursor, &narrow, sizeof(narrow));
    return (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                       narrow.st_shndx, narrow.st_value, narrow.st_size};
}

static const struct elf_segment *segment_at(const struct elf_segment *segments, size_t count,
                                            uint64_t address)
{
    for (size_t i = 0; i < count; i++)
        if (address - segments[i].address < segments[i].file.size)
            return &segments[i];
    return NULL;
}

const struct elf_segment *elf_file_code_at(const struct elf_file *file, uint64_t address)
{
    return segment_at(file->code, file->code_count, address);
}

struct elf_range elf_file_range_at(const struct elf_file *file, uint64_t address)
{
    const struct elf_segment *segment = elf_file_code_at(file, address);
    if (!segment)
        segment = segment_at(file->data, file->data_count, address);
    if (!segment)
        return (struct elf_range){0};
    uint64_t skipped = address - segment->address;
    return (struct elf_range){segment->file.offset + skipped, segment->file.size - skipped};
}

static bool read_file_header(struct reading *reading)
{
    struct elf_file *file = reading->file;
    struct cursor header = file_window_at(&reading->headers, reading->fd, 0, sizeof(Elf64_Ehdr));
    const uint8_t *ident = cursor_take(&header, EI_NIDENT);
    if (!ident || memcmp(ident, ELFMAG, SELFMAG) != 0 || ident[EI_DATA] != ELFDATA2LSB)
        return false;
    file->is_64_bit = ident[EI_CLASS] == ELFCLASS64;
    cursor_u16(&header); /* type */
    file->machine = cursor_u16(&header);
    cursor_u32(&header); /* version */
    file->entry = elf_file_word(file, &header);
    file->program_headers.offset = elf_file_word(file, &header);
    file->section_headers.offset = elf_file_word(file, &header);
    cursor_take(&header, sizeof(uint32_t) + 2 * sizeof(uint16_t)); /* flags, and two sizes that are fixed */
    size_t segment_count = cursor_u16(&header);
    cursor_u16(&header);
    size_t section_count = cursor_u16(&header);
    reading->names_section = cursor_u16(&header);
    file->program_headers.size = LESSER(segment_count, HEADERS_MAX) * segment_header_bytes(file);
    file->section_headers.size = LESSER(section_count, HEADERS_MAX) * section_header_bytes(file);
    return !header.failed;
}

static void read_notes(struct reading *reading, struct elf_range range, uint64_t alignment)
{
    static const uint8_t go_note[] = {4, 0, 0, 0, 'G', 'o', 0, 0}; /* its type and its owner */
    size_t wanted = LESSER(range.size, FILE_WINDOW_BYTES);
    struct cursor notes = file_window_at(&reading->content, reading->fd, range.offset, wanted);
    size_t size = LESSER(notes.left, wanted);
    reading->has_go_note |= memmem(notes.at, size, go_note, sizeof(go_note)) != NULL;
    if (!reading->file->id.size)
        build_id_from_notes(&reading->file->id, notes.at, size, alignment == 8 ? 8 : 4);
}

static void add_loaded(struct elf_file *file, struct elf_segment segment, uint32_t flags)
{
    if (flags & PF_X && file->code_count < ELF_SEGMENTS_MAX)
        file->code[file->code_count++] = segment;
    if (!(flags & PF_X) && file->data_count < ELF_SEGMENTS_MAX)
        file->data[file->data_count++] = segment;
    /* A program's variables are in its last writable segment, unless patchelf has added one. */
    if (flags & PF_W && segment.file.size) {
        file->go_data[1] = file->go_data[0];
        file->go_data[0] = segment;
    }
}

static void read_segments(struct reading *reading)
{
    struct elf_file *file = reading->file;
    for (size_t i = 0; i < file->program_headers.size / segment_header_bytes(file); i++) {
        Elf64_Phdr header = elf_file_segment(file, reading->fd, &reading->headers, i);
        struct elf_range range = {header.p_offset, header.p_filesz};
        if (header.p_type == PT_NOTE)
            read_notes(reading, range, header.p_align);
        else if (header.p_type == PT_DYNAMIC)
            reading->dynamic = range;
        else if (header.p_type == PT_LOAD)
            add_loaded(file, (struct elf_segment){range, header.p_vaddr}, header.p_flags);
    }
}

static struct elf_range range_of_section(struct reading *reading, size_t number)
{
    Elf64_Shdr header = elf_file_section(reading->file, reading->fd, &reading->headers, number);
    return (struct elf_range){header.sh_offset, header.sh_size};
}

static void read_section(struct reading *reading, const Elf64_Shdr *header, const char *name)
{
    struct elf_file *file = reading->file;
    struct elf_range range = {header->sh_offset, header->sh_size};
    if (header->sh_type == SHT_NOTE) {
        read_notes(reading, range, header->sh_addralign);
    } else if (header->sh_type == SHT_SYMTAB) {
        file->symbols = range;
        file->strings = range_of_section(reading, header->sh_link);
    } else if (header->sh_type == SHT_DYNSYM) {
        file->dynamic_symbols = range;
        file->dynamic_strings = range_of_section(reading, header->sh_link);
    } else if (strcmp(name, file->is_64_bit ? ".rela.plt" : ".rel.plt") == 0) {
        file->call_relocations = range;
    } else if (strcmp(name, file->is_64_bit ? ".rela.dyn" : ".rel.dyn") == 0) {
        file->data_relocations = range;
    } else if (strcmp(name, ".gnu_debugdata") == 0) {
        file->packed_symbols = range;
    } else if (text_list_has(".plt .plt.sec .plt.got .iplt", ' ', name)) {
        file->stubs[reading->stub_count++ % ELF_STUB_RANGES_MAX] = range;
    } else if (strcmp(name, ".eh_frame") == 0) {
        file->eh_frame = (struct elf_segment){range, header->sh_addr};
    } else if (strcmp(name, ".debug_frame") == 0 && !(header->sh_flags & SHF_COMPRESSED)) {
        file->debug_frame = (struct elf_segment){range, header->sh_addr};
    } else if (strcmp(name, ".go.module") == 0) { /* since Go 1.26 */
        file->go_data[0] = (struct elf_segment){range, header->sh_addr};
    } else if (strcmp(name, ".noptrdata") == 0) {
        file->go_data[1] = (struct elf_segment){range, header->sh_addr};
    }
}

static void read_sections(struct reading *reading)
{
    struct elf_file *file = reading->file;
    struct elf_range names = range_of_section(reading, reading->names_section);
    if (!reading->names_section || !names.size) {
        file->section_headers.size = 0; /* they have been cut off, or wiped */
        return;
    }
    /* llvm-strip garbles the names of the sections that Go's own linker has written. */
    if (!reading->has_go_note)
        memset(file->go_data, 0, sizeof(file->go_data));
    for (size_t i = 0; i < file->section_headers.size / section_header_bytes(file); i++) {
        Elf64_Shdr header = elf_file_section(file, reading->fd, &reading->headers, i);
        char name[SECTION_NAME_BYTES];
        file_window_text(&reading->content, reading->fd, names.offset + header.sh_name, name, sizeof(name));
        if (header.sh_type != SHT_NOBITS)
            read_section(reading, &header, name);
    }
}

/* These bytes leave the box as they are, so they must at least start as xz does. */
static void check_packed_symbols(struct reading *reading)
{
    static const uint8_t magic[] = {0xfd, '7', 'z', 'X', 'Z', 0};
    struct elf_range *packed = &reading->file->packed_symbols;
    if (!packed->size)
        return;
    struct cursor start = file_window_at(&reading->content, reading->fd, packed->offset, sizeof(magic));
    if (packed->size > PACKED_BYTES_MAX || start.left < sizeof(magic) ||
        memcmp(start.at, magic, sizeof(magic)) != 0)
        packed->size = 0;
}

bool elf_file_read_headers(struct elf_file *file, int fd)
{
    struct reading reading = {.file = file, .fd = fd};
    *file = (struct elf_file){0};
    if (!read_file_header(&reading))
        return false;
    read_segments(&reading);
    file->id_is_in_segment = file->id.size > 0;
    read_sections(&reading);
    check_packed_symbols(&reading);
    elf_dynamic_read(file, fd, &reading.content, reading.dynamic);
    if (file->symbols.size) {
        file->source = WIRE_SOURCE(SYMTAB);
    } else if (file->dynamic_symbols.size) {
        file->source = WIRE_SOURCE(DYNSYM);
        file->symbols = file->dynamic_symbols;
        file->strings = file->dynamic_strings;
    }
    return file->code_count > 0;
}

bool elf_file_read(struct elf_file *file, int fd)
{
    if (!elf_file_read_headers(file, fd))
        return false;
    file->id_is_derived = !file->id.size;
    if (file->id_is_derived)
        file->id = code_id_derive(file, fd);
    struct go_location go;
    if (file->source != WIRE_SOURCE(SYMTAB) &&
        (file->packed_symbols.size || go_table_locate_in(&go, file, fd)))
        file->source = WIRE_SOURCE(EMBEDDED);
    return true;
}

int elf_file_open_vdso(void)
{
    const uint8_t *image = (const uint8_t *)getauxval(AT_SYSINFO_EHDR);
    if (!image)
        return -1;
    ElfW(Ehdr) header;
    memcpy(&header, image, sizeof(header));
    int fd = memfd_create("vdso", MFD_CLOEXEC);
    /* The section headers end the image. */
    if (fd >= 0 &&
        file_write_all(fd, image, header.e_shoff + (size_t)header.e_shnum * header.e_shentsize) < 0)
        file_close(&fd);
    return fd;
}
