/* An attachment that is heard of before its program's load, which a real kernel shows only by chance. */
#include "agent/sources/bpf/attachments.h"
#include "tests/unit/unit.h"

enum {
    PROGRAM = 7
};

struct trail {
    struct registry registry;
    struct attachments attachments;
    size_t count;
    struct audit_event events[2];
    size_t name_bytes[2];
};

static void take_event(void *context, const struct audit_event *event)
{
    struct trail *trail = context;
    assert_true(trail->count < COUNT_OF(trail->events));
    trail->name_bytes[trail->count] = event->subject->bpf->name.len;
    trail->events[trail->count++] = *event;
}

static void hear_of_attachment(struct trail *trail)
{
    static _Alignas(64) uint8_t block[64 * KIB];
    struct arena arena = {.block = memset(block, 0, sizeof(block)), .size = sizeof(block)};
    registry_init(&trail->registry, &arena, 32);
    attachments_init(&trail->attachments, &arena, 4, &trail->registry,
                     (struct event_sink){take_event, trail});
    trail->attachments.time_ns = 100;
    trail->attachments.window_ns = 10;
    attachments_note(&trail->attachments, &(struct attachment){"xdp", .ifindex = 2, .program = PROGRAM});
    trail->attachments.time_ns = 200;
    trail->attachments.window_ns = 0;
}

TEST(its_event_has_the_programs_name_and_its_own_time_and_comes_once)
{
    struct trail trail = {0};
    hear_of_attachment(&trail);
    registry_add(&trail.registry, PROGRAM, (const uint8_t *)"12345678", "classify");
    attachments_report_owed(&trail.attachments);
    attachments_report_owed(&trail.attachments);
    assert_int_equal(trail.count, 1);
    assert_int_equal(trail.name_bytes[0], strlen("classify"));
    assert_int_equal(trail.events[0].time_ns, 100);
    assert_int_equal(trail.events[0].window_ns, 10);
}

TEST(one_that_ends_meanwhile_has_both_events_in_order)
{
    struct trail trail = {0};
    hear_of_attachment(&trail);
    attachments_end(&trail.attachments, 2, 0);
    attachments_report_owed(&trail.attachments);
    assert_int_equal(trail.count, 2);
    assert_int_equal(trail.events[0].kind, WIRE_EVENT(BPF_ATTACH));
    assert_int_equal(trail.events[1].kind, WIRE_EVENT(BPF_DETACH));
    assert_int_equal(trail.events[1].time_ns, 200);
}

RUN_TESTS(CASE(its_event_has_the_programs_name_and_its_own_time_and_comes_once),
          CASE(one_that_ends_meanwhile_has_both_events_in_order))
