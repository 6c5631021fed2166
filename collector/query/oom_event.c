#include "collector/query/oom_event.h"

#include "collector/base/box_text.h"
#include "collector/base/timestamp.h"

static json_t *describe(const WireOomProcess *process)
{
    return json_pack("{so sI sI}", "process", box_text_json(process->name), "pid", (json_int_t)process->pid,
                     "rss_bytes", (json_int_t)LESSER(process->rss_bytes, INT64_MAX));
}

json_t *oom_event_fields(const WireEvent *event, int64_t time_ns)
{
    const WireOomEvent *kill = event->oom;
    json_t *fields =
        kill->victim ? describe(kill->victim) : json_pack("{sn sn sn}", "process", "pid", "rss_bytes");
    json_t *largest = json_array();
    for (size_t i = 0; i < kill->n_largest; i++)
        json_array_append_new(largest, describe(kill->largest[i]));
    json_object_update_new(fields, json_pack("{so? so? so sb}", "comm",
                                             kill->victim ? box_text_json(kill->comm) : NULL, "cgroup",
                                             kill->cgroup.len ? box_text_json(kill->cgroup) : NULL, "largest",
                                             largest, "missed", kill->missed));
    if (kill->missed)
        json_object_set_new(fields, "killed",
                            json_string(timestamp_format(time_ns - (int64_t)event->window_ns).text));
    return fields;
}
