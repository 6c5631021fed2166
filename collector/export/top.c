/* A profile as a table of functions. Those of one name share a line, as they do in pprof. */
#include <inttypes.h>
#include <stdlib.h>

#include "collector/export/listing.h"
#include "collector/export/profile_formats.h"

struct line {
    const char *name;
    const char *module; /* NULL if it is in several */
    uint64_t self;
    uint64_t total;
    uint32_t counted_row; /* plus 1; a recursive function counts once in a stack */
};

/* Returns each function's line. */
static uint32_t *assign_lines(const struct named_profile *profile, struct dictionary *lines)
{
    uint32_t count = dictionary_count(&profile->namer.functions);
    uint32_t *numbers = must_allocate(count, sizeof(*numbers));
    for (uint32_t i = 0; i < count; i++)
        numbers[i] = dictionary_add_text(lines, namer_describe(&profile->namer, i).name);
    return numbers;
}

static void count_lines(const struct named_profile *profile, struct dictionary *lines)
{
    uint32_t *numbers = assign_lines(profile, lines);
    struct named_sample sample;
    for (uint32_t row = 0; row < dictionary_count(&profile->rows); row++) {
        named_profile_sample(profile, row, &sample);
        for (size_t i = 0; i < sample.depth; i++) {
            struct line *line = dictionary_value(lines, numbers[sample.functions[i]]);
            struct function function = namer_describe(&profile->namer, sample.functions[i]);
            line->module = !line->name || (line->module && strcmp(line->module, function.module) == 0)
                               ? function.module
                               : NULL;
            line->name = function.name;
            line->self += i + 1 == sample.depth ? sample.counts.samples : 0;
            line->total += line->counted_row == row + 1 ? 0 : sample.counts.samples;
            line->counted_row = row + 1;
        }
    }
    free(numbers);
}

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left;
    const struct line *b = right;
    if (a->self != b->self || a->total != b->total)
        return a->self != b->self ? ORDER(b->self, a->self) : ORDER(b->total, a->total);
    return a->name && b->name ? strcmp(a->name, b->name) : 0;
}

static void write_summary(struct buffer *out, const struct named_profile *profile, size_t unshown)
{
    if (profile->samples)
        buffer_print(out, "\n%" PRIu64 " samples.\n", profile->samples);
    if (unshown)
        buffer_print(out, "%zu more functions are not shown; --limit 0 shows all.\n", unshown);
    if (profile->samples_idle)
        buffer_print(out, "%" PRIu64 " idle samples are hidden; --idle shows them.\n", profile->samples_idle);
    if (profile->samples_dropped)
        buffer_print(out,
                     "%" PRId64
                     " samples of these devices were dropped in this range; `query health` says why.\n",
                     profile->samples_dropped);
}

void profile_write_top(struct buffer *out, const struct named_profile *profile, uint64_t limit)
{
    static const struct column columns[] = {
        {"SELF%", "self_percent"},
        {"SELF", "self"},
        {"TOTAL%", "total_percent"},
        {"TOTAL", "total"},
        {"MODULE", "module"},
        {"FUNCTION", "function"},
        {0},
    };
    struct dictionary by_name = {.value_size = sizeof(struct line)};
    count_lines(profile, &by_name);
    struct line *lines = BUFFER_ITEMS(&by_name.values, struct line);
    size_t count = dictionary_count(&by_name);
    if (count)
        qsort(lines, count, sizeof(*lines), compare_lines);
    while (count && !lines[count - 1].total) /* named, but only in stacks that the filters left out */
        count--;

    json_t *rows = json_array();
    double percent = 100.0 / (double)GREATER(profile->samples, 1);
    for (size_t i = 0; i < count && (!limit || i < limit); i++)
        json_array_append_new(
            rows, json_pack("{sf sI sf sI ss ss}", "self_percent", percent * (double)lines[i].self, "self",
                            (json_int_t)lines[i].self, "total_percent", percent * (double)lines[i].total,
                            "total", (json_int_t)lines[i].total, "module",
                            lines[i].module ? lines[i].module : "(several)", "function", lines[i].name));
    listing_write(out, rows, columns, "No sample matches.");
    write_summary(out, profile, count - json_array_size(rows));
    json_decref(rows);
    dictionary_free(&by_name);
}
