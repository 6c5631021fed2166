#include "collector/query/misses.h"

#include "collector/base/timestamp.h"
#include "collector/model/load.h"

struct misses misses_begin(const struct request *request)
{
    return (struct misses){.nearest = {{.word = request->event},
                                       {.word = request->process},
                                       {.word = request->comm},
                                       {.word = request->cgroup},
                                       {.word = request->function}}};
}

static bool note_miss(struct query *query, const char *flag, struct shortlist *nearest)
{
    if (!nearest->word || !nearest->names[0][0])
        return false;
    query_note(query, "Nothing here has --%s %.100s. The nearest: %s.", flag, nearest->word,
               shortlist_text(nearest));
    return true;
}

static bool lacks_threads(const struct spell *spell)
{
    json_t *description = json_loads(spell->description, 0, NULL);
    const json_t *limitations = json_object_get(description, "limitations");
    bool lacks = false;
    for (size_t i = 0; i < json_array_size(limitations); i++)
        lacks |= strcmp(json_string_value(json_array_get(limitations, i)), "threads") == 0;
    json_decref(description);
    return lacks;
}

static void note_focus(const struct misses *misses, struct query *query)
{
    const char *event = query->request->event ? query->request->event : "";
    const struct roster *roster = query->roster;
    if (!event_is_gauge(event) && strcmp(event, WIRE_WAIT) != 0)
        return;
    if (!misses->has_match)
        query_note(query, "%s takes a process's name as `query processes` shows it.%s",
                   event_is_gauge(event) ? "--growth" : "--waits",
                   event_is_gauge(event) ? " One that has ended holds nothing; try a --to before its end."
                                         : "");
    for (const struct run *run = roster->runs; run < roster->runs + roster->run_count; run++) {
        if (run->latest && lacks_threads(run->latest)) {
            query_note(query, "Some threads were left out on %s, whose log has the remedy.", run->device);
            return;
        }
    }
}

void misses_note(struct misses *misses, struct query *query)
{
    static const char *const flags[MISSABLES] = {"event", "process", "comm", "cgroup", "function"};
    const struct request *request = query->request;
    note_focus(misses, query);
    if (misses->has_match)
        return;
    if (request->comm && strlen(request->comm) > 15)
        query_note(query, "The kernel cuts a thread's name to 15 bytes; --process takes a whole one.");
    for (size_t i = 0; i < MISSABLES; i++)
        if (note_miss(query, flags[i], &misses->nearest[i]))
            return;
    const char *other = request->program        ? "--program"
                        : request->pid          ? "--pid"
                        : request->state        ? "--state"
                        : request->cpu >= 0     ? "--cpu"
                        : request->context >= 0 ? "--context"
                                                : NULL;
    if (misses->has_rows && other)
        query_note(query, "There are samples, and none that passes %s with the other filters.", other);
}

static bool has_batches(const struct roster *roster)
{
    for (size_t i = 0; i < roster->run_count; i++)
        if (roster->runs[i].latest)
            return true;
    return false;
}

/* False if every label that is asked for is some run's. */
static bool note_labels(struct query *query, const struct roster *all, json_t *wanted)
{
    const char *key;
    json_t *value;
    struct buffer word = {0};
    bool noted = false;
    json_object_foreach (wanted, key, value) {
        word.size = 0;
        buffer_print(&word, "%s=%s", key, json_string_value(value));
        struct shortlist nearest = {.word = buffer_text(&word)};
        for (uint32_t i = 0; nearest.word && i < dictionary_count(&all->texts); i++) {
            json_t *description = json_loads(dictionary_key(&all->texts, i), 0, NULL);
            const char *own_key;
            json_t *own;
            json_object_foreach (json_object_get(description, "labels"), own_key, own) {
                char label[128] = "";
                text_append(label, sizeof(label), "%s=%s", own_key, json_string_value(own));
                if (nearest.word && strcmp(label, nearest.word) == 0)
                    nearest.word = NULL;
                else if (nearest.word)
                    shortlist_offer(&nearest, label);
            }
            json_decref(description);
        }
        noted |= note_miss(query, "label", &nearest);
    }
    buffer_free(&word);
    return noted;
}

void misses_note_selection(struct query *query, const struct roster *roster)
{
    const struct store_selection *asked = &roster->selection;
    if (has_batches(roster))
        return;
    struct roster all;
    struct store_selection wider = *asked;
    wider.from_ns = INT64_MIN;
    wider.to_ns = INT64_MAX;
    roster_read(&all, roster->store, &wider);
    if (has_batches(&all)) {
        query_note(query, "Nothing is in that range. What is selected lies between %s and %s.",
                   timestamp_format(all.extent.start_ns).text, timestamp_format(all.extent.end_ns).text);
    } else if (asked->device || asked->labels) {
        struct shortlist nearest = {.word = asked->device};
        roster_free(&all);
        roster_read(&all, roster->store, &(struct store_selection){.from_ns = INT64_MIN, .to_ns = INT64_MAX});
        for (size_t i = 0; nearest.word && i < all.run_count; i++) {
            shortlist_offer(&nearest, all.runs[i].device);
            if (strcmp(nearest.word, all.runs[i].device) == 0 || strcmp(nearest.word, all.runs[i].host) == 0)
                nearest.word = NULL;
        }
        if (!note_miss(query, "device", &nearest) && !note_labels(query, &all, asked->labels) &&
            all.run_count)
            query_note(query, "No box has all of that name and those labels; `query devices` lists them.");
    }
    roster_free(&all);
}
