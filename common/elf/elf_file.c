#include "common/elf/elf_file.h"

#include <gelf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/descriptor.h"

enum {
    BLOCK_BYTES = 4096,
    DERIVED_BLOCKS_MAX = 256, /* larger code is sampled evenly, so that deriving an id stays quick */
};

static void read_notes(struct elf_file *file, int fd, struct elf_range range, uint64_t alignment)
{
    uint8_t notes[BLOCK_BYTES];
    ssize_t size =
        file->id.size ? 0 : pread(fd, notes, LESSER(range.size, sizeof(notes)), (off_t)range.offset);
    if (size > 0)
        build_id_from_notes(&file->id, notes, (size_t)size, alignment == 8 ? 8 : 4);
}

static void read_segments(struct elf_file *file, Elf *elf, int fd)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        struct elf_range range = {header.p_offset, header.p_filesz};
        if (header.p_type == PT_NOTE)
            read_notes(file, fd, range, header.p_align);
        if (header.p_type == PT_LOAD && header.p_flags & PF_X && file->code_count < COUNT_OF(file->code))
            file->code[file->code_count++] = (struct elf_segment){range, header.p_vaddr};
    }
}

static void read_sections(struct elf_file *file, Elf *elf, int fd)
{
    GElf_Shdr header;
    GElf_Shdr strings;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        struct elf_range range = {header.sh_offset, header.sh_size};
        if (header.sh_type == SHT_NOTE)
            read_notes(file, fd, range, header.sh_addralign);
        uint8_t source = header.sh_type == SHT_SYMTAB   ? WIRE_SOURCE(SYMTAB)
                         : header.sh_type == SHT_DYNSYM ? WIRE_SOURCE(DYNSYM)
                                                        : WIRE_SOURCE(NO_SYMBOLS);
        if (source > file->source && gelf_getshdr(elf_getscn(elf, header.sh_link), &strings)) {
            file->source = source;
            file->symbols = range;
            file->strings = (struct elf_range){strings.sh_offset, strings.sh_size};
        }
    }
}

/* From the code alone, less the ELF header, so that stripping a file does not change its id. */
static void derive_id(struct elf_file *file, int fd)
{
    uint8_t block[BLOCK_BYTES];
    for (size_t i = 0; i < file->code_count; i++) {
        struct elf_range range = file->code[i].file;
        uint64_t step = GREATER(range.size / DERIVED_BLOCKS_MAX, sizeof(block));
        build_id_derive(&file->id, &range, sizeof(range));
        for (uint64_t at = range.offset ? 0 : sizeof(Elf64_Ehdr); at < range.size; at += step) {
            ssize_t size =
                pread(fd, block, LESSER(range.size - at, sizeof(block)), (off_t)(range.offset + at));
            if (size <= 0)
                break;
            build_id_derive(&file->id, block, (size_t)size);
        }
    }
}

bool elf_file_read(struct elf_file *file, int fd)
{
    *file = (struct elf_file){0};
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header) && header.e_ident[EI_DATA] == ELFDATA2LSB) {
        file->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
        file->is_thumb_capable = header.e_machine == EM_ARM;
        read_segments(file, elf, fd);
        read_sections(file, elf, fd);
    }
    elf_end(elf);
    if (!file->id.size)
        derive_id(file, fd);
    return file->code_count > 0;
}

int elf_file_open_vdso(void)
{
    const uint8_t *image = (const uint8_t *)getauxval(AT_SYSINFO_EHDR);
    if (!image)
        return -1;
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof(header));
    int fd = memfd_create("vdso", MFD_CLOEXEC);
    /* The section headers end the image. */
    if (fd >= 0 &&
        file_write_all(fd, image, header.e_shoff + (size_t)header.e_shnum * header.e_shentsize) < 0)
        file_close(&fd);
    return fd;
}
