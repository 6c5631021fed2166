#include "agent/sources/network/drop_tally.h"

#include "common/clock.h"

struct drop_count {
    struct lru_entry entry;
    uint64_t total;
};

enum {
    LINES_LEFT_FREE = 32 /* for the sources that come later */
};

void drop_tally_init(struct drop_tally *tally, struct arena *arena, uint32_t capacity)
{
    *tally = (struct drop_tally){0};
    lru_init(&tally->counts, arena, capacity, sizeof(struct drop_count));
}

/* Some counts have 32 bits, and others start again with a new qdisc. */
uint64_t drop_tally_rise(struct drop_tally *tally, uint64_t key, uint64_t total)
{
    struct drop_count *count = lru_use(&tally->counts, key);
    if (!count && !total)
        return 0;
    if (!count && lru_full(&tally->counts)) /* what it had reached is not known */
        return 0;
    count = count ? count : lru_add(&tally->counts, key);
    uint64_t rise = counter_increase(count->total, total);
    count->total = total;
    return rise;
}

void drop_tally_forget(struct drop_tally *tally, uint64_t key)
{
    struct drop_count *count = lru_find(&tally->counts, key);
    if (count)
        lru_remove(&tally->counts, count);
}

static bool add_line(struct drop_tally *tally, uint64_t count, const char *reason, const char *interface,
                     const char *place)
{
    struct figure_line line = {0};
    figure_put(&line, FIGURE_DROPPED, (int64_t)count);
    return figure_sheet_add(tally->sheet, &line, &(uint32_t){tally->since_ms}, "%s %s%s%s", reason,
                            *interface ? interface : FIGURE_NO_INTERFACE, *place ? " " : "", place);
}

void drop_tally_tell(struct drop_tally *tally, uint64_t count, const char *reason, const char *interface,
                     const char *place)
{
    if (!count || !tally->sheet)
        return;
    tally->dropped += strcmp(interface, FIGURE_FOREIGN_INTERFACE) == 0 ? 0 : count;
    if (!figure_sheet_has_room(tally->sheet, LINES_LEFT_FREE) ||
        !add_line(tally, count, reason, interface, place))
        tally->unplaced += count;
}

void drop_tally_finish(struct drop_tally *tally)
{
    if (tally->unplaced && add_line(tally, tally->unplaced, FIGURE_OTHERS, "", ""))
        tally->unplaced = 0;
    if (tally->sheet)
        figure_put(&tally->sheet->box, FIGURE_DROPS, (int64_t)tally->dropped);
    tally->dropped = 0;
    tally->since_ms = tally->sheet ? tally->sheet->now_ms : figure_sheet_ms(monotonic_ns());
}
