#include "collector/ingest/placement.h"

#include <stdlib.h>

#include "collector/store/store.h"
#include "common/text.h"

/* A box this close to the collector knows the time better than a request's delay can tell. */
#define AGREEMENT_NS (2 * NS_PER_S)
#define YEAR_2010_NS (1262304000 * NS_PER_S)
#define YEAR_2024_NS (1704067200 * NS_PER_S)
#define YEAR_2150_NS (5680281600 * NS_PER_S)

static int64_t clamp_wall(int64_t wall_ns)
{
    return LESSER(GREATER(wall_ns, 0), YEAR_2150_NS);
}

struct clock_reading clock_reading_parse(const char *header, int64_t arrival_ns)
{
    struct clock_reading reading = {.arrival_ns = arrival_ns};
    const char *numbers = header ? strchr(header, ' ') : NULL;
    if (!numbers || !text_from_hex(reading.boot_id, sizeof(reading.boot_id), header))
        return reading;
    char *end;
    reading.uptime_ns = strtoll(numbers, &end, 10);
    reading.wall_ns = clamp_wall(strtoll(end, &end, 10));
    reading.present = reading.uptime_ns > 0 && reading.uptime_ns < INT64_C(1) << 60;
    return reading;
}

static bool is_believable(int64_t wall_ns, const struct clock_reading *reading)
{
    return wall_ns >= YEAR_2024_NS && wall_ns <= reading->arrival_ns + STORE_FUTURE_NS;
}

/* A box with no battery often starts from the time at which it last shut down. That looks believable, so a
 * batch that has waited out a reboot is trusted only if its run had the time from a collector. */
static struct placement place_without_age(const WireClock *clock, const struct clock_reading *reading)
{
    int64_t learnt_ns = clamp_wall(clock->boot_epoch_ns) + (int64_t)clock->uptime_ns;
    int64_t wall_ns = clamp_wall(clock->wall_ns);
    if (clock->boot_epoch_ns > 0 && is_believable(learnt_ns, reading))
        return (struct placement){llabs(wall_ns - learnt_ns) < AGREEMENT_NS ? wall_ns : learnt_ns, false};
    return (struct placement){wall_ns,
                              reading->present || reading->spooled || !is_believable(wall_ns, reading)};
}

/* A capture may be of any age. One without a time of day is taken to have ended as it arrived. */
static struct placement place_replayed(const WireClock *clock, const struct clock_reading *reading)
{
    if (clock->wall_ns < YEAR_2010_NS || clock->wall_ns > reading->arrival_ns + STORE_FUTURE_NS)
        return (struct placement){GREATER(reading->arrival_ns - (int64_t)clock->remaining_ns, 0), true};
    return (struct placement){clock->wall_ns, false};
}

struct placement placement_of(const WireClock *clock, const struct clock_reading *reading)
{
    if (clock->replayed)
        return place_replayed(clock, reading);
    int64_t age_ns = reading->uptime_ns - (int64_t)clock->uptime_ns;
    if (!reading->present || age_ns < 0 ||
        memcmp(clock->boot_id.data, reading->boot_id, WIRE_BOOT_ID_BYTES) != 0)
        return place_without_age(clock, reading);
    int64_t now_ns =
        llabs(reading->wall_ns - reading->arrival_ns) < AGREEMENT_NS ? reading->wall_ns : reading->arrival_ns;
    return (struct placement){now_ns - age_ns, false};
}
