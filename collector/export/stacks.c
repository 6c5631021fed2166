/* A profile as whole stacks: JSON lines, and folded lines. */
#include <inttypes.h>
#include <stdlib.h>

#include "collector/export/listing.h"
#include "collector/export/profile_formats.h"

static int by_samples(const void *left, const void *right, void *rows)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    uint64_t a_samples = ((const struct sample_counts *)dictionary_value(rows, a))->samples;
    uint64_t b_samples = ((const struct sample_counts *)dictionary_value(rows, b))->samples;
    return a_samples != b_samples ? ORDER(b_samples, a_samples) : ORDER(a, b);
}

static int by_text(const void *left, const void *right, void *lines)
{
    return strcmp(dictionary_key(lines, *(const uint32_t *)left),
                  dictionary_key(lines, *(const uint32_t *)right));
}

static void add_reads(json_t *row, const struct named_profile *profile, const struct named_sample *sample)
{
    json_t *counters = json_object();
    json_t *metrics = json_object();
    for (size_t i = 0; i < sample->rule->event_count; i++)
        json_object_set_new(counters, dictionary_key(&profile->texts, sample->rule->events[i]),
                            json_integer((json_int_t)sample->counts.reads[i]));
    double value;
    if (named_profile_metric(profile, sample->rule, &sample->counts, &value))
        json_object_set_new(metrics, dictionary_key(&profile->texts, sample->rule->name), json_real(value));
    json_object_set_new(row, "counters", counters);
    json_object_set_new(row, "metrics", metrics);
}

static json_t *frames_json(const struct named_profile *profile, const struct named_sample *sample)
{
    json_t *frames = json_array();
    for (size_t depth = 0; depth < sample->depth; depth++) {
        struct function function = namer_describe(&profile->namer, sample->functions[depth]);
        json_array_append_new(frames, json_pack("{ss ss sI ss? so? sb}", "function", function.name, "module",
                                                function.module, "offset", (json_int_t)function.offset,
                                                "file", *function.file ? function.file : NULL, "line",
                                                function.line ? json_integer(function.line) : NULL, "inlined",
                                                function.inlined));
    }
    return frames;
}

void profile_write_json(struct buffer *out, const struct named_profile *profile)
{
    uint32_t *order = dictionary_sorted(&profile->rows, by_samples, (void *)&profile->rows);
    struct named_sample sample;
    for (uint32_t i = 0; i < dictionary_count(&profile->rows); i++) {
        named_profile_sample(profile, order[i], &sample);
        json_t *stack = json_array();
        for (size_t depth = 0; depth < sample.depth; depth++)
            json_array_append_new(stack,
                                  json_string(namer_describe(&profile->namer, sample.functions[depth]).name));
        json_t *row =
            json_pack("{ss ss sI ss ss so sI sI sI}", "comm", sample.comm, "cgroup", sample.cgroup, "cpu",
                      (json_int_t)sample.cpu, "context", context_names[sample.context], "event", sample.event,
                      "stack", stack, "kernel_frames", (json_int_t)sample.kernel_depth, "samples",
                      (json_int_t)sample.counts.samples, "weight", (json_int_t)sample.counts.weight);
        const char *module =
            sample.depth ? namer_describe(&profile->namer, sample.functions[sample.depth - 1]).module : "";
        json_object_set_new(row, "module", json_string(module));
        json_object_set_new(row, "process", json_string(sample.process));
        json_object_set_new(row, "pid", sample.pid ? json_integer(sample.pid) : json_null());
        if (sample.state)
            json_object_set_new(row, "state", json_string(state_names[sample.state]));
        if (sample.cpu == WIRE_CPU_UNKNOWN)
            json_object_set_new(row, "cpu", json_null());
        if (profile->namer.shows_lines)
            json_object_set_new(row, "frames", frames_json(profile, &sample));
        if (sample.rule)
            add_reads(row, profile, &sample);
        listing_write_json(out, row);
        json_decref(row);
    }
    free(order);
}

static const char *fold(struct buffer *line, const struct named_profile *profile,
                        const struct named_sample *sample)
{
    line->size = 0;
    buffer_escape(line, sample->comm, strlen(sample->comm), ";");
    for (size_t depth = 0; depth < sample->depth; depth++) {
        struct function function = namer_describe(&profile->namer, sample->functions[depth]);
        buffer_append(line, ";", 1);
        buffer_escape(line, function.label, strlen(function.label), ";");
        buffer_append(line, "_[k]", function.origin != ORIGIN_USER ? 4 : 0);
    }
    return buffer_text(line);
}

void profile_write_folded(struct buffer *out, const struct named_profile *profile)
{
    struct dictionary lines = {.value_size = sizeof(uint64_t)};
    struct buffer line = {0};
    struct named_sample sample;
    for (uint32_t row = 0; row < dictionary_count(&profile->rows); row++) {
        named_profile_sample(profile, row, &sample);
        uint32_t number = dictionary_add_text(&lines, fold(&line, profile, &sample));
        *(uint64_t *)dictionary_value(&lines, number) += named_profile_amount(profile, &sample.counts);
    }
    uint32_t *order = dictionary_sorted(&lines, by_text, &lines);
    for (uint32_t i = 0; i < dictionary_count(&lines); i++)
        buffer_print(out, "%s %" PRIu64 "\n", (const char *)dictionary_key(&lines, order[i]),
                     *(const uint64_t *)dictionary_value(&lines, order[i]));
    free(order);
    buffer_free(&line);
    dictionary_free(&lines);
}
