#include "common/elf/plt.h"

#define X86_ENDBR64 0xfa1e0ff3
#define ARM_BTI_C 0xd503245f
#define ARM_BR_X17 0xd61f0220
/* Each with the mask of the bits that are not its immediate. */
#define ARM_ADRP_X16 0x90000010
#define ARM_ADRP_MASK 0x9f00001f
#define ARM_LDR_X17_X16 0xf9400211
#define ARM_LDR_MASK 0xffc003ff

enum {
    X86_BND = 0xf2,
    X86_JUMP_THROUGH_RIP = 0x25ff,
    X86_PUSH = 0x68,
    X86_NOP_2 = 0x9066,
    X86_NOP_1 = 0x90,
    ENTRIES_READ_MAX = 1 << 23,
};

size_t plt_alignment(const struct elf_file *file)
{
    if (file->is_64_bit && file->machine == EM_X86_64)
        return 8;
    if (file->is_64_bit && file->machine == EM_AARCH64)
        return 4;
    return 0;
}

/* Steps over the next bytes if they are the number. */
static bool skip(struct cursor *code, uint32_t expected, size_t size)
{
    return code->left >= size && memcmp(code->at, &expected, size) == 0 && cursor_take(code, size);
}

/* A stub of .plt goes on to bind its function, one of .plt.sec starts with endbr64, and one of .plt.got is
 * padded to 8 bytes. Any other such jump is a tail call. */
static struct plt_stub read_x86_64(struct cursor code, uint64_t address)
{
    size_t available = code.left;
    bool is_landing = skip(&code, X86_ENDBR64, 4);
    bool has_prefix = skip(&code, X86_BND, 1);
    if (!skip(&code, X86_JUMP_THROUGH_RIP, 2))
        return (struct plt_stub){0};
    int32_t distance = (int32_t)cursor_u32(&code);
    struct plt_stub stub = {.slot = address + (available - code.left) + (uint64_t)distance};
    if (is_landing || skip(&code, X86_PUSH, 1))
        stub.size = 16;
    else if (skip(&code, X86_NOP_2, 2) || (has_prefix && skip(&code, X86_NOP_1, 1)))
        stub.size = 8;
    return stub;
}

/* adrp, ldr, add and br. Branch protection puts one instruction before them, and one before the last. */
static struct plt_stub read_aarch64(struct cursor code, uint64_t address)
{
    size_t available = code.left;
    if (skip(&code, ARM_BTI_C, 4))
        address += 4;
    uint32_t adrp = cursor_u32(&code);
    uint32_t ldr = cursor_u32(&code);
    cursor_u32(&code);
    bool jumps = skip(&code, ARM_BR_X17, 4) || (cursor_u32(&code) && skip(&code, ARM_BR_X17, 4));
    if ((adrp & ARM_ADRP_MASK) != ARM_ADRP_X16 || (ldr & ARM_LDR_MASK) != ARM_LDR_X17_X16 || !jumps)
        return (struct plt_stub){0};
    uint64_t sign = 1 << 20;
    uint64_t pages = (((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3)) ^ sign) - sign;
    uint64_t in_page = (ldr >> 10 & 0xfff) * sizeof(uint64_t);
    return (struct plt_stub){((address >> 12) + pages) * 4096 + in_page, available - code.left};
}

struct plt_stub plt_stub_read(const struct elf_file *file, struct cursor code, uint64_t address)
{
    if (file->machine == EM_X86_64)
        return read_x86_64(code, address);
    return read_aarch64(code, address);
}

static bool read_entry(struct plt_search *search, int fd, struct file_window *window, uint64_t offset,
                       void *entry, size_t size)
{
    if (search->entries_read == ENTRIES_READ_MAX)
        return false;
    search->entries_read++;
    struct cursor cursor = file_window_at(window, fd, offset, size);
    cursor_read(&cursor, entry, size);
    return !cursor.failed;
}

/* It goes round the table from the last find. Most of a large table is a leading run of plain pointers. */
static bool find_relocation(struct plt_search *search, struct plt_place *place, struct elf_range table,
                            int fd, struct file_window *window, uint64_t slot, Elf64_Rela *entry)
{
    uint64_t count = table.size / sizeof(*entry);
    for (uint64_t left = count - place->first; left; left--) {
        uint64_t number = place->next < count ? place->next : place->first;
        place->next = number + 1;
        if (!read_entry(search, fd, window, table.offset + number * sizeof(*entry), entry, sizeof(*entry)))
            return false;
        uint32_t type = ELF64_R_TYPE(entry->r_info);
        if (type == R_X86_64_RELATIVE || type == R_AARCH64_RELATIVE)
            place->first += number == place->first;
        else if (entry->r_offset == slot)
            return true;
    }
    return false;
}

/* A function that the file chooses for the CPU, such as glibc's own strlen, is given by its chooser's
 * address. Of its names, one without a leading underscore is taken. */
static bool find_chosen(struct plt_search *search, const struct elf_file *file, int fd,
                        struct file_window *window, uint64_t chooser, uint64_t *name_offset)
{
    bool found = false;
    Elf64_Sym symbol;
    for (uint64_t at = 0; at < file->symbols.size &&
                          read_entry(search, fd, window, file->symbols.offset + at, &symbol, sizeof(symbol));
         at += sizeof(symbol)) {
        if (ELF64_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC || symbol.st_value != chooser)
            continue;
        found = true;
        *name_offset = file->strings.offset + symbol.st_name;
        struct cursor name = file_window_at(window, fd, *name_offset, 1);
        if (cursor_u8(&name) != '_')
            break;
    }
    return found;
}

bool plt_find_name(struct plt_search *search, const struct elf_file *file, int fd, struct file_window *window,
                   uint64_t slot, uint64_t *name_offset)
{
    Elf64_Rela relocation;
    if (!find_relocation(search, &search->calls, file->call_relocations, fd, window, slot, &relocation) &&
        !find_relocation(search, &search->data, file->data_relocations, fd, window, slot, &relocation))
        return false;
    Elf64_Sym symbol;
    uint64_t number = ELF64_R_SYM(relocation.r_info);
    if (!number)
        return find_chosen(search, file, fd, window, (uint64_t)relocation.r_addend, name_offset);
    /* GNU's hash table need not count the symbols that are imported, so the table's size is no bound. */
    if (!read_entry(search, fd, window, file->dynamic_symbols.offset + number * sizeof(symbol), &symbol,
                    sizeof(symbol)))
        return false;
    *name_offset = file->dynamic_strings.offset + symbol.st_name;
    return symbol.st_name < file->dynamic_strings.size;
}
