#include <fcntl.h>
#include <unistd.h>

#include "agent/courier/holding.h"
#include "agent/courier/pace.h"
#include "agent/session/courier_link.h"
#include "tests/unit/unit.h"

static struct ledger ledger;
static struct holding holding;
static char folder[64];
static int folder_fd;

static void restart(size_t queue_bytes, uint64_t cap_bytes)
{
    struct arena arena = test_arena();
    memset(&ledger, 0, sizeof(ledger));
    holding = (struct holding){.ledger = &ledger};
    queue_init(&holding.queue, &arena, queue_bytes);
    spool_start(&holding.spool, folder_fd, cap_bytes, &ledger);
}

static int make_folder(void **state)
{
    (void)state;
    strcpy(folder, "/tmp/perfmote-test-XXXXXX");
    folder_fd = mkdtemp(folder) ? open(folder, O_RDONLY | O_DIRECTORY) : -1;
    return folder_fd < 0;
}

static void remove_segment(void *context, const struct segment *segment)
{
    (void)context;
    segment_remove(folder_fd, segment);
}

static int remove_folder(void **state)
{
    (void)state;
    segment_list(folder_fd, remove_segment, NULL);
    close(folder_fd);
    return rmdir(folder);
}

static void admit(struct batch_header header)
{
    strcpy(header.device, "box");
    header.items = header.items_total = 1;
    uint8_t *place = holding_admit(&holding, &header);
    REQUIRE(place);
    memset(place, 0, batch_bytes(&header));
    batch_seal(&header, place);
}

static void spool(struct batch_header header)
{
    admit(header);
    assert_true(holding_spill(&holding));
}

/* Returns the sequence number of the batch whose turn it is, or -1. */
static int deliver(void)
{
    struct batch_header header;
    holding_take(&holding, false);
    bool found = holding_in_flight(&holding, &header);
    holding_end_flight(&holding, FLIGHT_DELIVERED);
    return found ? (int)header.sequence : -1;
}

TEST(fresh_batches_go_first_and_the_backlog_still_gets_every_fifth_turn)
{
    restart(64 * KIB, MIB);
    for (uint64_t sequence = 0; sequence < 3; sequence++)
        spool((struct batch_header){.sequence = sequence});
    for (uint64_t sequence = 10; sequence < 19; sequence++)
        admit((struct batch_header){.sequence = sequence});
    static const int turns[] = {10, 11, 12, 13, 0, 14, 15, 16, 17, 1, 18, 2, -1};
    for (size_t i = 0; i < COUNT_OF(turns); i++)
        assert_int_equal(deliver(), turns[i]);
    assert_int_equal(ledger.classes[BATCH_MEASUREMENTS].items_delivered, 12);
    assert_int_equal(ledger.spool.disk_bytes, 0);
}

TEST(the_cap_takes_samples_then_symbols_then_programs_and_events_last)
{
    static const enum batch_class ranks[] = {BATCH_MEASUREMENTS, BATCH_SYMBOLS, BATCH_PROGRAMS, BATCH_EVENTS};
    restart(64 * KIB, 256 * KIB);
    for (size_t i = COUNT_OF(ranks); i--;)
        for (int copy = 0; copy < 2; copy++)
            spool((struct batch_header){.class = ranks[i], .body_bytes = 12000});
    size_t taken = 0;
    for (int step = 0; step < 40 && taken < COUNT_OF(ranks); step++) {
        spool((struct batch_header){.class = BATCH_EVENTS, .body_bytes = 12000});
        while (taken < COUNT_OF(ranks) && ledger.classes[ranks[taken]].items_dropped[DROP_SPOOL_FULL])
            taken++;
        for (size_t i = taken; i < COUNT_OF(ranks); i++)
            assert_int_equal(ledger.classes[ranks[i]].items_dropped[DROP_SPOOL_FULL], 0);
    }
    assert_int_equal(taken, COUNT_OF(ranks));
    for (size_t i = 0; i + 1 < COUNT_OF(ranks); i++)
        assert_int_equal(ledger.classes[ranks[i]].items_spooled, 0);
}

TEST(symbols_take_a_quarter_of_the_cap_and_a_later_run_knows_which_tables_wait)
{
    const struct build_id kept = {4, "kept"};
    const struct build_id left = {4, "left"};
    struct batch_header header = {.class = BATCH_SYMBOLS, .flags = BATCH_TABLE_END, .body_bytes = 40000};
    restart(64 * KIB, 256 * KIB);
    header.table_key = batch_table_key(kept.bytes, kept.size, WIRE_SOURCE(SYMTAB));
    spool(header);
    header.table_key = batch_table_key(left.bytes, left.size, WIRE_SOURCE(SYMTAB));
    spool(header);
    assert_int_equal(ledger.classes[BATCH_SYMBOLS].items_dropped[DROP_SPOOL_FULL], 1);

    restart(64 * KIB, 256 * KIB);
    const struct courier_link link = {.ledger = &ledger};
    assert_true(courier_link_has_spooled(&link, &kept));
    assert_false(courier_link_has_spooled(&link, &left));
    assert_int_equal(deliver(), 0);
    assert_false(courier_link_has_spooled(&link, &kept));
}

TEST(a_batch_too_large_for_a_later_runs_queue_is_kept_and_blocks_nothing)
{
    restart(128 * KIB, MIB);
    spool((struct batch_header){.sequence = 1, .body_bytes = 90000});
    spool((struct batch_header){.sequence = 2});
    restart(64 * KIB, MIB);
    assert_int_equal(deliver(), -1);
    assert_int_equal(deliver(), 2);
    assert_int_equal(ledger.spool.waiting_bytes, 0);
    restart(128 * KIB, MIB);
    assert_int_equal(deliver(), 1);
}

TEST(a_full_queue_overflows_into_the_spool)
{
    restart(QUEUE_CLOSING_RESERVE + 2500, MIB);
    for (uint64_t sequence = 0; sequence < 5; sequence++)
        admit((struct batch_header){.sequence = sequence, .body_bytes = 1000});
    assert_int_equal(ledger.classes[BATCH_MEASUREMENTS].items_spooled, 3);
    assert_int_equal(ledger.classes[BATCH_MEASUREMENTS].batches_dropped, 0);
}

/* A thousand boxes fail within one millisecond. Returns how many come back in the busiest tenth of the span.
 */
static unsigned busiest_tenth(unsigned failures, uint32_t retry_after_s, int64_t from_ns, int64_t to_ns)
{
    unsigned tenths[10] = {0};
    unsigned most = 0;
    for (int64_t box = 0; box < 1000; box++) {
        struct pace pace = {0};
        int64_t now_ns = 100 * NS_PER_S + box * 1000;
        for (unsigned i = 0; i < failures; i++)
            pace_fail(&pace, now_ns, retry_after_s, false);
        int64_t wait_ns = pace_next_ns(&pace) - now_ns;
        assert_in_range(wait_ns, from_ns, to_ns);
        unsigned count = ++tenths[(wait_ns - from_ns) * 10 / (to_ns - from_ns + 1)];
        most = GREATER(most, count);
    }
    return most;
}

TEST(a_fleet_that_fails_at_once_comes_back_spread_out)
{
    assert_in_range(busiest_tenth(1, 0, 250 * NS_PER_MS, 500 * NS_PER_MS), 100, 150);
    assert_in_range(busiest_tenth(20, 0, 15 * NS_PER_S, 30 * NS_PER_S), 100, 150);
    assert_in_range(busiest_tenth(1, 60, 60 * NS_PER_S, 91 * NS_PER_S), 100, 150);
}

TEST(a_blip_is_no_outage_and_nor_is_a_collector_that_sheds_load)
{
    struct pace pace = {0};
    pace_fail(&pace, NS_PER_S, 0, false);
    assert_false(pace_is_down(&pace, pace_next_ns(&pace)));
    assert_true(pace_is_down(&pace, 2 * NS_PER_S));
    pace_succeed(&pace);
    pace_fail(&pace, 10 * NS_PER_S, 5, true);
    assert_false(pace_is_down(&pace, pace_next_ns(&pace)));
    assert_true(pace_is_down(&pace, 40 * NS_PER_S));
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

RUN_TESTS(IN_FOLDER(fresh_batches_go_first_and_the_backlog_still_gets_every_fifth_turn),
          IN_FOLDER(the_cap_takes_samples_then_symbols_then_programs_and_events_last),
          IN_FOLDER(symbols_take_a_quarter_of_the_cap_and_a_later_run_knows_which_tables_wait),
          IN_FOLDER(a_batch_too_large_for_a_later_runs_queue_is_kept_and_blocks_nothing),
          IN_FOLDER(a_full_queue_overflows_into_the_spool),
          CASE(a_fleet_that_fails_at_once_comes_back_spread_out),
          CASE(a_blip_is_no_outage_and_nor_is_a_collector_that_sheds_load))
