#include "collector/symbolise/program_table.h"

#include <stdlib.h>

#include "collector/base/box_text.h"

#define TABLE_BYTES_MAX (256 * MIB)

struct loading {
    struct program_table *table;
    struct unpacker *unpacker;
    struct dictionary keys; /* of the wire's texts; the value is the number in the table's */
    struct buffer lines;    /* spans that have only a start so far */
    struct buffer text;
    uint64_t size;
    bool failed;
};

static uint32_t add_text(struct loading *loading, WireBytes text)
{
    return dictionary_add_text(&loading->table->texts, box_text(&loading->text, text));
}

static uint32_t *text_of(struct loading *loading, uint32_t key)
{
    return dictionary_entry(&loading->keys, &key, sizeof(key), NULL);
}

static void add_identity(struct loading *loading, const WireProgramIdentity *identity)
{
    struct program_table *table = loading->table;
    table->name = add_text(loading, identity->name);
    table->tag = add_text(loading, wire_text(box_id_text(identity->tag).text));
    table->arch = add_text(loading, identity->arch);
    table->lines_missing = identity->lines_missing;
}

static void add_part(struct loading *loading, const WireProgramPart *part, struct program_span *last)
{
    struct program_table *table = loading->table;
    if (part->identity)
        add_identity(loading, part->identity);
    if (part->function) {
        struct program_function function = {add_text(loading, part->function->name),
                                            part->function->instruction, loading->size,
                                            loading->size + part->function->jited_bytes};
        *BUFFER_PUSH(&table->functions, struct program_function) = function;
        loading->size = function.end;
    }
    if (part->text)
        *text_of(loading, part->text->key) = add_text(loading, part->text->text);
    if (part->line) {
        last->offset = (uint32_t)(last->offset + (uint64_t)part->line->offset_delta);
        last->instruction += (uint32_t)part->line->instruction_delta;
        last->file = *text_of(loading, part->line->file);
        last->source = *text_of(loading, part->line->source);
        last->line = part->line->line;
        last->column = part->line->column;
        *BUFFER_PUSH(&loading->lines, struct program_span) = *last;
    }
    buffer_append(&table->translated, part->translated.data, part->translated.len);
    buffer_append(&table->jited, part->jited.data, part->jited.len);
}

static bool load_chunk(void *context, WireBytes stored)
{
    struct loading *loading = context;
    const struct program_table *table = loading->table;
    struct unpacked batch;
    struct error ignored;
    struct program_span last = {0};
    loading->failed = unpack(loading->unpacker, stored.data, stored.len, &batch, &ignored) < 0;
    for (size_t i = 0; !loading->failed && i < batch.body->n_program; i++)
        add_part(loading, batch.body->program[i], &last);
    loading->failed |= dictionary_bytes(&table->texts) + dictionary_bytes(&loading->keys) +
                           2 * loading->lines.size + 4 * table->functions.size + table->translated.size +
                           table->jited.size >
                       TABLE_BYTES_MAX;
    return !loading->failed;
}

static void add_span(struct program_table *table, struct program_span span)
{
    size_t count = BUFFER_COUNT(&table->spans, struct program_span);
    if (count) {
        struct program_span *previous = &BUFFER_ITEMS(&table->spans, struct program_span)[count - 1];
        previous->end = span.offset = GREATER(span.offset, previous->offset);
        previous->instruction_end = span.instruction = GREATER(span.instruction, previous->instruction);
    }
    *BUFFER_PUSH(&table->spans, struct program_span) = span;
}

/* A line's instruction says which function it is of. Code in front of a function's first line has none. */
static void make_spans(struct program_table *table, const struct buffer *found)
{
    const struct program_function *functions = BUFFER_ITEMS(&table->functions, struct program_function);
    const struct program_span *lines = BUFFER_ITEMS(found, struct program_span);
    size_t count = BUFFER_COUNT(&table->functions, struct program_function);
    size_t line_count = BUFFER_COUNT(found, struct program_span);
    for (uint32_t i = 0, next = 0; i < count; i++) {
        uint32_t end = i + 1 < count ? functions[i + 1].instruction : UINT32_MAX;
        if (next == line_count || lines[next].instruction >= end || lines[next].offset > functions[i].offset)
            add_span(table, (struct program_span){.function = i,
                                                  .instruction = functions[i].instruction,
                                                  .offset = functions[i].offset});
        for (; next < line_count && lines[next].instruction < end; next++) {
            struct program_span span = lines[next];
            span.function = i;
            span.offset = LESSER(GREATER(span.offset, functions[i].offset), functions[i].end);
            add_span(table, span);
        }
    }
    /* One more, to end the last. */
    add_span(table, (struct program_span){.instruction = (uint32_t)(table->translated.size / 8),
                                          .offset = functions[count - 1].end});
    table->spans.size -= sizeof(struct program_span);
}

bool program_table_load(struct program_table *table, struct store *store, struct unpacker *unpacker,
                        WireBytes id)
{
    *table = (struct program_table){0};
    dictionary_add_text(&table->texts, "");
    struct loading loading = {.table = table, .unpacker = unpacker, .keys.value_size = sizeof(uint32_t)};
    if (id.len)
        store_table_chunks(store, id, load_chunk, &loading);
    bool loaded = !loading.failed && table->functions.size;
    if (loaded)
        make_spans(table, &loading.lines);
    dictionary_free(&loading.keys);
    buffer_free(&loading.lines);
    buffer_free(&loading.text);
    return loaded;
}

static int compare_to_span(const void *key, const void *item)
{
    uint64_t offset = *(const uint64_t *)key;
    const struct program_span *span = item;
    return offset < span->offset ? -1 : offset >= span->end;
}

const struct program_span *program_table_span_at(const struct program_table *table, uint64_t offset)
{
    size_t count = BUFFER_COUNT(&table->spans, struct program_span);
    return count ? bsearch(&offset, table->spans.bytes, count, sizeof(struct program_span), compare_to_span)
                 : NULL;
}

void program_table_free(struct program_table *table)
{
    dictionary_free(&table->texts);
    buffer_free(&table->functions);
    buffer_free(&table->spans);
    buffer_free(&table->translated);
    buffer_free(&table->jited);
}
