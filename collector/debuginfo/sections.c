#include "collector/debuginfo/sections.h"

const char *section_name(Elf *elf, const GElf_Shdr *header)
{
    size_t names;
    const char *name = elf_getshdrstrndx(elf, &names) == 0 ? elf_strptr(elf, names, header->sh_name) : NULL;
    return name ? name : "";
}

struct cursor section_content(Elf *elf, const char *name)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        if (strcmp(section_name(elf, &header), name) != 0)
            continue;
        if (header.sh_flags & SHF_COMPRESSED && elf_compress(section, 0, 0) < 0)
            break;
        const Elf_Data *data = elf_getdata(section, NULL);
        if (data && data->d_buf)
            return cursor_over(data->d_buf, data->d_size);
    }
    return cursor_over("", 0);
}
