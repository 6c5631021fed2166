#include "collector/model/coverage.h"

#include "collector/base/box_text.h"
#include "collector/model/columns.h"
#include "collector/model/load.h"
#include "common/cursor.h"

enum {
    SLIVER_SAMPLES = 20 /* with fewer on a CPU, one more or less changes its load by over 5% */
};

/* The first and the last interval let shared time count once, wherever roll-ups and ranges cut. */
struct stream_time {
    struct covered covered;
    struct interval first;
    struct interval last;
};

/* An entry of the encoding is a stream's key, which is its kind, its name and a zero; one of these; and what
 * that announces, in little-endian. */
enum entry_form {
    ENTRY_INTERVAL, /* one, which is covered whole */
    ENTRY_TIME,     /* a struct stream_time */
};

void covered_add(struct covered *sum, struct covered more)
{
    sum->ns = capped_sum(sum->ns, more.ns);
    sum->lost_ns = capped_sum(sum->lost_ns, more.lost_ns);
}

void coverage_free(struct coverage *coverage)
{
    dictionary_free(&coverage->streams);
    buffer_free(&coverage->key);
}

static int64_t overlap_ns(int64_t a_end_ns, int64_t a_span_ns, int64_t b_end_ns, int64_t b_span_ns)
{
    __int128 start_ns = GREATER((__int128)a_end_ns - a_span_ns, (__int128)b_end_ns - b_span_ns);
    return (int64_t)GREATER(LESSER(a_end_ns, b_end_ns) - start_ns, 0);
}

/* Both clocks must say so: the time of day may have stepped back, and a capture may have none. */
static int64_t shared_ns(struct interval a, struct interval b)
{
    int64_t by_uptime_ns = overlap_ns(a.uptime_ns, a.span_ns, b.uptime_ns, b.span_ns);
    int64_t by_wall_ns = overlap_ns(a.wall_ns, a.span_ns, b.wall_ns, b.span_ns);
    int64_t both_ns = LESSER(by_uptime_ns, by_wall_ns);
    int64_t shorter_ns = LESSER(a.span_ns, b.span_ns);
    int64_t jitter_ns = LESSER(shorter_ns / 2, COVERAGE_JITTER_NS);
    return both_ns <= jitter_ns ? 0 : shorter_ns - both_ns < jitter_ns ? shorter_ns : both_ns;
}

static void add_time(struct coverage *coverage, struct stream stream, struct stream_time later)
{
    coverage->key.size = 0;
    buffer_append(&coverage->key, &(char){(char)stream.kind}, 1);
    buffer_append(&coverage->key, stream.name, strlen(stream.name) + 1);
    coverage->streams.value_size = sizeof(struct stream_time);
    struct stream_time *time =
        dictionary_entry(&coverage->streams, coverage->key.bytes, coverage->key.size, NULL);
    if (!later.covered.ns)
        return;
    if (!time->covered.ns)
        time->first = later.first;
    later.covered.ns = GREATER(later.covered.ns - shared_ns(time->last, later.first), 0);
    covered_add(&time->covered, later.covered);
    time->last = later.last;
}

static struct stream_time time_of(struct interval interval)
{
    return (struct stream_time){{interval.span_ns, 0}, interval, interval};
}

void coverage_add_interval(struct coverage *coverage, struct stream stream, struct interval interval)
{
    add_time(coverage, stream, time_of(interval));
}

/* A clock's sample stands for the whole period before it. The sliver of an interval that a stop leaves may be
 * shorter than that, and would show a CPU as more than busy. */
static int64_t sliver_ns(const WireProfile *profile, int64_t span_ns)
{
    struct column_row row = {0};
    if (!columns_next_row(profile, &row) || !row.counts.samples ||
        row.counts.weight / row.counts.samples < (uint64_t)span_ns / SLIVER_SAMPLES)
        return 0;
    struct dictionary cpus = {.value_size = sizeof(struct sample_counts)};
    uint64_t longest_ns = 0;
    do
        sample_counts_add(dictionary_entry(&cpus, &row.cpu, sizeof(row.cpu), NULL), &row.counts);
    while (columns_next_row(profile, &row));
    for (uint32_t i = 0; i < dictionary_count(&cpus); i++) {
        const struct sample_counts *cpu = dictionary_value(&cpus, i);
        if (cpu->samples <= SLIVER_SAMPLES)
            longest_ns = GREATER(longest_ns, cpu->weight);
    }
    dictionary_free(&cpus);
    return (int64_t)LESSER(longest_ns, INT64_MAX);
}

static struct stream_time sampled_time(const WireProfile *profile, const char *event,
                                       struct interval interval)
{
    struct stream_time time = time_of(interval);
    if (profile->uncovered_ns) /* a part that states its share has no time in common with the others */
        time = (struct stream_time){.covered.ns =
                                        interval.span_ns -
                                        (int64_t)LESSER(profile->uncovered_ns, (uint64_t)interval.span_ns)};
    else if (event_is_clock(event))
        time.covered.ns = GREATER(sliver_ns(profile, interval.span_ns), interval.span_ns);
    time.covered.lost_ns = (int64_t)LESSER(profile->lost_ns, INT64_MAX);
    return time;
}

void coverage_add_batch(struct coverage *coverage, const WireBatch *body)
{
    const WireProfile *profile = body->profile;
    const WireClock *clock = body->clock;
    const struct interval interval = {(int64_t)clock->span_ns, (int64_t)clock->uptime_ns, clock->wall_ns};
    if (body->n_readings)
        coverage_add_interval(coverage, (struct stream){STREAM_COUNTERS, ""}, interval);
    /* Branches travel apart from the samples of the same time. */
    if (!profile || (profile->n_branch_count && !profile->n_row_samples))
        return;
    struct buffer text = {0};
    const WireBytes *first = body->health->n_streams ? &body->health->streams[0]->event : &profile->event;
    bool is_main = first->len == profile->event.len &&
                   (!first->len || memcmp(first->data, profile->event.data, first->len) == 0);
    const struct stream stream = {is_main ? STREAM_SAMPLES : STREAM_EXTRA_SAMPLES,
                                  box_text(&text, profile->event)};
    if (clock->replayed) {
        coverage_add_interval(coverage, stream, (struct interval){0});
        coverage_add_interval(coverage, (struct stream){STREAM_EVERY, ""}, interval);
    } else {
        add_time(coverage, stream, sampled_time(profile, stream.name, interval));
    }
    buffer_free(&text);
}

void coverage_encode(const struct coverage *coverage, struct buffer *out)
{
    for (uint32_t i = 0; i < coverage_count(coverage); i++) {
        const struct stream_time *time = dictionary_value(&coverage->streams, i);
        const struct stream_time plain = time_of(time->first);
        bool is_plain = memcmp(time, &plain, sizeof(plain)) == 0;
        buffer_append(out, dictionary_key(&coverage->streams, i), dictionary_key_size(&coverage->streams, i));
        *BUFFER_PUSH(out, uint8_t) = is_plain ? ENTRY_INTERVAL : ENTRY_TIME;
        if (is_plain)
            buffer_append(out, &time->first, sizeof(time->first));
        else
            buffer_append(out, time, sizeof(*time));
    }
}

bool coverage_add_encoded(struct coverage *coverage, WireBytes encoded)
{
    for (struct cursor bytes = cursor_over(encoded.data, encoded.len); bytes.left;) {
        struct stream stream = {.kind = cursor_u8(&bytes)};
        struct stream_time time = {0};
        stream.name = cursor_string(&bytes);
        if (cursor_u8(&bytes) == ENTRY_INTERVAL) {
            cursor_read(&bytes, &time.first, sizeof(time.first));
            time = time_of(time.first);
        } else {
            cursor_read(&bytes, &time, sizeof(time));
        }
        if (bytes.failed || !stream.kind || time.covered.ns < 0 || time.covered.lost_ns < 0)
            return false;
        add_time(coverage, stream, time);
    }
    return true;
}

bool coverage_has_gauge(WireBytes encoded)
{
    for (struct cursor bytes = cursor_over(encoded.data, encoded.len); bytes.left && !bytes.failed;) {
        cursor_u8(&bytes);
        const char *name = cursor_string(&bytes);
        cursor_take(&bytes, cursor_u8(&bytes) == ENTRY_INTERVAL ? sizeof(struct interval)
                                                                : sizeof(struct stream_time));
        if (!bytes.failed && event_is_gauge(name))
            return true;
    }
    return false;
}

struct stream coverage_stream(const struct coverage *coverage, uint32_t number)
{
    const char *key = dictionary_key(&coverage->streams, number);
    return (struct stream){(enum stream_kind)key[0], key + 1};
}

struct covered coverage_time(const struct coverage *coverage, uint32_t number)
{
    return ((const struct stream_time *)dictionary_value(&coverage->streams, number))->covered;
}

void coverage_forget_time(struct coverage *coverage)
{
    for (uint32_t i = 0; i < coverage_count(coverage); i++)
        *(struct stream_time *)dictionary_value(&coverage->streams, i) = (struct stream_time){0};
}

struct extent extent_between(int64_t start_ns, int64_t end_ns)
{
    return (struct extent){true, start_ns, end_ns};
}

void extent_add(struct extent *sum, struct extent more)
{
    if (sum->is_set && more.is_set)
        *sum = extent_between(LESSER(sum->start_ns, more.start_ns), GREATER(sum->end_ns, more.end_ns));
    else if (more.is_set)
        *sum = more;
}
