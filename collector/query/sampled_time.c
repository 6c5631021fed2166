#include "collector/query/sampled_time.h"

static bool add_span(void *context, const struct store_span *span)
{
    struct sampled_time *time = context;
    uint32_t device = dictionary_add_text(&time->devices, span->device) + 1;
    struct event_time *sum = dictionary_entry_text(&time->events, span->event);
    sum->device_ns += LESSER(span->end_ns - span->start_ns, INT64_MAX - sum->device_ns);
    sum->devices += sum->last_device != device;
    sum->last_device = device;
    return true;
}

void sampled_time_read(struct sampled_time *time, struct store *store,
                       const struct store_selection *selection)
{
    *time = (struct sampled_time){.events.value_size = sizeof(struct event_time)};
    store_spans(store, selection, add_span, time);
}

void sampled_time_free(struct sampled_time *time)
{
    dictionary_free(&time->events);
    dictionary_free(&time->devices);
}

struct event_time sampled_time_of(const struct sampled_time *time, const char *event)
{
    const struct event_time *found = dictionary_find(&time->events, event, strlen(event) + 1);
    return found ? *found : (struct event_time){0};
}

/* Events of one capture are sampled equally long, and then the one that stands for time comes first. */
static int compare_events(const struct sampled_time *time, const struct sampled_time *other, const char *a,
                          const char *b)
{
    const int orders[] = {
        other ? ORDER(sampled_time_of(other, a).devices > 0, sampled_time_of(other, b).devices > 0) : 0,
        ORDER(sampled_time_of(time, a).device_ns, sampled_time_of(time, b).device_ns),
        ORDER(event_is_clock(a) || strstr(a, "cycles"), event_is_clock(b) || strstr(b, "cycles")),
    };
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return strcmp(b, a);
}

const char *sampled_time_main_event(const struct sampled_time *time, const struct sampled_time *other)
{
    if (other && !dictionary_count(&time->events))
        time = other;
    const char *best = "";
    for (uint32_t i = 0; i < dictionary_count(&time->events); i++)
        if (!i || compare_events(time, other, dictionary_key(&time->events, i), best) > 0)
            best = dictionary_key(&time->events, i);
    return best;
}

static bool add_run(void *context, const struct store_run *run)
{
    struct extent *extent = context;
    extent->from_ns = extent->runs ? LESSER(extent->from_ns, run->first_ns) : run->first_ns;
    extent->to_ns = GREATER(extent->to_ns, run->last_ns);
    extent->longest_span_ns = GREATER(extent->longest_span_ns, run->longest_span_ns);
    extent->runs++;
    return true;
}

struct extent extent_of(struct store *store, const struct store_selection *selection)
{
    struct extent extent = {0};
    store_runs(store, selection, add_run, &extent);
    if (extent.runs) {
        extent.from_ns = GREATER(extent.from_ns, selection->from_ns);
        extent.to_ns = LESSER(extent.to_ns, selection->to_ns);
    }
    return extent;
}
