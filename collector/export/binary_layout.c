#include "collector/export/binary_layout.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "collector/base/box_text.h"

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
        if (header.p_type != PT_LOAD)
            continue;
        buffer_print(layout, "%s%" PRIx64 ":%" PRIx64 ":%" PRIx64, layout->size ? "," : "", header.p_offset,
                     header.p_vaddr, header.p_filesz);
        has_code |= header.p_flags & PF_X && header.p_filesz;
    }
    const void *id;
    ssize_t id_size = has_code ? dwelf_elf_gnu_build_id(elf, &id) : 0;
    buffer_print(module, "%s",
                 id_size > 0 ? box_id_text(wire_bytes(id, (size_t)id_size)).text : basename(path));
    elf_end(elf);
    close(fd);
    return has_code ? 0
                    : error_set(error, EINVAL,
                                "%s is not an ELF file with code in it; give --binary the program or the "
                                "library itself, not its debug file",
                                path);
}
