#include "collector/query/incident_event.h"

#include <curl/curl.h>

#include "collector/base/timestamp.h"

/* Batches count whole, and their dates differ by the link's delays. A range that keeps this far inside has no
 * neighbour. */
#define MARGIN_NS (400 * NS_PER_MS)

json_t *incident_event_fields(const WireIncidentEvent *incident, const char *device, int64_t *time_ns)
{
    static const char *const causes[] = {"cpu", "drops", "memory"};
    int64_t span_ns = (int64_t)incident->span_ns;
    int64_t margin_ns = LESSER(MARGIN_NS, span_ns / 3);
    int64_t to_ns = *time_ns + span_ns - margin_ns;
    double scale = incident->cause == WIRE_CAUSE(DROPS) ? 1 : 0.01;
    char *escaped = curl_easy_escape(NULL, device, 0);
    *time_ns += margin_ns;
    json_t *fields = json_pack(
        "{ss ss ss sI sf sf so* so}", "cause",
        (unsigned)incident->cause < COUNT_OF(causes) ? causes[incident->cause] : "unknown", "from",
        timestamp_format(*time_ns).text, "to", timestamp_format(to_ns).text, "span_ns", (json_int_t)span_ns,
        "level", scale * (double)incident->level, "usual_level", scale * (double)incident->usual_level, "cpu",
        incident->cause == WIRE_CAUSE(CPU) ? json_integer(incident->cpu) : NULL, "link",
        json_sprintf("/#/profile?device=%s&from=%s&to=%s", escaped ? escaped : "",
                     timestamp_format(*time_ns).text, timestamp_format(to_ns).text));
    curl_free(escaped);
    return fields;
}
