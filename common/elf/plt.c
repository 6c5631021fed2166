#include "common/elf/plt.h"

#define X86_ENDBR64 0xfa1e0ff3
#define X86_ENDBR32 0xfb1e0ff3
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
    X86_JUMP_THROUGH_EBX = 0xa3ff,
    THUMB_BX_PC = 0x4778,
    X86_PUSH = 0x68,
    X86_NOP_2 = 0x9066,
    X86_NOP_1 = 0x90,
    ENTRIES_READ_MAX = 1 << 23,
};

size_t plt_alignment(const struct elf_file *file)
{
    if (file->machine == (file->is_64_bit ? EM_X86_64 : EM_386))
        return 8;
    if (file->machine == (file->is_64_bit ? EM_AARCH64 : EM_ARM))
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
static struct plt_stub read_x86(const struct elf_file *file, struct cursor code, uint64_t address)
{
    size_t available = code.left;
    bool is_landing = skip(&code, file->is_64_bit ? X86_ENDBR64 : X86_ENDBR32, 4);
    bool has_prefix = skip(&code, X86_BND, 1);
    bool is_from_got = !file->is_64_bit && skip(&code, X86_JUMP_THROUGH_EBX, 2);
    if (!is_from_got && !skip(&code, X86_JUMP_THROUGH_RIP, 2))
        return (struct plt_stub){0};
    int32_t distance = (int32_t)cursor_u32(&code);
    struct plt_stub stub = {.slot = address + (available - code.left) + (uint64_t)distance};
    if (!file->is_64_bit) /* there it is the slot's own address, or counts from the GOT's */
        stub.slot = (uint32_t)((is_from_got ? file->got_address : 0) + (uint64_t)distance);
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

/* Two or three additions to the pc, and a load. Thumb callers may have a way in before them. */
static struct plt_stub read_arm(struct cursor code, uint64_t address)
{
    size_t available = code.left;
    if (skip(&code, THUMB_BX_PC, 2) && cursor_take(&code, 2))
        address += 4;
    uint32_t slot = (uint32_t)address + 8;
    uint32_t word = cursor_u32(&code);
    int additions = 0;
    for (; additions < 3 && word >> 12 == (additions ? 0xe28cc : 0xe28fc); additions++) {
        unsigned rotation = word >> 7 & 30;
        slot += (word & 0xff) >> rotation | (word & 0xff) << (-rotation & 31);
        word = cursor_u32(&code);
    }
    if (!additions || word >> 12 != 0xe5bcf)
        return (struct plt_stub){0};
    return (struct plt_stub){slot + (word & 0xfff), available - code.left};
}

struct plt_stub plt_stub_read(const struct elf_file *file, struct cursor code, uint64_t address)
{
    if (file->machine == EM_AARCH64)
        return read_aarch64(code, address);
    return file->machine == EM_ARM ? read_arm(code, address) : read_x86(file, code, address);
}

static struct cursor entry_at(struct plt_search *search, int fd, struct file_window *window, uint64_t offset,
                              size_t size)
{
    if (search->entries_read == ENTRIES_READ_MAX)
        return (struct cursor){.failed = true};
    search->entries_read++;
    return file_window_at(window, fd, offset, size);
}

static bool read_symbol(struct plt_search *search, const struct elf_file *file, int fd,
                        struct file_window *window, uint64_t offset, Elf64_Sym *symbol)
{
    struct cursor cursor = entry_at(search, fd, window, offset, elf_file_symbol_bytes(file));
    *symbol = elf_file_symbol(file, &cursor);
    return !cursor.failed;
}

/* It goes round the table from the last find. Most of a large table is a leading run of plain pointers. The
 * entry comes in the 64-bit form, but a 32-bit file has its addend in the slot. */
static bool find_relocation(struct plt_search *search, const struct elf_file *file, bool is_call, int fd,
                            struct file_window *window, uint64_t slot, Elf64_Rela *entry)
{
    struct plt_place *place = is_call ? &search->calls : &search->data;
    struct elf_range table = is_call ? file->call_relocations : file->data_relocations;
    size_t size = elf_file_relocation_bytes(file);
    uint64_t count = table.size / size;
    for (uint64_t left = count - place->first; left; left--) {
        uint64_t number = place->next < count ? place->next : place->first;
        place->next = number + 1;
        struct cursor cursor = entry_at(search, fd, window, table.offset + number * size, size);
        entry->r_offset = elf_file_word(file, &cursor);
        entry->r_info = elf_file_word(file, &cursor);
        if (file->is_64_bit)
            entry->r_addend = (int64_t)cursor_u64(&cursor);
        else
            entry->r_info = ELF64_R_INFO(ELF32_R_SYM(entry->r_info), ELF32_R_TYPE(entry->r_info));
        if (cursor.failed)
            return false;
        uint32_t type = ELF64_R_TYPE(entry->r_info);
        if (type == R_X86_64_RELATIVE || type == R_AARCH64_RELATIVE || type == R_ARM_RELATIVE) /* or i386's */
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
    for (uint64_t at = 0;
         at < file->symbols.size && read_symbol(search, file, fd, window, file->symbols.offset + at, &symbol);
         at += elf_file_symbol_bytes(file)) {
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
    Elf64_Rela relocation = {0};
    if (!find_relocation(search, file, true, fd, window, slot, &relocation) &&
        !find_relocation(search, file, false, fd, window, slot, &relocation))
        return false;
    Elf64_Sym symbol;
    uint64_t number = ELF64_R_SYM(relocation.r_info);
    if (!number && !file->is_64_bit) {
        struct cursor content = entry_at(search, fd, window, elf_file_range_at(file, slot).offset, 4);
        relocation.r_addend = cursor_u32(&content);
    }
    if (!number)
        return find_chosen(search, file, fd, window, (uint64_t)relocation.r_addend, name_offset);
    /* GNU's hash table need not count the symbols that are imported, so the table's size is no bound. */
    if (!read_symbol(search, file, fd, window,
                     file->dynamic_symbols.offset + number * elf_file_symbol_bytes(file), &symbol))
        return false;
    *name_offset = file->dynamic_strings.offset + symbol.st_name;
    return symbol.st_name < file->dynamic_strings.size;
}
