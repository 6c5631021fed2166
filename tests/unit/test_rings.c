/* The decoder and the merge, on records laid out by hand from perf_event_open(2). */
#include "agent/sources/samples/ring_merge.h"
#include "tests/unit/unit.h"

#define SIDEBAND_TYPE (PERF_SAMPLE_TID | PERF_SAMPLE_TIME)
#define SAMPLE_TYPE                                                                                          \
    (SIDEBAND_TYPE | PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_CGROUP)
#define HEAD(type, misc, words) ((uint64_t)(type) | (uint64_t)(misc) << 32 | (uint64_t)(words)*8 << 48)
#define PAIR(low, high) ((uint64_t)(low) | (uint64_t)(high) << 32)

enum {
    RINGS = 5,
    RING_BYTES = 2048
};

static const uint64_t sample_words[] = {
    HEAD(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, 12),
    0xffff0010,
    PAIR(7, 8),
    999,
    10000,
    5,
    PERF_CONTEXT_KERNEL,
    0xffff0010,
    0xffff0020,
    PERF_CONTEXT_USER,
    0x400100,
    42,
};

TEST(a_sample_gives_its_task_period_cgroup_and_both_chains)
{
    struct record record;
    record_decode(&record, &(struct record_layout){.sample_type = SAMPLE_TYPE}, (const uint8_t *)sample_words,
                  sizeof(sample_words));
    assert_int_equal(record.kind, RECORD_SAMPLE);
    assert_true(record.pid == 7 && record.tid == 8 && record.time_ns == 999);
    assert_true(record.sample.period == 10000 && record.sample.cgroup_id == 42);
    assert_true(record.sample.kernel.count == 2 && record.sample.user.count == 1);
    assert_int_equal(call_chain_at(record.sample.kernel, 1), 0xffff0020);
    assert_int_equal(call_chain_at(record.sample.user, 0), 0x400100);
}

TEST(a_sample_without_a_chain_keeps_its_instruction)
{
    const uint64_t words[] = {
        HEAD(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, 7), 0x1234, PAIR(7, 8), 1, 1, 0, 1};
    struct record record;
    record_decode(&record, &(struct record_layout){.sample_type = SAMPLE_TYPE}, (const uint8_t *)words,
                  sizeof(words));
    assert_true(record.sample.kernel.count == 0 && record.sample.user.count == 1);
    assert_int_equal(call_chain_at(record.sample.user, 0), 0x1234);
}

TEST(a_sample_that_is_cut_short_is_malformed)
{
    for (size_t size = 1; size < sizeof(sample_words); size++) {
        uint8_t *bytes = memcpy(test_malloc(size), sample_words, size);
        struct record record;
        record_decode(&record, &(struct record_layout){.sample_type = SAMPLE_TYPE}, bytes, size);
        assert_int_equal(record.kind, RECORD_MALFORMED);
        test_free(bytes);
    }
}

struct fixture {
    struct ring_merge merge;
    struct perf_event_mmap_page controls[RINGS];
    uint64_t data[RINGS][RING_BYTES / 8];
    uint64_t last_ns;
    size_t records;
    size_t gaps;
};

static struct fixture *fixture_new(void)
{
    struct arena arena = test_arena();
    struct fixture *fixture = ARENA_ARRAY(&arena, struct fixture, 1);
    ring_merge_init(&fixture->merge, &arena, RINGS, 0);
    for (unsigned i = 0; i < RINGS; i++)
        fixture->merge.readers[i] = (struct ring_reader){
            .ring = {.control = &fixture->controls[i],
                     .data = (uint8_t *)fixture->data[i],
                     .size = RING_BYTES},
            .layout = {.sample_type = SIDEBAND_TYPE},
            .sideband = true,
        };
    return fixture;
}

/* Writes a comm record, which has 5 words, as the kernel would. */
static bool write_comm(struct fixture *fixture, unsigned ring, uint16_t misc, uint32_t tid, uint64_t time_ns)
{
    const uint64_t words[] = {HEAD(PERF_RECORD_COMM, misc, 5), PAIR(tid, tid), 'a' | 'b' << 8, PAIR(tid, tid),
                              time_ns};
    struct perf_event_mmap_page *control = &fixture->controls[ring];
    if (control->data_head - control->data_tail + sizeof(words) >= RING_BYTES)
        return false;
    for (size_t i = 0; i < COUNT_OF(words); i++, control->data_head += 8)
        fixture->data[ring][control->data_head % RING_BYTES / 8] = words[i];
    return true;
}

static void check_record(void *context, const struct record *record)
{
    struct fixture *fixture = context;
    fixture->gaps += record->kind == RECORD_GAP;
    if (record->kind == RECORD_GAP)
        return;
    assert_int_equal(record->kind, RECORD_COMM);
    assert_string_equal(record->comm, "ab");
    assert_int_equal(record->time_ns, ++fixture->last_ns);
    fixture->records++;
}

TEST(a_32_bit_kernels_head_wraps_at_4g_and_the_position_goes_on)
{
    struct perf_event_mmap_page control = {.data_head = 24};
    struct ring ring = {.control = &control, .tail = (UINT64_C(3) << 32) - 8};
    assert_true(ring_head(&ring) == ring.tail + 32);
}

TEST(records_that_wrap_in_many_rings_come_out_in_time_order)
{
    struct fixture *fixture = fixture_new();
    uint64_t time_ns = 0;
    for (uint64_t seed = 5, round = 0; round < 500; round++) {
        for (uint32_t count = draw(&seed, 30); count; count--)
            assert_true(write_comm(fixture, draw(&seed, RINGS), 0, 1, ++time_ns));
        ring_merge_round(&fixture->merge, (int64_t)time_ns - draw(&seed, 5), check_record, fixture);
    }
    ring_merge_round(&fixture->merge, INT64_MAX, check_record, fixture);
    assert_int_equal(fixture->records, time_ns);
    assert_int_equal(fixture->gaps, 0);
}

TEST(a_record_from_the_future_waits_one_round_and_no_more)
{
    struct fixture *fixture = fixture_new();
    write_comm(fixture, 0, 0, 1, 1);
    ring_merge_round(&fixture->merge, 0, check_record, fixture);
    assert_int_equal(fixture->records, 0);
    ring_merge_round(&fixture->merge, 0, check_record, fixture);
    assert_int_equal(fixture->records, 1);
}

TEST(a_full_sideband_ring_ends_in_a_gap)
{
    struct fixture *fixture = fixture_new();
    for (uint64_t time_ns = 1; write_comm(fixture, 2, 0, 1, time_ns); time_ns++)
        continue;
    ring_merge_round(&fixture->merge, INT64_MAX, check_record, fixture);
    assert_int_equal(fixture->gaps, 1);
}

TEST(looking_ahead_finds_an_unread_exec_or_rename)
{
    struct fixture *fixture = fixture_new();
    write_comm(fixture, 1, PERF_RECORD_MISC_COMM_EXEC, 30, 1);
    write_comm(fixture, 4, 0, 40, 2);
    assert_int_equal(ring_merge_look_ahead(&fixture->merge, 30, 31), TASK_REPLACED);
    assert_int_equal(ring_merge_look_ahead(&fixture->merge, 40, 40), TASK_RENAMED);
    assert_int_equal(ring_merge_look_ahead(&fixture->merge, 40, 41), 0);
}

RUN_TESTS(CASE(a_sample_gives_its_task_period_cgroup_and_both_chains),
          CASE(a_sample_without_a_chain_keeps_its_instruction), CASE(a_sample_that_is_cut_short_is_malformed),
          CASE(a_32_bit_kernels_head_wraps_at_4g_and_the_position_goes_on),
          CASE(records_that_wrap_in_many_rings_come_out_in_time_order),
          CASE(a_record_from_the_future_waits_one_round_and_no_more),
          CASE(a_full_sideband_ring_ends_in_a_gap), CASE(looking_ahead_finds_an_unread_exec_or_rename))
