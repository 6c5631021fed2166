#include "collector/debuginfo/zstd_sections.h"

#include <gelf.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "common/descriptor.h"

enum {
    COMPRESSED_WITH_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which older headers lack */
    GROWTH_MAX = 100,         /* DWARF shrinks to a fifth or so */
};

struct copy {
    int fd;
    uint64_t size;
    uint64_t size_max;
};

/* Appends it at a page's start, so that it can be written through a mapping. */
static bool append_expanded(struct copy *copy, const Elf_Data *packed, size_t skipped, GElf_Shdr *header)
{
    uint64_t offset = round_up(copy->size, (size_t)getpagesize());
    size_t size = header->sh_size;
    if (offset > copy->size_max || size > copy->size_max - offset ||
        ftruncate(copy->fd, (off_t)(offset + size)) < 0)
        return false;
    void *plain = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, copy->fd, (off_t)offset);
    if (plain == MAP_FAILED)
        return false;
    size_t made =
        ZSTD_decompress(plain, size, (const char *)packed->d_buf + skipped, packed->d_size - skipped);
    munmap(plain, size);
    header->sh_offset = offset;
    copy->size = offset + size;
    return made == size;
}

static bool write_header(const struct copy *copy, const GElf_Ehdr *file, size_t number,
                         const GElf_Shdr *header)
{
    Elf32_Shdr narrow = {header->sh_name,      header->sh_type,   header->sh_flags, header->sh_addr,
                         header->sh_offset,    header->sh_size,   header->sh_link,  header->sh_info,
                         header->sh_addralign, header->sh_entsize};
    bool is_wide = file->e_ident[EI_CLASS] == ELFCLASS64;
    size_t size = is_wide ? sizeof(*header) : sizeof(narrow);
    return pwrite(copy->fd, is_wide ? (const void *)header : &narrow, size,
                  (off_t)(file->e_shoff + number * size)) > 0;
}

static bool begin_copy(struct copy *copy, Elf *elf)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(elf, &size);
    *copy = (struct copy){memfd_create("expanded", MFD_CLOEXEC), size, MIB + GROWTH_MAX * size};
    if (copy->fd >= 0 && file_write_all(copy->fd, bytes, size) < 0)
        file_close(&copy->fd);
    return copy->fd >= 0;
}

int zstd_sections_expand(Elf *elf)
{
    struct copy copy = {.fd = -1};
    GElf_Ehdr file;
    GElf_Shdr header;
    if (!gelf_getehdr(elf, &file) || file.e_ident[EI_DATA] != ELFDATA2LSB)
        return -1;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        GElf_Chdr compression;
        if (!gelf_getchdr(section, &compression) || compression.ch_type != COMPRESSED_WITH_ZSTD)
            continue;
        if (copy.fd < 0 && !begin_copy(&copy, elf))
            break;
        const Elf_Data *packed = elf_rawdata(section, NULL);
        header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
        header.sh_size = compression.ch_size;
        header.sh_addralign = compression.ch_addralign;
        if (packed && append_expanded(&copy, packed, gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT), &header))
            write_header(&copy, &file, elf_ndxscn(section), &header);
    }
    return copy.fd;
}
