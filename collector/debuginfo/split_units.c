/* libdw does follow a skeleton unit to the .dwo file that it names. So for each unit that is wanted, two
 * small files are made up: a copy of the skeleton that names a path in /proc, and the .dwo file to be found
 * there. They take turns in one file in memory. Only its header is ever rewritten, so every unit maps the
 * same strings and addresses, and none needs a copy. */
#include "collector/debuginfo/split_units.h"

#include <dwarf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collector/debuginfo/package_index.h"
#include "collector/debuginfo/sections.h"
#include "common/descriptor.h"

struct made_section {
    const char *name;
    uint64_t offset;
    uint64_t size; /* 0 if it could not be written, which libdw takes for absent */
};

static struct made_section append(struct split_units *units, const char *name, const void *bytes, size_t size)
{
    struct made_section section = {name, round_up(units->size, sizeof(uint64_t)), size};
    if (lseek(units->fd, (off_t)section.offset, SEEK_SET) < 0 || file_write_all(units->fd, bytes, size) < 0)
        return (struct made_section){name, 0, 0};
    units->size = section.offset + size;
    return section;
}

/* The stamp is the package's, or 0 for the program. */
static struct made_section append_once(struct split_units *units, Elf *elf, uint64_t stamp, const char *name)
{
    const uint64_t key[] = {stamp, (uintptr_t)name};
    struct made_section *section = dictionary_entry(&units->shared, key, sizeof(key), NULL);
    if (!section->name) {
        struct cursor content = section_content(elf, name);
        *section = append(units, name, content.at, content.left);
    }
    return *section;
}

/* Makes the file an ELF file with just these sections. */
static bool show(struct split_units *units, const struct made_section *sections, size_t count)
{
    struct buffer names = {0};
    struct buffer headers = {0};
    buffer_extend(&names, 1);
    buffer_extend(&headers, sizeof(Elf64_Shdr));
    for (size_t i = 0; i < count; i++) {
        *BUFFER_PUSH(&headers, Elf64_Shdr) = (Elf64_Shdr){.sh_name = (uint32_t)names.size,
                                                          .sh_type = SHT_PROGBITS,
                                                          .sh_offset = sections[i].offset,
                                                          .sh_size = sections[i].size};
        buffer_append(&names, sections[i].name, strlen(sections[i].name) + 1);
    }
    *BUFFER_PUSH(&headers, Elf64_Shdr) =
        (Elf64_Shdr){.sh_type = SHT_STRTAB,
                     .sh_offset = append(units, "", names.bytes, names.size).offset,
                     .sh_size = names.size};
    Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         .e_type = ET_EXEC,
                         .e_version = EV_CURRENT,
                         .e_shoff = append(units, "", headers.bytes, headers.size).offset,
                         .e_ehsize = sizeof(header),
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = (uint16_t)(count + 2),
                         .e_shstrndx = (uint16_t)(count + 1)};
    buffer_free(&names);
    buffer_free(&headers);
    return pwrite(units->fd, &header, sizeof(header), 0) == sizeof(header);
}

static uint64_t base_of(Dwarf_Die *skeleton, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word base = 0;
    dwarf_formudata(dwarf_attr(skeleton, name, &attribute), &base);
    return base;
}

#define LEB_2(number) (0x80 | ((number)&0x7f)), ((number) >> 7)

/* In GNU's form for DWARF 4, which leads to a unit of either version. */
static bool show_skeleton(struct split_units *units, Dwarf_Die *skeleton, uint64_t id, uint8_t address_bytes)
{
    /* clang-format off */
    static const uint8_t abbreviations[] = {
        1, DW_TAG_compile_unit, DW_CHILDREN_no,
        LEB_2(DW_AT_GNU_dwo_id), DW_FORM_data8,
        LEB_2(DW_AT_GNU_addr_base), DW_FORM_sec_offset,
        LEB_2(DW_AT_GNU_ranges_base), DW_FORM_sec_offset,
        DW_AT_low_pc, DW_FORM_addr,
        LEB_2(DW_AT_GNU_dwo_name), DW_FORM_string,
        0, 0, 0,
    };
    /* clang-format on */
    Dwarf_Addr start = 0;
    dwarf_lowpc(skeleton, &start);
    struct {
        uint32_t size;
        uint16_t version;
        uint32_t abbreviations;
        uint8_t address_bytes;
        uint8_t abbreviation;
        uint64_t id;
        uint32_t address_base;
        uint32_t ranges_base;
    } __attribute__((packed)) head = {
        .version = 4,
        .address_bytes = address_bytes,
        .abbreviation = 1,
        .id = id,
        .address_base =
            (uint32_t)(base_of(skeleton, DW_AT_addr_base) | base_of(skeleton, DW_AT_GNU_addr_base)),
        .ranges_base = (uint32_t)base_of(skeleton, DW_AT_GNU_ranges_base),
    };
    struct buffer unit = {0};
    buffer_append(&unit, &head, sizeof(head));
    buffer_append(&unit, &start, LESSER(address_bytes, sizeof(start)));
    buffer_print(&unit, "/proc/self/fd/%d%c", units->fd, 0);
    memcpy(unit.bytes, &(uint32_t){(uint32_t)(unit.size - sizeof(uint32_t))}, sizeof(uint32_t));
    Elf *program = dwarf_getelf(dwarf_cu_getdwarf(skeleton->cu));
    struct made_section sections[4];
    sections[0] = append(units, ".debug_info", unit.bytes, unit.size);
    sections[1] = append(units, ".debug_abbrev", abbreviations, sizeof(abbreviations));
    sections[2] = append_once(units, program, 0, ".debug_addr");
    sections[3] = append_once(units, program, 0, ".debug_ranges");
    buffer_free(&unit);
    return show(units, sections, COUNT_OF(sections));
}

static bool show_unit(struct split_units *units, struct package package, const struct package_unit *unit)
{
    static const char *const names[PACKAGE_PARTS] = {[PART_ENTRIES] = ".debug_info.dwo",
                                                     [PART_ABBREVIATIONS] = ".debug_abbrev.dwo",
                                                     [PART_STRING_OFFSETS] = ".debug_str_offsets.dwo",
                                                     [PART_RANGES] = ".debug_rnglists.dwo"};
    struct made_section sections[PACKAGE_PARTS + 1];
    for (size_t i = 0; i < PACKAGE_PARTS; i++) {
        struct cursor content = section_content(package.elf, names[i]);
        cursor_take(&content, unit->parts[i].offset);
        sections[i] = append(units, names[i], content.at, LESSER(content.left, unit->parts[i].size));
    }
    sections[PACKAGE_PARTS] = append_once(units, package.elf, package.stamp, ".debug_str.dwo");
    return show(units, sections, COUNT_OF(sections));
}

static bool open_file(struct split_units *units)
{
    if (units->is_open)
        return true;
    units->fd = memfd_create("units", MFD_CLOEXEC);
    units->size = sizeof(Elf64_Ehdr);
    units->shared.value_size = sizeof(struct made_section);
    units->is_open = units->fd >= 0;
    return units->is_open;
}

bool split_units_load(struct split_units *units, Dwarf_Die *skeleton, struct package package, Dwarf_Die *unit)
{
    uint64_t id;
    uint8_t address_bytes;
    struct package_unit parts;
    if (!package.elf || dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, &address_bytes, NULL) != 0 ||
        !package_index_find(section_content(package.elf, PACKAGE_INDEX_SECTION), id, &parts) ||
        !open_file(units) || !show_skeleton(units, skeleton, id, address_bytes))
        return false;
    Dwarf *copy = dwarf_begin(units->fd, DWARF_C_READ);
    if (!copy)
        return false;
    *BUFFER_PUSH(&units->skeletons, Dwarf *) = copy;
    Dwarf_CU *found;
    return show_unit(units, package, &parts) &&
           dwarf_get_units(copy, NULL, &found, NULL, NULL, NULL, unit) == 0 && unit->addr;
}

void split_units_free(struct split_units *units)
{
    for (size_t i = 0; i < BUFFER_COUNT(&units->skeletons, Dwarf *); i++)
        dwarf_end(BUFFER_ITEMS(&units->skeletons, Dwarf *)[i]);
    buffer_free(&units->skeletons);
    dictionary_free(&units->shared);
    if (units->is_open)
        file_close(&units->fd);
    units->is_open = false;
}
