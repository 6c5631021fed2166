/* The table may have no section of its own, and its header does not always say where the code starts. The
 * runtime's record of the module (moduledata) has both addresses. No header leads to that either, so it is
 * known by its shape: a pointer to the table, and then six slices whose lengths equal their capacities. */
#include "common/elf/go_table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define SEARCHED_BYTES_MAX (16 * MIB)

enum {
    SLICE_COUNT = 6,
    SLICE_WORDS = 3,
    /* Places in the record. */
    WORD_TABLE = 0,
    WORD_FIRST_LENGTH = 2,
    WORD_PAIR_COUNT = 17,
    WORD_TEXT = 22,
    RECORD_WORDS = 23,

    HEADER_BYTES_MAX = 72,
    CANDIDATES_MAX = 8,
    RELOCATIONS_MAX = 1 << 21, /* that are read, for all candidates together */
};

struct search {
    const struct elf_file *file;
    int fd;
    struct file_window window;
    uint64_t relocations_left;
};

struct module_record {
    uint64_t table;
    uint64_t pair_count;
    uint64_t text;
};

static uint64_t word_of(const struct elf_file *file, struct cursor record, size_t number)
{
    cursor_take(&record, number * elf_file_word_bytes(file));
    return elf_file_word(file, &record);
}

/* The first slice holds the functions' names, and the last has a pair of numbers for each. */
static bool has_the_shape(const struct elf_file *file, struct cursor record)
{
    for (size_t i = 0; i < SLICE_COUNT; i++) {
        uint64_t length = word_of(file, record, WORD_FIRST_LENGTH + i * SLICE_WORDS);
        if (!length || length > INT32_MAX ||
            length != word_of(file, record, WORD_FIRST_LENGTH + i * SLICE_WORDS + 1))
            return false;
    }
    return word_of(file, record, WORD_FIRST_LENGTH) > word_of(file, record, WORD_PAIR_COUNT);
}

/* In a position-independent file, a linker may leave a pointer's value to its relocation alone. */
static void relocate(struct search *search, struct module_record *record, uint64_t address)
{
    struct elf_range table = search->file->data_relocations;
    for (uint64_t at = 0; at < table.size && search->relocations_left && (!record->table || !record->text);
         at += sizeof(Elf64_Rela), search->relocations_left--) {
        Elf64_Rela entry;
        struct cursor cursor = file_window_at(&search->window, search->fd, table.offset + at, sizeof(entry));
        cursor_read(&cursor, &entry, sizeof(entry));
        if (cursor.failed)
            return;
        if (entry.r_offset == address + WORD_TABLE * sizeof(uint64_t))
            record->table = (uint64_t)entry.r_addend;
        if (entry.r_offset == address + WORD_TEXT * sizeof(uint64_t))
            record->text = (uint64_t)entry.r_addend;
    }
}

static bool read_header(struct search *search, const struct module_record *record,
                        struct go_location *location)
{
    const struct elf_file *file = search->file;
    struct elf_range table = elf_file_range_at(file, record->table);
    struct cursor header = file_window_at(&search->window, search->fd, table.offset, HEADER_BYTES_MAX);
    uint32_t magic = cursor_u32(&header);
    cursor_u32(&header); /* the sizes of an instruction and of a pointer */
    uint64_t function_count = elf_file_word(file, &header);
    cursor_take(&header, 2 * elf_file_word_bytes(file)); /* the number of files, and a start of the code */
    uint64_t names = elf_file_word(file, &header);
    cursor_take(&header, 3 * elf_file_word_bytes(file)); /* units, files and values */
    uint64_t functions = elf_file_word(file, &header);
    if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || function_count + 1 != record->pair_count ||
        names >= table.size || functions >= table.size || !elf_file_code_at(file, record->text))
        return false;
    *location = (struct go_location){table.offset, record->text, table.offset + names,
                                     table.offset + functions, (uint32_t)function_count};
    return true;
}

static bool search_in(struct search *search, const struct elf_segment *data, struct go_location *location)
{
    const struct elf_file *file = search->file;
    size_t word_bytes = elf_file_word_bytes(file);
    size_t record_bytes = RECORD_WORDS * word_bytes;
    uint64_t size = LESSER(data->file.size, SEARCHED_BYTES_MAX);
    int candidates = 0;
    for (uint64_t at = -data->address % word_bytes; at + record_bytes <= size && candidates < CANDIDATES_MAX;
         at += word_bytes) {
        struct cursor words =
            file_window_at(&search->window, search->fd, data->file.offset + at, record_bytes);
        if (words.left < record_bytes)
            break;
        if (!has_the_shape(file, words))
            continue;
        candidates++;
        struct module_record record = {word_of(file, words, WORD_TABLE),
                                       word_of(file, words, WORD_PAIR_COUNT),
                                       word_of(file, words, WORD_TEXT)};
        relocate(search, &record, data->address + at);
        if (read_header(search, &record, location))
            return true;
    }
    return false;
}

bool go_table_locate_in(struct go_location *location, const struct elf_file *file, int fd)
{
    *location = (struct go_location){0};
    struct search search = {.file = file, .fd = fd, .relocations_left = RELOCATIONS_MAX};
    for (size_t i = 0; i < COUNT_OF(file->go_data); i++)
        if (search_in(&search, &file->go_data[i], location))
            return true;
    return false;
}

bool go_table_locate(struct go_location *location, int fd)
{
    struct elf_file file;
    elf_file_read_headers(&file, fd);
    return go_table_locate_in(location, &file, fd);
}
