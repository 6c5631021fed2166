/* The promises of docs/operation.md, held against what truly became of each batch. */
#include <inttypes.h>
#include <stdio.h>

#include "agent/courier/queue.h"
#include "tests/sim/sim.h"

/* How far below the cap the spool may be and still lack room: a batch, and the blocks that it keeps spare. */
#define CAP_SLACK_BYTES (16 * KIB)

static bool last_post_was_backlog;

static bool is_owed(const struct fate *fate)
{
    return fate->spooled && !fate->stored && !fate->refused && !fate->damaged && !fate->evicted;
}

/* A write or a cut that fails or is interrupted can leave a batch on disk that the courier does not know of.
 */
static bool may_leave_copies(void)
{
    return world.hazards[DISK_ERRORS] || world.hazards[DISK_FULL] || world.had_death;
}

/* The courier's claims, as it makes them. */

DEFINE_FAKE(void, ledger_spool, struct ledger *ledger, const struct batch_header *header)
{
    fate_of(header)->spooled = ++world.spooled_count;
    tallies.spooled++;
    REAL(ledger_spool)(ledger, header);
}

DEFINE_FAKE(void, ledger_deliver, struct ledger *ledger, const struct batch_header *header)
{
    REQUIRE(fate_of(header)->stored, "a batch counts as delivered, and is not stored");
    REAL(ledger_deliver)(ledger, header);
}

void verdict_on_write(const uint8_t *bytes, size_t size, uint64_t used_bytes)
{
    struct batch_header header;
    struct error ignored;
    if (batch_check(&header, bytes, size, &ignored) == 0)
        fate_of(&header)->writes++;
    /* A batch that is arriving, and one that has been read from the spool, need room too. */
    bool overflowing =
        world.ledger.bytes_queued + 2 * (size_t)BATCH_BYTES_MAX + QUEUE_CLOSING_RESERVE > world.queue_bytes;
    REQUIRE(used_bytes <= world.cap_bytes, "the spool takes %" PRIu64 " bytes, past its cap", used_bytes);
    REQUIRE(network_in_trouble() || sampler_has_parked() || overflowing,
            "the disk is written while the uplink is healthy");
}

void verdict_on_removal(const char *name, const uint8_t *bytes, size_t size, uint64_t used_bytes,
                        const char *oldest_samples)
{
    for (size_t at = 0; at < size; at++) {
        struct batch_header header;
        struct error ignored;
        if (bytes[at] != BATCH_MAGIC[0] || batch_check(&header, bytes + at, size - at, &ignored) < 0)
            continue;
        struct fate *fate = fate_of(&header);
        bool of_samples = strstr(name, "-samples");
        /* What stands for a run is not cut, but removed whole, when it has to go. */
        world.run_excused[fate->run] |=
            !of_samples && at == 0 && (size == batch_bytes(&header) || may_leave_copies());
        if (!is_owed(fate))
            continue;
        REQUIRE(used_bytes + CAP_SLACK_BYTES > world.cap_bytes, "%s is dropped short of the cap", name);
        REQUIRE(!oldest_samples || strstr(name, "-run") || strcmp(name, oldest_samples) == 0,
                "%s is dropped before %s", name, oldest_samples);
        fate->evicted = true;
        tallies.evicted++;
    }
}

void verdict_on_post(const struct fate *fate)
{
    bool backlog = fate->spooled;
    REQUIRE(!backlog || !last_post_was_backlog || !world.ledger.bytes_queued || network_in_trouble(),
            "the backlog keeps fresh batches waiting");
    last_post_was_backlog = backlog;
    if (!is_owed(fate) || fate->writes > 1) /* a write that failed may have left it further ahead */
        return;
    for (const struct fate *other = world.fates; other < world.fates + world.fate_count; other++)
        REQUIRE(!is_owed(other) || other->spooled >= fate->spooled ||
                    other->header.class != fate->header.class,
                "the spool is sent out of order");
}

/* At the end of a run whose courier lived to see it. */
void verdict_on_ledger(void)
{
    for (int class = 0; class < BATCH_CLASSES; class ++) {
        const struct class_ledger *books = &world.ledger.classes[class];
        uint64_t placed = books->items_delivered + books->items_spooled;
        uint64_t stored = 0;
        for (int reason = 0; reason < DROP_REASONS; reason++)
            placed += books->items_dropped[reason];
        for (const struct fate *fate = world.fates; fate < world.fates + world.fate_count; fate++)
            if (fate->run == world.runs - 1 && fate->header.class == class && fate->stored)
                stored += fate->header.items;
        bool settled = books->batches_settled == books->batches_received;
        REQUIRE(settled ? placed == books->items_received : placed <= books->items_received,
                "the ledger does not balance");
        REQUIRE(books->items_delivered <= stored || may_leave_copies(),
                "the ledger claims more than is stored");
    }
}

static json_t *health_of(unsigned run)
{
    struct request request;
    struct buffer out = {0};
    struct error error;
    request_init(&request);
    request.format = FORMAT_JSON;
    request.selection.labels = json_pack("{ss#}", "run", &(char){(char)('0' + run)}, 1);
    world.at_collector = true;
    REQUIRE(query_run(&world.querier, query_find("health", &request, &error), &request, &out, &error) == 0,
            "%s", error.text);
    json_t *row = out.size ? json_loads(buffer_text(&out), 0, NULL) : NULL;
    if (world.verbose)
        printf("run %u: %s", run, out.size ? buffer_text(&out) : "unknown to the collector\n");
    buffer_free(&out);
    request_free(&request);
    return row;
}

static void expect(const json_t *row, const char *key, uint64_t value)
{
    int64_t shown = json_integer_value(json_object_get(row, key));
    REQUIRE(shown == (int64_t)value, "health shows %s %" PRId64 ", and the truth is %" PRIu64, key, shown,
            value);
}

/* A run's known part ends with its last measurement batch that is stored, or a later batch of the same class.
 */
static void check_run(unsigned run, const json_t *row)
{
    const struct fate *last[BATCH_CLASSES] = {0};
    const struct fate *end = world.fates + world.fate_count;
    for (const struct fate *fate = world.fates; fate < end; fate++)
        if (fate->run == run && fate->stored)
            last[fate->header.class] = fate;
    const struct fate *totals = last[BATCH_MEASUREMENTS];
    uint64_t items[BATCH_CLASSES][2] = {0};
    uint64_t batches[2] = {0};
    for (const struct fate *fate = world.fates; fate < end; fate++) {
        bool in_totals = fate->run == run && totals && fate <= totals;
        const struct fate *of_class = last[fate->header.class];
        bool is_known = in_totals || (fate->run == run && of_class && fate <= of_class);
        items[fate->header.class][fate->stored] += is_known ? fate->header.items : 0;
        batches[fate->stored] += is_known;
    }
    bool closed = totals && totals->header.flags & BATCH_CLOSING;
    tallies.unclean_runs += !closed;
    expect(row, "runs_unclean", !closed);
    expect(row, "batches", batches[true]);
    expect(row, "batches_missing", batches[false]);
    expect(row, "samples_stored", items[BATCH_MEASUREMENTS][true]);
    expect(row, "samples_dropped", items[BATCH_MEASUREMENTS][false]);
    expect(row, "samples_seen", items[BATCH_MEASUREMENTS][true] + items[BATCH_MEASUREMENTS][false]);
    expect(row, "events_stored", items[BATCH_EVENTS][true]);
    expect(row, "events_dropped", items[BATCH_EVENTS][false]);
}

/* The collector may know nothing of a run only if none of its measurements were safe on disk. */
static void check_unknown_run(unsigned run)
{
    bool spooled = false;
    bool excused = world.run_excused[run];
    for (const struct fate *fate = world.fates; fate < world.fates + world.fate_count; fate++) {
        if (fate->run != run || batch_is_table(&fate->header))
            continue;
        REQUIRE(!fate->stored, "health does not show run %u", run);
        spooled |= fate->spooled && fate->header.class == BATCH_MEASUREMENTS;
        excused |= fate->damaged || fate->refused;
    }
    REQUIRE(!spooled || excused, "run %u was spooled, and has vanished without a trace", run);
}

void verdict_at_end(void)
{
    bool faultless = !world.max_rate;
    for (int hazard = 0; hazard < HAZARDS; hazard++)
        faultless &= !world.hazards[hazard] || hazard == CLOCK_STEPS || hazard == DAMAGE;
    for (const struct fate *fate = world.fates; fate < world.fates + world.fate_count; fate++)
        REQUIRE(!is_owed(fate), "batch %" PRIu64 " of class %u in run %u was spooled, and is lost",
                fate->header.sequence, fate->header.class, fate->run);
    REQUIRE(world.damage_counted || !world.damage_shows || world.had_death, "damage is not counted");
    for (unsigned run = 0; run < world.runs; run++) {
        json_t *row = health_of(run);
        if (row)
            check_run(run, row);
        else
            check_unknown_run(run);
        if (faultless)
            expect(row, "runs_unclean", 0);
        json_decref(row);
    }
    last_post_was_backlog = false;
}
