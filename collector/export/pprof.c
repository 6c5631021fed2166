/* A profile in pprof's format. Each entry is packed as a Profile of its own: protobuf merges them. */
#include <stdio.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "collector/base/box_text.h"
#include "collector/export/pprof.pb-c.h"
#include "collector/export/profile_formats.h"
#include "collector/model/load.h"

#define MAPPING_BYTES (UINT64_C(1) << 36)

struct writer {
    const struct named_profile *profile;
    struct buffer packed;
    struct dictionary strings;
    struct dictionary events;
    struct dictionary mappings;
    struct dictionary functions;
    struct dictionary locations;
    struct buffer text;
};

static void pack(struct writer *writer, const Pprof__Profile *part)
{
    pprof__profile__pack(part, buffer_extend(&writer->packed, pprof__profile__get_packed_size(part)));
}

#define PACK_ONE(writer, field, entry)                                                                       \
    do {                                                                                                     \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                          \
        __typeof__(*part.field) pointer = (entry);                                                           \
        part.n_##field = 1;                                                                                  \
        part.field = &pointer;                                                                               \
        pack(writer, &part);                                                                                 \
    } while (0)

/* pprof prints names as they are, so they are escaped as for a terminal. */
static int64_t string_of(struct writer *writer, const char *text)
{
    writer->text.size = 0;
    buffer_escape(&writer->text, text, strlen(text), "");
    uint32_t count = dictionary_count(&writer->strings);
    uint32_t number = dictionary_add_text(&writer->strings, buffer_text(&writer->text));
    if (number == count)
        PACK_ONE(writer, strings, (char *)writer->text.bytes);
    return number;
}

static void write_sample_type(struct writer *writer, const char *type, const char *unit)
{
    Pprof__ValueType value = PPROF__VALUE_TYPE__INIT;
    value.type = string_of(writer, type);
    value.unit = string_of(writer, unit);
    PACK_ONE(writer, sample_types, &value);
}

/* The samples of the chosen event come first; the default is what the table shows. Each event's weight has a
 * column of its own. */
static void write_head(struct writer *writer)
{
    const struct named_profile *profile = writer->profile;
    string_of(writer, "");
    write_sample_type(writer, "samples", "count");
    for (uint32_t row = 0; row < dictionary_count(&profile->rows); row++) {
        const struct named_row *key = dictionary_key(&profile->rows, row);
        const char *event = dictionary_key(&profile->texts, key->event);
        uint32_t count = dictionary_count(&writer->events);
        if (dictionary_add_text(&writer->events, event) == count)
            write_sample_type(writer, event,
                              event_is_in_ns(event) || event_is_gauge(event) ? event_amount(event) : "count");
    }
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.default_sample_type =
        string_of(writer, profile->by_weight && profile->total.samples ? profile->event : "samples");
    part.time_ns = profile->extent.start_ns;
    part.duration_ns = profile->extent.end_ns - part.time_ns;
    pack(writer, &part);
}

/* Addresses never leave a box, so each build gets a range of its own, in which an address is the offset. */
static uint64_t mapping_of(struct writer *writer, const struct function *function)
{
    const int64_t key[] = {string_of(writer, function->module),
                           string_of(writer, box_id_text(function->build_id).text)};
    bool added;
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = dictionary_add(&writer->mappings, key, sizeof(key), &added) + 1;
    mapping.memory_start = mapping.id * MAPPING_BYTES;
    mapping.memory_limit = mapping.memory_start + MAPPING_BYTES;
    mapping.file_name = key[0];
    mapping.build_id = key[1];
    mapping.has_functions = mapping.has_file_names = mapping.has_line_numbers = mapping.has_inline_frames =
        true;
    if (added)
        PACK_ONE(writer, mappings, &mapping);
    return mapping.id;
}

static uint64_t function_of(struct writer *writer, const struct function *described)
{
    const int64_t key[] = {string_of(writer, described->name), string_of(writer, described->file)};
    bool added;
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.id = dictionary_add(&writer->functions, key, sizeof(key), &added) + 1;
    function.name = key[0];
    function.file_name = key[1];
    if (added)
        PACK_ONE(writer, functions, &function);
    return function.id;
}

/* Of a function, and then those that are inlined into it. */
static uint64_t location_of(struct writer *writer, const uint32_t *functions, size_t count)
{
    bool added;
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = dictionary_add(&writer->locations, functions, count * sizeof(*functions), &added) + 1;
    if (!added)
        return location.id;
    Pprof__Line *lines = must_allocate(count, sizeof(*lines));
    location.lines = must_allocate(count, sizeof(Pprof__Line *));
    for (size_t i = count; i-- > 0;) {
        struct function function = namer_describe(&writer->profile->namer, functions[i]);
        lines[i] = (Pprof__Line)PPROF__LINE__INIT;
        lines[i].function_id = function_of(writer, &function);
        lines[i].line = function.line;
        location.lines[location.n_lines++] = &lines[i];
    }
    struct function outermost = namer_describe(&writer->profile->namer, functions[0]);
    location.mapping_id = mapping_of(writer, &outermost);
    if (outermost.offset < MAPPING_BYTES)
        location.address = location.mapping_id * MAPPING_BYTES + outermost.offset;
    PACK_ONE(writer, locations, &location);
    free(location.lines);
    free(lines);
    return location.id;
}

static void write_sample(struct writer *writer, const struct named_sample *named)
{
    char cpu[16] = "unknown";
    if (named->cpu != WIRE_CPU_UNKNOWN)
        snprintf(cpu, sizeof(cpu), "%u", named->cpu);
    const char *const pairs[][2] = {{"comm", named->comm},
                                    {"cgroup", named->cgroup},
                                    {"cpu", cpu},
                                    {"context", context_names[named->context]},
                                    {"process", named->process}};
    Pprof__Label labels[COUNT_OF(pairs)];
    Pprof__Label *label_pointers[COUNT_OF(pairs)];
    uint64_t locations[COUNT_OF(named->functions)];
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.labels = label_pointers;
    sample.location_ids = locations;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        labels[i] = (Pprof__Label)PPROF__LABEL__INIT;
        labels[i].key = string_of(writer, pairs[i][0]);
        labels[i].text = string_of(writer, pairs[i][1]);
        sample.labels[sample.n_labels++] = &labels[i];
    }
    for (size_t first = named->depth, end = first; first-- > 0;) {
        if (first && namer_describe(&writer->profile->namer, named->functions[first]).inlined)
            continue;
        locations[sample.n_location_ids++] = location_of(writer, &named->functions[first], end - first);
        end = first;
    }
    sample.n_values = 1 + dictionary_count(&writer->events);
    sample.values = must_allocate(sample.n_values, sizeof(*sample.values));
    sample.values[0] = strcmp(named->event, writer->profile->event) == 0 ? (int64_t)named->counts.samples : 0;
    sample.values[1 + dictionary_add_text(&writer->events, named->event)] = (int64_t)named->counts.weight;
    PACK_ONE(writer, samples, &sample);
    free(sample.values);
}

static void gzip(struct buffer *out, const struct buffer *plain)
{
    enum {
        GZIP_WINDOW = 15 + 16,
        GZIP_FRAME_BYTES = 18,
    };
    z_stream stream = {.next_in = plain->bytes, .avail_in = (unsigned)plain->size};
    /* The room comes first, since a query that is stopped there could not end the stream. */
    stream.avail_out = (unsigned)deflateBound(NULL, plain->size) + GZIP_FRAME_BYTES;
    stream.next_out = buffer_extend(out, stream.avail_out);
    deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY);
    deflate(&stream, Z_FINISH);
    out->size -= stream.avail_out;
    deflateEnd(&stream);
}

void profile_write_pprof(struct buffer *out, const struct named_profile *profile)
{
    struct writer writer = {.profile = profile};
    struct named_sample sample;
    write_head(&writer);
    for (uint32_t row = 0; row < dictionary_count(&profile->rows); row++) {
        named_profile_sample(profile, row, &sample);
        write_sample(&writer, &sample);
    }
    gzip(out, &writer.packed);
    buffer_free(&writer.packed);
    buffer_free(&writer.text);
    dictionary_free(&writer.strings);
    dictionary_free(&writer.events);
    dictionary_free(&writer.mappings);
    dictionary_free(&writer.functions);
    dictionary_free(&writer.locations);
}
