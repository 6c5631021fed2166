#include "agent/files/rows/eh_frame.h"

#include <errno.h>

enum encoding {
    ENCODED_LEB = 0x01,
    ENCODED_32_BITS = 0x03,
    ENCODED_SIZE = 0x07,
    ENCODED_SIGNED = 0x08,
    ENCODED_FROM_HERE = 0x10,
    ENCODED_ORIGIN = 0x70,
    ENCODED_AS_INDEX = 0x3b, /* signed 32 bits, from the header's start */
};

/* No file, however it was made, holds the agent up for long. */
enum {
    HEAD_BYTES = 64, /* of an entry, up to its instructions */
    ENTRY_BYTES_MAX = 256 << 10,
    COMMON_BYTES_MAX = 256,
    SURVEY_BYTES_MAX = 32 << 20,
    BUCKET_BYTES_MAX = 1 << 20,
    COMMONS_READ_MAX = 4096, /* in one pass */
};

struct entry {
    struct cfi_program program;      /* it ends where the next entry starts */
    const struct cfi_common *common; /* NULL for a CIE */
    struct row_span function;
};

struct pass {
    struct eh_frame *table;
    struct table_reader *reader;
    unsigned commons_read;
};

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, uint64_t here)
{
    unsigned size = encoding & ENCODED_SIZE;
    unsigned origin = encoding & ENCODED_ORIGIN;
    bool is_signed = encoding & ENCODED_SIGNED;
    cursor->failed |= size > 4 || origin > ENCODED_FROM_HERE;
    uint64_t value = size == ENCODED_LEB
                         ? cursor_leb(cursor, is_signed)
                         : cursor_sized(cursor, size && size < 4 ? 1U << (size - 1) : 8, is_signed);
    return origin ? here + value : value;
}

uint64_t eh_frame_read_header(struct eh_frame *table, struct table_reader *reader, uint64_t offset,
                              uint64_t address)
{
    struct cursor header = table_reader_view(reader, offset, HEAD_BYTES);
    const uint8_t *start = cursor_take(&header, 4); /* a version, and three encodings */
    if (!start || start[0] != 1 || start[3] != ENCODED_AS_INDEX)
        return 0;
    uint64_t section = read_encoded(&header, start[1], address + 4);
    uint64_t count = read_encoded(&header, start[2], 0);
    if (header.failed || count > UINT32_MAX)
        return 0;
    table->index =
        (struct sorted_index){offset + (uint64_t)(header.at - start), address, .count = (uint32_t)count};
    return section;
}

/* One that states no size means a word, which the encoding `word` says in full. */
static uint8_t sized(uint8_t encoding, uint8_t word)
{
    return encoding & ENCODED_SIZE ? encoding : encoding | word;
}

static void read_augmentation(struct cfi_common *common, const char *letters, struct cursor *head)
{
    uint8_t word = common->pointer_encoding;
    common->augmented = *letters == 'z';
    head->failed |= *letters && !common->augmented;
    if (!common->augmented)
        return;
    size_t size = cursor_leb(head, false);
    const uint8_t *bytes = cursor_take(head, size);
    struct cursor data = cursor_over(bytes, bytes ? size : 0);
    while (*++letters) {
        if (*letters == 'R')
            common->pointer_encoding = sized(cursor_u8(&data), word);
        else if (*letters == 'P')
            read_encoded(&data, sized(cursor_u8(&data) & (ENCODED_SIZE | ENCODED_SIGNED), word), 0);
        else if (*letters == 'L')
            cursor_u8(&data);
        else if (*letters == 'S')
            common->first.flags |= ROW_INTERRUPTS;
    }
    head->failed |= data.failed;
}

static uint32_t common_id(const struct eh_frame *table)
{
    return table->is_for_debuggers ? UINT32_MAX : 0;
}

static bool read_common(const struct pass *pass, uint64_t offset, struct cfi_common *common)
{
    struct table_reader *reader = pass->reader;
    *common = (struct cfi_common){.pointer_encoding = reader->machine->word_bytes == 4 ? ENCODED_32_BITS : 0,
                                  .first.cfa = {RULE_VALUE, REGISTER_NONE, 0}};
    struct cursor head = table_reader_view(reader, offset, HEAD_BYTES);
    const uint8_t *start = head.at;
    uint32_t length = cursor_u32(&head);
    uint32_t id = cursor_u32(&head);
    uint8_t version = cursor_u8(&head);
    const char *letters = cursor_string(&head);
    if (version == 4) /* the sizes of an address and of a segment selector */
        head.failed |= cursor_u16(&head) != reader->machine->word_bytes;
    common->code_factor = cursor_leb(&head, false);
    common->data_factor = cursor_leb(&head, true);
    common->return_register = version == 1 ? cursor_u8(&head) : cursor_leb(&head, false);
    read_augmentation(common, letters, &head);
    struct cfi_program program = {offset + (uint64_t)(head.at - start), offset + 4 + length};
    struct unwind_row first = common->first;
    if (head.failed || id != common_id(pass->table) || !version || version > 4 || length > COMMON_BYTES_MAX ||
        !cfi_run(reader, common, program, 0, &(struct row_span){0, 1}, &first))
        return false;
    /* Hand-written code may keep its return address in another register than the usual one. */
    if (first.followed[FOLLOWED_RETURN].kind == RULE_SAME)
        first.followed[FOLLOWED_RETURN] =
            rule_make(RULE_VALUE, LESSER(common->return_register, REGISTER_NONE), 0);
    common->first = first;
    common->offset = offset;
    return true;
}

static const struct cfi_common *common_at(struct pass *pass, uint64_t offset)
{
    struct eh_frame *table = pass->table;
    for (size_t i = 0; offset && i < COUNT_OF(table->commons); i++)
        if (table->commons[i].offset == offset)
            return &table->commons[i];
    struct cfi_common *common = &table->commons[table->next_common++ % COUNT_OF(table->commons)];
    return pass->commons_read++ < COMMONS_READ_MAX && read_common(pass, offset, common) ? common : NULL;
}

/* `at` counts from the section's start. Returns 0, -ENOENT at the mark of its end, or -EBADMSG. */
static int read_entry(struct pass *pass, uint64_t at, struct entry *entry)
{
    const struct eh_frame *table = pass->table;
    uint64_t offset = table->offset + at;
    struct cursor head = table_reader_view(pass->reader, offset, 8);
    uint32_t length = cursor_u32(&head);
    if (!length && !head.failed)
        return -ENOENT;
    uint32_t id = cursor_u32(&head);
    if (head.failed || at >= table->size || length < 4 || length > LESSER(table->size - at, ENTRY_BYTES_MAX))
        return -EBADMSG;
    *entry = (struct entry){.program.end = offset + 4 + length};
    if (id == common_id(table))
        return 0;
    uint64_t common = table->is_for_debuggers ? id : at + 4 - id;
    if (common >= table->size || !(entry->common = common_at(pass, table->offset + common)))
        return -EBADMSG;

    head = table_reader_view(pass->reader, offset + 8, LESSER(length - 4, HEAD_BYTES));
    const uint8_t *start = head.at;
    uint8_t encoding = entry->common->pointer_encoding;
    entry->function.start = read_encoded(&head, encoding, table->address + at + 8);
    entry->function.end = entry->function.start + read_encoded(&head, encoding & ENCODED_SIZE, 0);
    if (entry->common->augmented)
        cursor_take(&head, cursor_leb(&head, false));
    entry->program.at = offset + 8 + (uint64_t)(head.at - start);
    return head.failed ? -EBADMSG : 0;
}

static bool covers(struct row_span span, uint64_t address)
{
    return span.start <= address && address < span.end;
}

/* A linker leaves the entries of discarded functions in .debug_frame, at address 0. */
static bool is_kept(const struct entry *entry)
{
    return entry->function.start != 0;
}

static size_t bucket_of(const struct eh_frame *table, uint64_t address)
{
    return (address - table->code.start) /
           ((table->code.end - table->code.start) / COUNT_OF(table->buckets) + 1);
}

/* A linker writes entries in much the same order as their code, so most buckets come out short. */
void eh_frame_survey(struct eh_frame *table, struct table_reader *reader, struct row_span code)
{
    struct pass pass = {table, reader, 0};
    struct entry entry;
    int result = 0;
    table->code = code;
    reader->ahead_bytes = TABLE_WINDOW_BYTES;
    for (uint64_t at = 0;
         at < LESSER(table->size, SURVEY_BYTES_MAX) && !(result = read_entry(&pass, at, &entry));
         at = entry.program.end - table->offset) {
        if (!is_kept(&entry) || !covers(code, entry.function.start) || !covers(code, entry.function.end - 1))
            continue;
        size_t last = bucket_of(table, entry.function.end - 1);
        for (size_t i = bucket_of(table, entry.function.start); i <= last; i++) {
            table->buckets[i].start = table->buckets[i].end ? table->buckets[i].start : (uint32_t)at;
            table->buckets[i].end = (uint32_t)at + 1;
        }
    }
    table->damaged = result == -EBADMSG;
}

static int find_in_bucket(struct pass *pass, uint64_t pc, struct entry *entry)
{
    const struct eh_frame *table = pass->table;
    if (!covers(table->code, pc))
        return -ENOENT;
    uint64_t at = table->buckets[bucket_of(table, pc)].start;
    uint64_t end = LESSER(table->buckets[bucket_of(table, pc)].end, at + BUCKET_BYTES_MAX);
    for (pass->reader->ahead_bytes += end - at; at < end; at = entry->program.end - table->offset) {
        int result = read_entry(pass, at, entry);
        if (result < 0 || (is_kept(entry) && covers(entry->function, pc)))
            return result;
    }
    return -ENOENT;
}

static int find_in_index(struct pass *pass, uint64_t pc, struct entry *entry)
{
    struct eh_frame *table = pass->table;
    struct found_pair found;
    int result = table_reader_search(pass->reader, &table->index, table->pivots, pc, &found);
    if (result < 0)
        return result;
    if (read_entry(pass, table->index.base + (uint64_t)(int64_t)found.value - table->address, entry) < 0)
        return -EBADMSG;
    return covers(entry->function, pc) ? 0 : -ENOENT;
}

/* ARM64 may keep a frame record anywhere in the frame, and describes it from the stack pointer. */
static bool is_linked(const struct machine *machine, const struct unwind_row *row)
{
    return row_saves_record(row, machine) &&
           (machine->has_link_register ||
            (row->cfa.base == machine->followed[FOLLOWED_FRAME] && row->cfa.kind == RULE_VALUE &&
             row->cfa.offset == 2 * machine->word_bytes));
}

void eh_frame_find(struct eh_frame *table, struct table_reader *reader, uint64_t pc, struct unwind_row *row,
                   struct row_span *span, struct row_span *function)
{
    struct pass pass = {table, reader, 0};
    struct entry entry;
    int result = table->index.count ? find_in_index(&pass, pc, &entry) : find_in_bucket(&pass, pc, &entry);
    if (result == 0 && entry.common) {
        *row = entry.common->first;
        *span = *function = entry.function;
        if (cfi_run(reader, entry.common, entry.program, pc, span, row)) {
            row->flags |= is_linked(reader->machine, row) ? ROW_LINKED : 0;
            return;
        }
    }
    *row = (struct unwind_row){.kind = result == -ENOENT && !table->damaged ? ROW_NO_TABLE : ROW_BAD_TABLE};
}
