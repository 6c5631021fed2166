#include "collector/export/feedback.h"

#include <errno.h>
#include <inttypes.h>

struct feedback {
    const struct branch_sums *sums;
    const struct binary_layout *layout;
    uint64_t base; /* what addresses count from */
    struct buffer lines;
    size_t count;
};

/* False for a place in another module, or outside the binary's segments. */
static bool address_of(const struct feedback *feedback, struct code_place place, uint64_t *address)
{
    *address = 0;
    if (!branch_sums_module(feedback->sums, place)->chosen ||
        !binary_layout_address(feedback->layout, place.offset, address))
        return false;
    *address -= feedback->base;
    return true;
}

static void end_list(struct buffer *out, struct feedback *feedback)
{
    buffer_print(out, "%zu\n%s", feedback->count, buffer_text(&feedback->lines));
    feedback->lines.size = feedback->count = 0;
}

static void write_autofdo_items(struct buffer *out, struct feedback *feedback, bool runs)
{
    const struct dictionary *items = &feedback->sums->items;
    for (uint32_t i = 0; i < dictionary_count(items); i++) {
        const struct branch_ends *ends = dictionary_key(items, i);
        uint64_t from;
        uint64_t to;
        if (ends->is_run != runs || !address_of(feedback, ends->from, &from) ||
            !address_of(feedback, ends->to, &to))
            continue;
        buffer_print(&feedback->lines, "%" PRIx64 "%s%" PRIx64 ":%" PRIu64 "\n", from, runs ? "-" : "->", to,
                     ((const struct branch_sum *)dictionary_value(items, i))->count);
        feedback->count++;
    }
    end_list(out, feedback);
}

/* Runs, sampled addresses and edges, each after their number. Addresses count from the first segment's. */
static void write_autofdo(struct buffer *out, struct feedback *feedback)
{
    const struct dictionary *leaves = &feedback->sums->leaves;
    feedback->base = feedback->layout->at[0].address;
    write_autofdo_items(out, feedback, true);
    for (uint32_t i = 0; i < dictionary_count(leaves); i++) {
        uint64_t address;
        if (!address_of(feedback, *(const struct code_place *)dictionary_key(leaves, i), &address))
            continue;
        buffer_print(&feedback->lines, "%" PRIx64 ":%" PRIu64 "\n", address,
                     *(const uint64_t *)dictionary_value(leaves, i));
        feedback->count++;
    }
    end_list(out, feedback);
    write_autofdo_items(out, feedback, false);
}

/* An end in another module is 0. BOLT counts how often a function is entered by such edges too. */
static void write_bolt(struct buffer *out, const struct feedback *feedback)
{
    const struct dictionary *items = &feedback->sums->items;
    for (uint32_t i = 0; i < dictionary_count(items); i++) {
        const struct branch_ends *ends = dictionary_key(items, i);
        const struct branch_sum *sum = dictionary_value(items, i);
        uint64_t from;
        uint64_t to;
        int inside = address_of(feedback, ends->from, &from) + address_of(feedback, ends->to, &to);
        if (ends->is_run && inside == 2)
            buffer_print(out, "F %" PRIx64 " %" PRIx64 " %" PRIu64 "\n", from, to, sum->count);
        else if (!ends->is_run && inside)
            buffer_print(out, "B %" PRIx64 " %" PRIx64 " %" PRIu64 " %" PRIu64 "\n", from, to, sum->count,
                         sum->mispredicted);
    }
}

static int check_one_build(const struct branch_sums *sums, const char *wanted, struct error *error)
{
    const struct branch_module *first = NULL;
    for (uint32_t i = 0; i < dictionary_count(&sums->modules); i++) {
        const struct branch_module *module = dictionary_value(&sums->modules, i);
        if (module->chosen && first && module->build_id != first->build_id)
            return error_set(error, EINVAL,
                             "several builds are called %s, such as '%s' and '%s'; give --module a build id, "
                             "or choose one by --label",
                             wanted, (const char *)dictionary_key(&sums->texts, first->build_id),
                             (const char *)dictionary_key(&sums->texts, module->build_id));
        first = module->chosen ? module : first;
    }
    if (!dictionary_count(&sums->items) && !dictionary_count(&sums->leaves))
        return error_set(
            error, EINVAL,
            "no branch of the module %s matches; `query branches` shows the modules that have some. If "
            "they came without a build id, add --module NAME",
            wanted);
    return 0;
}

int feedback_write(struct buffer *out, const struct branch_sums *sums, const struct feedback_target *target,
                   struct error *error)
{
    struct feedback feedback = {.sums = sums, .layout = target->layout};
    int result = check_one_build(sums, target->module, error);
    if (result == 0 && !target->for_bolt)
        write_autofdo(out, &feedback);
    else if (result == 0)
        write_bolt(out, &feedback);
    buffer_free(&feedback.lines);
    return result;
}
