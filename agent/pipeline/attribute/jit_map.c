#include "agent/pipeline/attribute/jit_map.h"

#include <ctype.h>

#include "common/hash.h"

enum {
    FIRST_BLOCK_BYTES = 2048,
    HEAD_BYTES = 512,           /* of a line, which is all that is looked at */
    LINE_BYTES_MAX = 64 * 1024, /* what follows counts as another line */
    FILTER_BITS = 32 * COUNT_OF(((struct jit_block *)0)->filter),
    STRETCHES_MAX = 64,
    DIGESTED_BYTES = 64,
    ADDRESS_DIGITS = 8,
};

struct reader {
    struct jit_text text;
    uint32_t at;
    uint32_t end;
    uint32_t window_offset;
    struct cursor window;
};

struct line {
    uint32_t offset;
    uint64_t start;
    uint64_t end; /* the same as `start` if the line makes no sense */
    uint32_t name_offset;
    uint32_t name_bytes;
};

void jit_map_init(struct jit_map *map, struct arena *arena, uint32_t capacity)
{
    *map = (struct jit_map){.blocks = ARENA_ARRAY(arena, struct jit_block, capacity), .capacity = capacity};
    jit_map_clear(map);
}

void jit_map_clear(struct jit_map *map)
{
    *map =
        (struct jit_map){.blocks = map->blocks, .capacity = map->capacity, .block_bytes = FIRST_BLOCK_BYTES};
}

static int digit_of(uint8_t character)
{
    if (character >= '0' && character <= '9')
        return character - '0';
    character |= 'a' ^ 'A';
    return character >= 'a' && character <= 'f' ? character - 'a' + 10 : -1;
}

/* With the blanks after it, of which there must be one. Some runtimes write 0x in front. */
static uint64_t take_number(struct cursor *cursor)
{
    if (cursor->left > 2 && memcmp(cursor->at, "0x", 2) == 0)
        cursor_take(cursor, 2);
    uint64_t number = 0;
    size_t digits = 0;
    uint8_t character;
    for (int digit; (digit = digit_of(character = cursor_u8(cursor))) >= 0; digits++)
        number = number << 4 | (uint64_t)digit;
    cursor->failed |= !digits || digits > 16 || !isblank(character);
    while (cursor->left && isblank(*cursor->at))
        cursor_u8(cursor);
    return number;
}

static struct line parse_line(struct cursor text, uint32_t offset)
{
    size_t length = text.left;
    uint64_t start = take_number(&text);
    uint64_t size = take_number(&text);
    bool makes_sense = !text.failed && text.left && size <= UINT64_MAX - start;
    return (struct line){offset, start, makes_sense ? start + size : start,
                         offset + (uint32_t)(length - text.left), (uint32_t)text.left};
}

/* With at least `wanted` bytes, unless the file ends first or cannot be read. */
static struct cursor view(struct reader *reader, uint32_t offset, size_t wanted)
{
    if (offset < reader->window_offset || offset + wanted > reader->window_offset + reader->window.left) {
        reader->window =
            reader->text.read(reader->text.context, offset, GREATER(reader->end - offset, wanted));
        reader->window_offset = offset;
    }
    struct cursor text = reader->window;
    cursor_take(&text, offset - reader->window_offset);
    return text;
}

/* False at the end. A last line without its newline is still being written. */
static bool next_line(struct reader *reader, struct line *line)
{
    uint32_t offset = reader->at;
    for (uint32_t at = offset; at < reader->end;) {
        size_t wanted = LESSER(reader->end - at, HEAD_BYTES);
        struct cursor text = view(reader, at, wanted);
        if (text.left < wanted)
            return false;
        const uint8_t *newline = memchr(text.at, '\n', wanted);
        text.left = newline ? (size_t)(newline - text.at) : wanted;
        if (at == offset)
            *line = parse_line(text, offset);
        at += (uint32_t)text.left + (newline != NULL);
        if (newline || at - offset >= LINE_BYTES_MAX) {
            reader->at = at;
            return true;
        }
    }
    return false;
}

static uint32_t filter_bit(uint64_t stretch, unsigned which)
{
    return (uint32_t)(hash_word(hash_word(which, stretch), which) >> 32) % FILTER_BITS;
}

static void filter_add(struct jit_block *block, const struct line *line)
{
    uint64_t first = line->start / JIT_STRETCH_BYTES;
    uint64_t last = (line->end - 1) / JIT_STRETCH_BYTES;
    if (last - first >= STRETCHES_MAX) {
        memset(block->filter, UINT8_MAX, sizeof(block->filter));
        return;
    }
    for (uint64_t stretch = first; stretch <= last; stretch++) {
        for (unsigned which = 0; which < 2; which++) {
            uint32_t bit = filter_bit(stretch, which);
            block->filter[bit / 32] |= 1U << bit % 32;
        }
    }
}

static bool filter_has(const struct jit_block *block, uint32_t bit)
{
    return block->filter[bit / 32] >> bit % 32 & 1;
}

static uint32_t block_start(const struct jit_map *map, uint32_t number)
{
    return number ? map->blocks[number - 1].end : 0;
}

static void merge_pairs(struct jit_map *map)
{
    map->count /= 2;
    map->block_bytes *= 2;
    for (size_t i = 0; i < map->count; i++) {
        struct jit_block merged = map->blocks[2 * i + 1];
        for (size_t word = 0; word < COUNT_OF(merged.filter); word++)
            merged.filter[word] |= map->blocks[2 * i].filter[word];
        map->blocks[i] = merged;
    }
}

static struct jit_block *open_block(struct jit_map *map)
{
    if (map->count && map->indexed_bytes - block_start(map, map->count - 1) < map->block_bytes)
        return &map->blocks[map->count - 1];
    if (map->count == map->capacity)
        merge_pairs(map);
    map->blocks[map->count] = (struct jit_block){0};
    return &map->blocks[map->count++];
}

static uint64_t digest_of(const struct jit_map *map, struct jit_text text)
{
    size_t size = LESSER(map->indexed_bytes, DIGESTED_BYTES);
    struct cursor first = text.read(text.context, 0, size);
    uint64_t digest = hash_bytes(0, first.at, first.left);
    struct cursor last = text.read(text.context, map->indexed_bytes - size, size);
    return hash_bytes(digest, last.at, last.left);
}

bool jit_map_is_intact(const struct jit_map *map, struct jit_text text)
{
    return !map->indexed_bytes || digest_of(map, text) == map->digest;
}

bool jit_map_extend(struct jit_map *map, struct jit_text text, uint32_t end, range_visitor *visit,
                    void *context)
{
    struct reader reader = {.text = text, .at = map->indexed_bytes, .end = LESSER(end, JIT_MAP_BYTES_MAX)};
    for (struct line line; next_line(&reader, &line);) {
        struct jit_block *block = open_block(map);
        block->end = map->indexed_bytes = reader.at;
        if (line.end == line.start)
            continue;
        filter_add(block, &line);
        visit(context, line.start, line.end - line.start);
    }
    map->digest = digest_of(map, text);
    return !reader.window.failed;
}

/* Java, for one, tells its hidden classes apart by their addresses. */
static void copy_name(char name[JIT_NAME_BYTES], struct cursor text)
{
    size_t size = 0;
    while (text.left && size < JIT_NAME_BYTES - 1) {
        name[size++] = (char)cursor_u8(&text);
        if (size < 2 || memcmp(&name[size - 2], "0x", 2) != 0)
            continue;
        size_t digits = 0;
        while (digits < text.left && digit_of(text.at[digits]) >= 0)
            digits++;
        if (digits >= ADDRESS_DIGITS)
            cursor_take(&text, digits);
    }
    name[size] = '\0';
}

struct finding {
    uint64_t address;
    uint64_t first; /* the range of the answer, with both ends */
    uint64_t last;
    struct jit_answer *answer;
};

static void narrow(struct finding *finding, uint64_t boundary)
{
    if (boundary <= finding->address)
        finding->first = GREATER(finding->first, boundary);
    else
        finding->last = LESSER(finding->last, boundary - 1);
}

static void search_block(struct finding *finding, struct reader *reader)
{
    struct jit_answer *answer = finding->answer;
    for (struct line line; next_line(reader, &line);) {
        if (line.end == line.start)
            continue;
        narrow(finding, line.start);
        narrow(finding, line.end);
        if (finding->address < line.start || finding->address >= line.end)
            continue;
        char name[JIT_NAME_BYTES];
        struct cursor text = view(reader, line.name_offset, line.name_bytes);
        text.left = LESSER(text.left, line.name_bytes);
        copy_name(name, text);
        if (answer->name[0] && strcmp(answer->name, name) != 0)
            answer->renamed_at = line.offset;
        memcpy(answer->name, name, strlen(name) + 1);
    }
}

bool jit_map_find(const struct jit_map *map, struct jit_text text, uint64_t address, size_t bytes_max,
                  struct jit_answer *answer)
{
    uint64_t stretch = address / JIT_STRETCH_BYTES;
    uint32_t bits[] = {filter_bit(stretch, 0), filter_bit(stretch, 1)};
    *answer = (struct jit_answer){0};
    for (uint32_t i = 0; i < map->count; i++)
        if (filter_has(&map->blocks[i], bits[0]) && filter_has(&map->blocks[i], bits[1]))
            answer->read_bytes += map->blocks[i].end - block_start(map, i);
    if (answer->read_bytes > bytes_max)
        return false;

    uint64_t first = stretch * JIT_STRETCH_BYTES;
    struct finding finding = {address, first, first + (JIT_STRETCH_BYTES - 1), answer};
    struct reader reader = {.text = text};
    for (uint32_t i = 0; i < map->count; i++) {
        if (!filter_has(&map->blocks[i], bits[0]) || !filter_has(&map->blocks[i], bits[1]))
            continue;
        reader.at = block_start(map, i);
        reader.end = map->blocks[i].end;
        search_block(&finding, &reader);
        if (reader.window.failed)
            return false;
    }
    answer->start = finding.first;
    answer->size = (uint32_t)(finding.last - finding.first + 1);
    return true;
}
