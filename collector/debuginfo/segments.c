#include "collector/debuginfo/segments.h"

#include "collector/debuginfo/sections.h"
#include "common/text.h"

/* objcopy empties the segments of a debug file and closes them up. Linkers put each segment at the first
 * offset past the one before that agrees with its address, so that is where an emptied one is taken to be. */
void segments_of_program(struct buffer *segments, Elf *elf)
{
    GElf_Ehdr file;
    GElf_Phdr header;
    uint64_t end = 0;
    if (!gelf_getehdr(elf, &file))
        return;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        if (header.p_type != PT_LOAD)
            continue;
        uint64_t offset = header.p_offset;
        if (header.p_filesz < header.p_memsz && !(header.p_flags & PF_W && header.p_filesz) && end)
            offset = end + (header.p_vaddr - end) % GREATER(header.p_align, 1);
        end = offset + header.p_memsz;
        if (header.p_flags & PF_X)
            *BUFFER_PUSH(segments, struct segment) =
                (struct segment){offset, header.p_vaddr, header.p_memsz, header.p_offset, 0};
    }
}

static bool is_code(const GElf_Shdr *header)
{
    return header->sh_flags & SHF_ALLOC && header->sh_flags & SHF_EXECINSTR;
}

void segments_of_kernel(struct buffer *segments, Elf *elf, uint64_t text_start)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);)
        if (is_code(&header) && text_start)
            *BUFFER_PUSH(segments, struct segment) = (struct segment){
                header.sh_addr - text_start, header.sh_addr, header.sh_size, header.sh_offset, 0};
}

/* As the kernel's loader does: the code that stays, in the file's order. ARM64's loader gives .plt its size,
 * so nothing can be placed from there on; only stubs follow. */
void segments_of_kernel_module(struct buffer *segments, Elf *elf)
{
    GElf_Shdr header;
    uint64_t offset = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = section_name(elf, &header);
        if (strcmp(name, ".plt") == 0)
            return;
        if (!is_code(&header) || text_after(name, ".init"))
            continue;
        offset = round_up(offset, GREATER(header.sh_addralign, 1));
        *BUFFER_PUSH(segments, struct segment) =
            (struct segment){offset, offset, header.sh_size, header.sh_offset, elf_ndxscn(section)};
        offset += header.sh_size;
    }
}

struct segment segments_find(const struct buffer *segments, const struct question *question)
{
    for (size_t i = 0; i < BUFFER_COUNT(segments, struct segment); i++) {
        struct segment segment = BUFFER_ITEMS(segments, struct segment)[i];
        if (i < WIRE_CODE_OFFSETS_MAX && question->code_offsets[i])
            segment.offset = question->code_offsets[i] - 1;
        if (question->offset - segment.offset < segment.size)
            return segment;
    }
    return (struct segment){0};
}
