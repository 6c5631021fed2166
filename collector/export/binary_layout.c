#include "collector/export/binary_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/wire.h"

/* Steps over a number and the separator after it. */
static bool take_number(const char **text, char separator, bool may_end, uint64_t *number)
{
    char *end;
    *number = strtoull(*text, &end, 16);
    bool good = end != *text && (*end == separator || (may_end && !*end));
    *text = end + (*end != '\0');
    return good;
}

int binary_layout_parse(void *field, const char *text, struct error *error)
{
    struct binary_layout *layout = field;
    const char *rest = text;
    layout->count = 0;
    do {
        struct binary_segment *segment = &layout->at[layout->count];
        if (layout->count++ == COUNT_OF(layout->at) || !take_number(&rest, ':', false, &segment->offset) ||
            !take_number(&rest, ':', false, &segment->address) ||
            !take_number(&rest, ',', true, &segment->size)) {
            layout->count = 0;
            return error_set(
                error, EINVAL,
                "'%s' is not up to %zu segments like 0:400000:5e8,1000:401000:2a1; `readelf -l` lists them",
                text, COUNT_OF(layout->at));
        }
    } while (*rest);
    return 0;
}

bool binary_layout_address(const struct binary_layout *layout, uint64_t offset, uint64_t *address)
{
    for (const struct binary_segment *segment = layout->at; segment < layout->at + layout->count; segment++) {
        if (offset - segment->offset < segment->size) {
            *address = segment->address + (offset - segment->offset);
            return true;
        }
    }
    return false;
}

static void read_build_id(Elf *elf, const GElf_Phdr *header, struct buffer *hex)
{
    Elf_Data *notes = elf_getdata_rawchunk(elf, (int64_t)header->p_offset, header->p_filesz,
                                           header->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
    GElf_Nhdr note;
    size_t name;
    size_t content;
    for (size_t at = 0; notes && !hex->size && (at = gelf_getnote(notes, at, &note, &name, &content));) {
        const uint8_t *bytes = notes->d_buf;
        if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != 4 || memcmp(bytes + name, "GNU", 4) != 0)
            continue;
        for (size_t i = 0; i < LESSER(note.n_descsz, WIRE_BUILD_ID_MAX); i++)
            buffer_print(hex, "%02x", bytes[content + i]);
    }
}

int binary_layout_read(const char *path, struct buffer *layout, struct buffer *module, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_set(error, EINVAL, "cannot open %s: %m; give --binary the program that the boxes run",
                         path);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Phdr header;
    bool has_code = false;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        if (header.p_type == PT_NOTE)
            read_build_id(elf, &header, module);
        if (header.p_type != PT_LOAD)
            continue;
        buffer_print(layout, "%s%" PRIx64 ":%" PRIx64 ":%" PRIx64, layout->size ? "," : "", header.p_offset,
                     header.p_vaddr, header.p_filesz);
        has_code |= header.p_flags & PF_X && header.p_filesz;
    }
    elf_end(elf);
    close(fd);
    if (!module->size)
        buffer_print(module, "%s", basename(path));
    return has_code ? 0
                    : error_set(error, EINVAL,
                                "%s is not an ELF file with code in it; give --binary the program or the "
                                "library itself, not its debug file",
                                path);
}
