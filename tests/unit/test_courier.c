#include <errno.h>

#include "agent/courier/http_answer.h"
#include "agent/courier/queue.h"
#include "tests/unit/unit.h"

static struct error error;

static struct batch_header header_of(enum batch_class class, uint64_t sequence, uint32_t body_bytes)
{
    return (struct batch_header){.class = class,
                                 .sequence = sequence,
                                 .body_bytes = body_bytes,
                                 .items = 10,
                                 .items_total = 10,
                                 .device = "box"};
}

TEST(every_cut_and_every_flipped_bit_of_a_batch_is_noticed)
{
    uint8_t batch[100] = {0};
    struct batch_header header = header_of(BATCH_EVENTS, 7, sizeof(batch) - BATCH_FIXED_BYTES - 3);
    batch_seal(&header, batch);
    assert_int_equal(batch_check(&header, batch, sizeof(batch), &error), 0);
    assert_int_equal(header.sequence, 7);
    assert_string_equal(header.device, "box");
    for (size_t size = 0; size < sizeof(batch); size++)
        assert_int_equal(batch_check(&header, batch, size, &error), -ENODATA);
    for (size_t bit = 0; bit < 8 * sizeof(batch); bit++) {
        batch[bit / 8] ^= 1 << bit % 8;
        assert_true(batch_check(&header, batch, sizeof(batch), &error) < 0);
        batch[bit / 8] ^= 1 << bit % 8;
    }
}

static bool push(struct queue *queue, struct ledger *ledger, struct batch_header header)
{
    ledger->classes[header.class].items_received += header.items;
    ledger->classes[header.class].batches_received++;
    uint8_t *place = queue_push(queue, &header, ledger);
    if (place)
        batch_seal(&header, place);
    return place;
}

TEST(a_full_queue_drops_old_samples_first_and_never_the_batch_in_flight)
{
    struct arena arena = test_arena();
    struct queue queue;
    struct ledger ledger = {0};
    queue_init(&queue, &arena, QUEUE_CLOSING_RESERVE + 4500);
    push(&queue, &ledger, header_of(BATCH_MEASUREMENTS, 0, 1000));
    queue.oldest_in_flight = true;
    push(&queue, &ledger, header_of(BATCH_EVENTS, 100, 1000));
    for (uint64_t sequence = 1; sequence <= 4; sequence++)
        assert_true(push(&queue, &ledger, header_of(BATCH_MEASUREMENTS, sequence, 1000)));
    assert_false(push(&queue, &ledger, header_of(BATCH_SYMBOLS, 200, 1000)));
    struct batch_header header = header_of(BATCH_MEASUREMENTS, 5, 1000);
    header.flags = BATCH_CLOSING;
    assert_true(push(&queue, &ledger, header));

    static const uint64_t kept[] = {0, 100, 3, 4, 5};
    for (size_t i = 0; i < COUNT_OF(kept); i++, queue_remove(&queue, queue_oldest(&queue, &header))) {
        assert_non_null(queue_oldest(&queue, &header));
        assert_int_equal(header.sequence, kept[i]);
    }
    assert_null(queue_oldest(&queue, &header));
    assert_int_equal(ledger.classes[BATCH_MEASUREMENTS].items_dropped[DROP_QUEUE_FULL], 20);
}

TEST(whatever_enters_the_queue_leaves_whole_or_is_counted)
{
    struct arena arena = test_arena();
    struct queue queue;
    struct ledger ledger = {0};
    struct batch_header header;
    queue_init(&queue, &arena, 20000);
    uint64_t held[BATCH_CLASSES] = {0};
    for (uint64_t seed = 3, step = 0; step < 6000; step++) {
        bool draining = step >= 5000;
        if (!draining && draw(&seed, 3)) {
            queue.oldest_in_flight = draw(&seed, 2);
            push(&queue, &ledger, header_of(draw(&seed, BATCH_CLASSES), step, draw(&seed, 5000)));
            continue;
        }
        const uint8_t *batch = queue_oldest(&queue, &header);
        if (!batch)
            continue;
        assert_int_equal(batch_check(&header, batch, queue_bytes(&queue), &error), 0);
        queue_remove(&queue, batch);
        if (draining)
            held[header.class] += header.items;
        else
            ledger_deliver(&ledger, &header);
    }
    ledger_write_off(&ledger);
    for (int class = 0; class < BATCH_CLASSES; class ++) {
        assert_int_equal(ledger.classes[class].items_dropped[DROP_COURIER_RESTART], held[class]);
        assert_true(ledger.classes[class].items_dropped[DROP_QUEUE_FULL] > 0);
    }
}

TEST(an_answer_is_complete_only_with_its_last_byte)
{
    static const struct {
        const char *text;
        int status;
        bool keep_alive;
        uint32_t retry_after_s;
        const char *body;
    } cases[] = {
        {"HTTP/1.1 200 OK\r\ncontent-length:  5\r\n\r\nhello", 200, true, 0, "hello"},
        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 \r\n\r\n", 204, true, 0, ""},
        {"HTTP/1.0 429 Slow\nRetry-After: 7\nContent-Length: 0\n\n", 429, false, 7, ""},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: "
         "Close\r\n\r\n2;x\r\nhe\r\n3\r\nllo\r\n0\r\nA: b\r\n\r\n",
         200, false, 0, "hello"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint8_t bytes[256];
        struct http_answer answer;
        size_t size = strlen(cases[i].text);
        memcpy(bytes, cases[i].text, size + 1);
        for (size_t cut = 0; cut < size; cut++)
            assert_int_equal(http_answer_parse(&answer, bytes, cut, false), HTTP_INCOMPLETE);
        assert_int_equal(http_answer_parse(&answer, bytes, size, false), HTTP_COMPLETE);
        assert_int_equal(answer.status, cases[i].status);
        assert_int_equal(answer.keep_alive, cases[i].keep_alive);
        assert_int_equal(answer.retry_after_s, cases[i].retry_after_s);
        assert_int_equal(answer.body_size, strlen(cases[i].body));
        assert_memory_equal(answer.body, cases[i].body, answer.body_size);
    }
}

TEST(a_mangled_answer_never_gives_a_body_outside_its_bytes)
{
    static const char text[] =
        "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\nf\r\nhello\r\n0\r\n\r\n";
    for (uint64_t seed = 4, step = 0; step < 20000; step++) {
        uint8_t bytes[sizeof(text)];
        struct http_answer answer;
        memcpy(bytes, text, sizeof(text));
        for (int i = 0; i < 3; i++)
            bytes[draw(&seed, sizeof(text))] = text[draw(&seed, sizeof(text))];
        size_t size = draw(&seed, sizeof(text));
        if (http_answer_parse(&answer, bytes, size, draw(&seed, 2)) == HTTP_COMPLETE)
            assert_true(answer.body >= bytes && answer.body + answer.body_size <= bytes + size);
    }
}

RUN_TESTS(CASE(every_cut_and_every_flipped_bit_of_a_batch_is_noticed),
          CASE(a_full_queue_drops_old_samples_first_and_never_the_batch_in_flight),
          CASE(whatever_enters_the_queue_leaves_whole_or_is_counted),
          CASE(an_answer_is_complete_only_with_its_last_byte),
          CASE(a_mangled_answer_never_gives_a_body_outside_its_bytes))
