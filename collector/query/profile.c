/* `query profile`. */
#include "collector/export/profile_formats.h"
#include "collector/query/profile_reader.h"
#include "common/text.h"

/* Samples stand in for weights only where that changes no share. A table counts any event but time and
 * cycles. */
static bool goes_by_weight(const struct request *request, const struct named_profile *profile)
{
    const char *event = profile->event;
    bool is_time = event_is_clock(event) || text_after(event, "cycles") || text_after(event, "cpu-cycles");
    if (request->samples || request->weight)
        return request->weight;
    return strcmp(event, WIRE_WAIT) == 0 || event_is_gauge(event) || !named_profile_has_one_period(profile) ||
           (request->format != FORMAT_FOLDED && profile->total.samples && !is_time);
}

static void write_one_event(struct query *query, struct named_profile *profile, const struct series *times)
{
    const struct request *request = query->request;
    query_choose_event(query, profile, times, request->format != FORMAT_PPROF);
    profile->by_weight = goes_by_weight(request, profile);
    if (request->format == FORMAT_TOP) {
        profile->samples_dropped = query_samples_dropped(query, profile->event);
        profile_write_top(query->out, profile, request->limit);
    } else if (request->format == FORMAT_FOLDED) {
        profile_write_folded(query->out, profile);
    } else {
        profile_write_pprof(query->out, profile);
    }
}

void query_profile(struct query *query)
{
    if (query->request->format == FORMAT_FLAME || query->request->format >= FORMAT_HTML) {
        query_flame(query);
        return;
    }
    struct named_profile profile;
    struct series times = {0};
    named_profile_init(&profile, query->querier->store, &query->querier->symbols);
    profile.namer.shows_lines = query->request->lines;
    if (query->request->lines || query->request->format == FORMAT_PPROF)
        profile.namer.detail = DETAIL_PLACES;
    query_read_profile(query, &profile, &times);
    if (query->request->format == FORMAT_JSON)
        profile_write_json(query->out, &profile);
    else
        write_one_event(query, &profile, &times);
    query_note_covered(query, "The answer", profile.extent);
    named_profile_free(&profile);
    series_free(&times);
}
