#include "collector/query/annotation.h"

#include "collector/base/json_fields.h"
#include "collector/export/annotated.h"
#include "collector/symbolise/bpf_text.h"
#include "collector/symbolise/disassembler.h"

struct annotator {
    const struct program_table *table;
    const struct hit *hit; /* the next that has not been counted */
    const struct hit *end;
    struct disassembler disassembler;
    struct buffer text;
};

uint64_t annotation_count(json_t *row, const struct hit *hit)
{
    field_add(row, "samples", (json_int_t)hit->samples);
    field_add(row, "self_samples", (json_int_t)hit->self_samples);
    field_add(row, "weight", (json_int_t)LESSER(hit->weight, UINT64_C(1) << 62));
    return hit->samples;
}

/* Counts the hits that lie before an offset to the row, and returns their samples. */
static uint64_t take_hits(struct annotator *annotator, json_t *row, uint64_t end)
{
    uint64_t samples = 0;
    for (; annotator->hit < annotator->end && annotator->hit->offset < end; annotator->hit++)
        samples += annotation_count(row, annotator->hit);
    return samples;
}

static json_t *list_translated(struct annotator *annotator, const struct program_span *span)
{
    const struct buffer *code = &annotator->table->translated;
    json_t *list = json_array();
    for (size_t at = span->instruction, slots; at < span->instruction_end && 8 * at + 8 <= code->size;
         at += slots) {
        annotator->text.size = 0;
        slots = bpf_text_append(&annotator->text, code->bytes + 8 * at, code->size - 8 * at);
        json_array_append_new(
            list, json_pack("{sI ss}", "index", (json_int_t)at, "text", buffer_text(&annotator->text)));
    }

    return list;
}

static json_t *list_jited(struct annotator *annotator, json_t *row, const struct program_span *span,
                          uint64_t base)
{
    const struct buffer *code = &annotator->table->jited;
    uint64_t end = LESSER(span->end, code->size);
    json_t *list = json_array();
    for (uint64_t at = span->offset, size; at < end; at += size) {
        annotator->text.size = 0;
        size = disassembler_append(&annotator->disassembler, &annotator->text, code->bytes + at, end - at,
                                   at - base);
        json_array_append_new(list, json_pack("{sI ss sI}", "offset", (json_int_t)(at - base), "text",
                                              buffer_text(&annotator->text), "samples",
                                              (json_int_t)take_hits(annotator, row, at + size)));
    }

    return list;
}

static void add_span(struct annotator *annotator, json_t *row, const struct program_span *span, uint64_t base)
{
    const struct program_table *table = annotator->table;
    json_t *entry = json_pack("{sI sI sI}", "instruction", (json_int_t)span->instruction, "column",
                              (json_int_t)span->column, "offset", (json_int_t)(span->offset - base));
    if (table->translated.size)
        json_object_set_new(entry, "translated", list_translated(annotator, span));
    if (table->jited.size)
        json_object_set_new(entry, "jited", list_jited(annotator, row, span, base));
    take_hits(annotator, row, span->end);
    annotated_add_span(row, entry);
}

static json_t *new_row(const struct program_table *table, const struct program_span *span,
                       const char *function)
{
    bool has_line = span->file || span->source || span->line;
    return json_pack("{ss ss ss ss? so? ss? sI sI sI s[] ss* so*}", "program",
                     program_table_text(table, table->name), "tag", program_table_text(table, table->tag),
                     "function", function, "file", has_line ? program_table_text(table, span->file) : NULL,
                     "line", has_line ? json_integer(span->line) : NULL, "source",
                     has_line ? program_table_text(table, span->source) : NULL, "samples", (json_int_t)0,
                     "self_samples", (json_int_t)0, "weight", (json_int_t)0, "spans", "lacks",
                     has_line ? NULL : "lines", "lines_missing", table->lines_missing ? json_true() : NULL);
}

/* Where the box had no BTF to name a subprogram by, its next sample may have the kernel's name for it. */
static const char *name_of(const struct annotator *annotator, uint32_t number)
{
    const struct program_table *table = annotator->table;
    const struct program_function *function =
        &BUFFER_ITEMS(&table->functions, struct program_function)[number];
    uint32_t name = function->name || number ? function->name : table->name;
    if (name)
        return program_table_text(table, name);
    bool sampled = annotator->hit < annotator->end && annotator->hit->offset < function->end;
    return sampled && *annotator->hit->function ? annotator->hit->function : "F";
}

void annotation_add_rows(json_t *rows, const struct program_table *table, const struct hit *hits,
                         size_t count)
{
    const struct program_function *functions = BUFFER_ITEMS(&table->functions, struct program_function);
    const struct program_span *spans = BUFFER_ITEMS(&table->spans, struct program_span);
    struct annotator annotator = {.table = table, .hit = hits, .end = count ? hits + count : hits};
    struct dictionary lines = {0};
    size_t first = json_array_size(rows);

    disassembler_open(&annotator.disassembler, program_table_text(table, table->arch));
    for (size_t i = 0; i < BUFFER_COUNT(&table->spans, struct program_span); i++) {
        const struct program_function *function = &functions[spans[i].function];
        const uint32_t key[] = {spans[i].function, spans[i].file, spans[i].line, spans[i].source};
        bool added;
        uint32_t number = dictionary_add(&lines, key, sizeof(key), &added);
        if (added)
            json_array_append_new(rows, new_row(table, &spans[i], name_of(&annotator, spans[i].function)));
        add_span(&annotator, json_array_get(rows, first + number), &spans[i], function->offset);
    }
    disassembler_close(&annotator.disassembler);
    dictionary_free(&lines);
    buffer_free(&annotator.text);
}
