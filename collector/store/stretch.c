/* The rules of roll-ups that both kinds of store follow. */
#include "collector/store/backend.h"

/* Time in which a run did not sample ends a roll-up, so that it still shows once the batches are gone. */
#define HOLE_NS (5 * NS_PER_S)

bool reach_admits(const struct reach *reach, const struct stretch *stretch, int64_t length_ns)
{
    bool is_cut = (stretch->opens_ns < reach->from_ns && reach->from_ns <= stretch->end_ns) ||
                  (stretch->start_ns < reach->to_ns && reach->to_ns <= stretch->end_ns);
    for (size_t i = 0; i < COUNT_OF(reach->cuts); i++)
        is_cut |= reach->cuts[i] && stretch->start_ns < reach->cuts[i] && reach->cuts[i] <= stretch->end_ns;
    return reach->grain_ns && reach->grain_ns % length_ns == 0 && !is_cut;
}

bool stretch_continues(const struct stretch *last, const struct stretch *next, int64_t length_ns)
{
    return next->first == last->sequence + 1 && last->time_uncertain == next->time_uncertain &&
           last->end_ns / length_ns == next->end_ns / length_ns &&
           last->dated_ns / STORE_DAY_NS == next->dated_ns / STORE_DAY_NS &&
           next->start_ns < last->end_ns + HOLE_NS && next->end_ns > last->start_ns - HOLE_NS;
}

void stretch_extend(struct stretch *sum, const struct stretch *next)
{
    sum->sequence = next->sequence;
    sum->checksum = next->checksum;
    sum->start_ns = LESSER(sum->start_ns, next->start_ns);
    sum->opens_ns = LESSER(sum->opens_ns, next->first < next->sequence ? next->opens_ns : next->end_ns);
    sum->end_ns = GREATER(sum->end_ns, next->end_ns);
    sum->dated_ns = GREATER(sum->dated_ns, next->dated_ns);
    sum->items += next->items;
    sum->items_total = next->items_total;
    sum->bytes += next->bytes;
}
