#include "common/elf/dynamic.h"

enum {
    ENTRIES_MAX = 4096,
    HASH_WORDS_MAX = 1 << 20, /* buckets, and links of one chain */
    /* The most that a function's stubs take, and room for .init, .fini and the stubs in .plt.got. */
    STUB_BYTES_MAX = 32,
    STUB_SLACK_BYTES = 16 * 1024,
};

/* The value of each tag, or 0. */
struct tags {
    uint64_t plain[DT_JMPREL + 1];
    uint64_t gnu_hash;
};

static void read_tags(struct tags *tags, const struct elf_file *file, int fd, struct file_window *window,
                      struct elf_range dynamic)
{
    size_t entry_bytes = 2 * elf_file_word_bytes(file);
    for (size_t i = 0; i < LESSER(dynamic.size / entry_bytes, ENTRIES_MAX); i++) {
        struct cursor entry = file_window_at(window, fd, dynamic.offset + i * entry_bytes, entry_bytes);
        uint64_t tag = elf_file_word(file, &entry);
        uint64_t value = elf_file_word(file, &entry);
        if (tag == DT_NULL)
            return;
        if (tag < COUNT_OF(tags->plain))
            tags->plain[tag] = value;
        if (tag == DT_GNU_HASH)
            tags->gnu_hash = value;
    }
}

static uint32_t hash_word_at(struct elf_range table, int fd, struct file_window *window, uint64_t number)
{
    if (number >= table.size / sizeof(uint32_t))
        return 0;
    struct cursor word =
        file_window_at(window, fd, table.offset + number * sizeof(uint32_t), sizeof(uint32_t));
    return cursor_u32(&word);
}

/* The table does not state how many symbols there are. They are sorted by bucket, so the last of them ends
 * the chain that starts latest. A set lowest bit ends a chain. */
static uint64_t count_by_gnu_hash(const struct elf_file *file, int fd, struct file_window *window,
                                  struct elf_range table)
{
    uint64_t bucket_count = hash_word_at(table, fd, window, 0);
    uint64_t first_hashed = hash_word_at(table, fd, window, 1);
    uint64_t filter_bytes = hash_word_at(table, fd, window, 2) * elf_file_word_bytes(file);
    uint64_t buckets = 4 + filter_bytes / sizeof(uint32_t);
    uint64_t last = 0;
    for (uint64_t i = 0; i < LESSER(bucket_count, HASH_WORDS_MAX); i++) {
        uint64_t start = hash_word_at(table, fd, window, buckets + i);
        last = GREATER(last, start);
        if (window->size < sizeof(uint32_t))
            return 0;
    }
    if (last < first_hashed)
        return first_hashed;
    for (uint64_t end = last + HASH_WORDS_MAX; last < end && window->size >= sizeof(uint32_t); last++)
        if (hash_word_at(table, fd, window, buckets + bucket_count + last - first_hashed) & 1)
            return last + 1;
    return 0;
}

static struct elf_range table_at(const struct elf_file *file, uint64_t address, uint64_t size)
{
    if (!address)
        return (struct elf_range){0};
    struct elf_range range = elf_file_range_at(file, address);
    range.size = LESSER(range.size, size);
    return range;
}

static void find_symbols(struct elf_file *file, int fd, struct file_window *window, const struct tags *tags)
{
    uint64_t count = hash_word_at(table_at(file, tags->plain[DT_HASH], UINT64_MAX), fd, window, 1);
    if (!count)
        count = count_by_gnu_hash(file, fd, window, table_at(file, tags->gnu_hash, UINT64_MAX));
    size_t entry_bytes = elf_file_symbol_bytes(file);
    file->dynamic_symbols = table_at(file, tags->plain[DT_SYMTAB], count * entry_bytes);
    file->dynamic_strings = table_at(file, tags->plain[DT_STRTAB], tags->plain[DT_STRSZ]);
}

/* No header leads to the stubs. GNU ld and gold put them before the functions, which is after the relocations
 * where those share the segment. lld and Go put them after the functions. */
static void guess_stubs(struct elf_file *file)
{
    struct elf_range code = file->code[0].file;
    struct elf_range relocations =
        file->call_relocations.size ? file->call_relocations : file->data_relocations;
    uint64_t tables_end = relocations.offset + relocations.size - code.offset;
    uint64_t start = tables_end < code.size ? tables_end : 0;
    uint64_t reach =
        file->call_relocations.size / elf_file_relocation_bytes(file) * STUB_BYTES_MAX + STUB_SLACK_BYTES;
    uint64_t front_size = LESSER(reach, code.size - start);
    uint64_t back_size = LESSER(reach, code.size - start - front_size);
    file->stubs[0] = (struct elf_range){code.offset + start, front_size};
    file->stubs[1] = (struct elf_range){code.offset + code.size - back_size, back_size};
}

void elf_dynamic_read(struct elf_file *file, int fd, struct file_window *window, struct elf_range dynamic)
{
    struct tags tags = {0};
    read_tags(&tags, file, fd, window, dynamic);
    unsigned kind = file->is_64_bit ? DT_RELA : DT_REL; /* the tag of its size is the next */
    file->got_address = tags.plain[DT_PLTGOT];
    if (!file->call_relocations.size && tags.plain[DT_PLTREL] == kind)
        file->call_relocations = table_at(file, tags.plain[DT_JMPREL], tags.plain[DT_PLTRELSZ]);
    if (!file->data_relocations.size)
        file->data_relocations = table_at(file, tags.plain[kind], tags.plain[kind + 1]);
    if (file->section_headers.size || !tags.plain[DT_SYMTAB])
        return;
    find_symbols(file, fd, window, &tags);
    guess_stubs(file);
}
