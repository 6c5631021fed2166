#include "collector/query/native_annotation.h"

#include <stdlib.h>

#include "collector/base/box_text.h"
#include "collector/debuginfo/source_files.h"
#include "collector/export/annotated.h"
#include "collector/query/annotation.h"
#include "collector/symbolise/disassembler.h"

enum {
    INSTRUCTION_BYTES_MAX = 15
};

/* The value of a hit's key, which is a function of the namer. */
struct module_hit {
    uint32_t module;
    uint32_t function;
    struct hit hit;
};

struct annotator {
    struct namer *namer;
    json_t *rows;
    struct dictionary lines;   /* the value is the row */
    struct dictionary sources; /* by module and file; the value is a struct source_text */
    struct buffer key;
    struct buffer answer;
    struct buffer code;

    /* Of the module in hand. */
    uint32_t module;
    struct library_module *files;
    const struct module_hit *hit; /* the next that has not been counted */
    const struct module_hit *end;
    struct disassembler disassembler;
    char arch[16]; /* that it is open for; 32-bit Arm has two kinds of code, with data between */
};

/* A callee's time is that of the line which called it. An interrupt's is not. */
static void add_sample(const struct namer *namer, const struct named_sample *sample, struct dictionary *hits)
{
    for (size_t i = sample->depth; i-- > 0;) {
        struct function function = namer_describe(namer, sample->functions[i]);
        if (!*function.program && function_name_matches(function.name, namer->subject) &&
            function.module_number != UINT32_MAX) {
            struct module_hit *sum = dictionary_entry(hits, &sample->functions[i], sizeof(uint32_t), NULL);
            sum->module = function.module_number;
            sum->function = sample->functions[i];
            sum->hit.offset = function.offset;
            sum->hit.samples += sample->counts.samples;
            sum->hit.weight += sample->counts.weight;
            sum->hit.self_samples += i + 1 == sample->depth ? sample->counts.samples : 0;
            return;
        }
        if (namer_marks(namer, sample->functions[i]) & (MARK_IRQ | MARK_SOFTIRQ))
            return;
    }
}

static int compare_hits(const void *left, const void *right)
{
    const struct module_hit *a = left;
    const struct module_hit *b = right;
    return a->module != b->module ? ORDER(a->module, b->module) : ORDER(a->hit.offset, b->hit.offset);
}

static const struct source_text *source_of(struct annotator *annotator, const struct library_frame *frame)
{
    annotator->key.size = 0;
    buffer_print(&annotator->key, "%u/%s", annotator->module, frame->file);
    bool added;
    struct source_text *source =
        dictionary_entry(&annotator->sources, annotator->key.bytes, annotator->key.size, &added);
    char path[PATH_MAX];
    if (added && library_source(annotator->namer->cache->library, annotator->files, frame->file,
                                annotator->namer->deadline_ns, path))
        source_text_load(source, path);
    return source;
}

static void add_source(json_t *row, const struct source_text *source, uint32_t number,
                       const struct source_checksum *compiled)
{
    WireBytes line = source_text_line(source, number);
    if (line.data)
        json_object_set_new(row, "source", box_text_json(line));
    if (source->text.size && source->checksum.is_known && compiled->is_known)
        json_object_set_new(
            row, "source_differs",
            json_boolean(memcmp(source->checksum.md5, compiled->md5, sizeof(compiled->md5)) != 0));
}

static json_t *row_of(struct annotator *annotator, const struct library_frame *frame,
                      const struct source_checksum *checksum)
{
    annotator->key.size = 0;
    buffer_print(&annotator->key, "%u/%u/%s%c%s", annotator->module, frame->line, frame->name, 0,
                 frame->line ? frame->file : "");

    json_t **row = dictionary_entry(&annotator->lines, annotator->key.bytes, annotator->key.size, NULL);
    if (*row)
        return *row;
    const struct named_module *module = dictionary_value(&annotator->namer->modules, annotator->module);
    WireBytes id = namer_build_id(annotator->namer, annotator->module);

    bool has_line = frame->line;
    bool has_dwarf = annotator->files && annotator->files->names.facts.grade == GRADE_DWARF;
    *row = json_pack("{ss ss so so? so? sn sn sI sI sI s[] ss*}", "program",
                     dictionary_key(&annotator->namer->texts, module->name), "build_id", box_id_text(id).text,
                     "function", box_text_json(wire_text(frame->name)), "file",
                     has_line ? box_text_json(wire_text(frame->file)) : NULL, "line",
                     has_line ? json_integer(frame->line) : NULL, "source", "source_differs", "samples",
                     (json_int_t)0, "self_samples", (json_int_t)0, "weight", (json_int_t)0, "spans", "lacks",
                     has_line    ? NULL
                     : has_dwarf ? "lines"
                                 : "debug_file");
    if (has_line)
        add_source(*row, source_of(annotator, frame), frame->line, checksum);
    json_array_append_new(annotator->rows, *row);

    return *row;
}

/* Counts the hits that lie before an offset to the row, and returns their samples. */
static uint64_t take_hits(struct annotator *annotator, json_t *row, uint64_t end)
{
    uint64_t samples = 0;
    for (; annotator->hit < annotator->end && annotator->hit->hit.offset < end; annotator->hit++)
        samples += annotation_count(row, &annotator->hit->hit);
    return samples;
}

/* NULL if no file has the code. */
static json_t *list_code(struct annotator *annotator, json_t *row, uint64_t at, uint64_t end)
{
    json_t *list = NULL;
    struct cursor code = {0};
    while (at < end) {
        const char *arch = annotator->arch;
        if (code.left < LESSER(INSTRUCTION_BYTES_MAX, end - at))
            code = library_code(annotator->namer->cache->library, annotator->files, at, end - at,
                                annotator->namer->deadline_ns, &annotator->code, &arch);
        if (!code.left)
            break;
        if (!annotator->disassembler.least_bytes || strcmp(arch, annotator->arch) != 0) {
            disassembler_close(&annotator->disassembler);
            disassembler_open(&annotator->disassembler, arch);
            memmove(annotator->arch, arch, strnlen(arch, sizeof(annotator->arch) - 1) + 1);
            annotator->arch[sizeof(annotator->arch) - 1] = '\0';
        }
        annotator->key.size = 0;
        size_t size = disassembler_append(&annotator->disassembler, &annotator->key, code.at, code.left, at);
        list = list ? list : json_array();
        json_array_append_new(list, json_pack("{sI ss sI}", "offset", (json_int_t)at, "text",
                                              buffer_text(&annotator->key), "samples",
                                              (json_int_t)take_hits(annotator, row, at + size)));

        cursor_take(&code, size);
        at += size;
    }
    return list;
}

static void add_span(struct annotator *annotator, json_t *row, uint64_t at, uint64_t end)
{
    annotated_add_span(row, json_pack("{sI sI so*}", "offset", (json_int_t)at, "size", (json_int_t)(end - at),
                                      "code", list_code(annotator, row, at, end)));
    take_hits(annotator, row, end);
}

/* Lists what is the subject's of a symbol's code: all of it, or what was inlined there. */
static void add_symbol(struct annotator *annotator, struct place_answer symbol)
{
    struct library_place place;
    for (uint64_t at = symbol.start; at < symbol.end;) {
        library_locate_source(annotator->namer->cache->library, annotator->files, at, &annotator->answer,
                              &place);
        if (!place.count || place.extent.same_until <= at)
            return;
        size_t depth = place.count;
        while (depth && !function_name_matches(place.frames[depth - 1].name, annotator->namer->subject))
            depth--;
        if (depth)
            add_span(annotator, row_of(annotator, &place.frames[depth - 1], &place.checksums[depth - 1]), at,
                     place.extent.same_until);
        at = place.extent.same_until;
    }
}

static void add_module(struct annotator *annotator)
{
    annotator->module = annotator->hit->module;
    annotator->files =
        ((struct named_module *)dictionary_value(&annotator->namer->modules, annotator->module))->files;
    annotator->disassembler = (struct disassembler){0};
    uint64_t listed_until = 0;
    while (annotator->hit < annotator->end) {
        const struct module_hit *hit = annotator->hit;
        struct library_place place = {0};
        if (annotator->files && hit->hit.offset >= listed_until)
            library_locate(annotator->namer->cache->library, annotator->files, hit->hit.offset,
                           &annotator->answer, &place);
        place.extent.start = GREATER(place.extent.start, listed_until);
        add_symbol(annotator, place.extent);
        listed_until = GREATER(listed_until, place.extent.end);
        if (annotator->hit != hit)
            continue;
        struct library_frame lineless = {namer_describe(annotator->namer, hit->function).name, "", 0};
        annotation_count(row_of(annotator, &lineless, NULL), &annotator->hit++->hit);
    }
    disassembler_close(&annotator->disassembler);
}

void native_annotation_add_rows(json_t *rows, struct named_profile *profile)
{
    struct dictionary hits = {.value_size = sizeof(struct module_hit)};
    struct named_sample sample;
    for (uint32_t row = 0; row < dictionary_count(&profile->rows); row++) {
        named_profile_sample(profile, row, &sample);
        add_sample(&profile->namer, &sample, &hits);
    }
    struct annotator annotator = {.namer = &profile->namer,
                                  .rows = rows,
                                  .lines.value_size = sizeof(json_t *),
                                  .sources.value_size = sizeof(struct source_text)};
    struct module_hit *sorted = BUFFER_ITEMS(&hits.values, struct module_hit);
    size_t count = dictionary_count(&hits);
    if (count)
        qsort(sorted, count, sizeof(*sorted), compare_hits);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sorted[end].module == sorted[first].module)
            end++;
        annotator.hit = &sorted[first];
        annotator.end = &sorted[end];
        add_module(&annotator);
    }
    for (uint32_t i = 0; i < dictionary_count(&annotator.sources); i++)
        source_text_free(dictionary_value(&annotator.sources, i));
    dictionary_free(&annotator.sources);
    dictionary_free(&annotator.lines);
    dictionary_free(&hits);
    buffer_free(&annotator.key);
    buffer_free(&annotator.answer);
    buffer_free(&annotator.code);
}
