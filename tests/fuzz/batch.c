/* Batches, from the header through ingest and the store to every query.
 *
 * The input is tried as it is, and then as batches whose bodies are not compressed and run up to the next
 * magic word. Those are compressed and sealed here, so that a mutation reaches what lies behind the checksum.
 */
#include <errno.h>
#include <sanitizer/asan_interface.h>
#include <zstd.h>

#include "collector/ingest/submission.h"
#include "collector/ingest/table_requests.h"
#include "collector/query/query.h"
#include "common/text.h"
#include "tests/fuzz/fuzz.h"

static const char *const filters[][2] = {{"idle", "yes"},
                                         {"per-cpu", "yes"},
                                         {"weight", "yes"},
                                         {"cgroup", "/a"},
                                         {"comm", "app"},
                                         {"program", "burn"},
                                         {"cpu", "0"},
                                         {"samples", "yes"},
                                         {"function", "main"},
                                         {"step", "1m"},
                                         {"from", "2024-01-01T00:00:00Z"},
                                         {"context", "task"}};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_arena_take(struct arena *arena, size_t size);
void *__wrap_arena_take(struct arena *arena, size_t size);

/* A batch is decoded into one block. Gaps between its parts let ASan see an index that runs over. */
void *__wrap_arena_take(struct arena *arena, size_t size)
{
    size_t gap = arena->size == UNPACKER_BYTES_LEAST ? 64 : 0;
    uint8_t *taken = __real_arena_take(arena, size + gap);
    if (taken && gap) {
        ASAN_UNPOISON_MEMORY_REGION(taken, size);
        ASAN_POISON_MEMORY_REGION(taken + size, gap);
    }
    return taken;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool submit(struct querier *querier, const uint8_t *bytes, size_t size)
{
    struct error error;
    struct submission submission = {0};
    struct clock_reading clock = clock_reading_parse(NULL, 1800000000 * NS_PER_S);
    int result = submission_prepare(&submission, &querier->unpacker, bytes, size, &clock, &error);
    if (result == 0) {
        FUZZ_REQUIRE(querier->store || store_open(&querier->store, NULL, STORE_TEMPORARY, &error) == 0);
        FUZZ_REQUIRE(store_begin_write(querier->store, &error) == 0);
        result =
            store_end_write(querier->store, submission_store(&submission, querier->store, &error), &error);
        /* Any other failure would be a 503 for every box in the same transaction. */
        FUZZ_REQUIRE(result == 0 || result == -EEXIST);
    }
    if (result == 0) {
        struct table_requests requests;
        struct buffer answer = {0};
        table_requests_init(&requests);
        table_requests_acknowledge(&requests, querier->store, &submission, 0, NULL, &answer);
        table_requests_free(&requests);
        buffer_free(&answer);
    }
    submission_free(&submission);
    return result == 0;
}

static void seal_and_submit(struct querier *querier, const uint8_t *bytes, size_t size)
{
    static ZSTD_CCtx *compressor;
    struct batch_header header;
    struct error error;
    if (batch_peek(&header, bytes, size, &error) < 0)
        return;
    compressor = compressor ? compressor : ZSTD_createCCtx();
    size_t start = batch_header_bytes(&header);
    size_t room = ZSTD_compressBound(size);
    uint8_t *batch = must_allocate(start + room, 1);
    header.inflated_bytes = (uint32_t)(size - start);
    header.body_bytes =
        (uint32_t)ZSTD_compressCCtx(compressor, batch + start, room, bytes + start, size - start, -5);
    batch_seal(&header, batch);
    submit(querier, batch, batch_bytes(&header));
    free(batch);
}

/* No control character but the newline may reach a terminal, and each line of JSON must parse. */
static void check_text(const struct buffer *out, bool json)
{
    for (size_t at = 0, line = 0, length; at < out->size; at += length) {
        length = text_utf8_length(out->bytes + at, out->size - at);
        FUZZ_REQUIRE(length && (out->bytes[at] >= ' ' || out->bytes[at] == '\n'));
        if (json && out->bytes[at] == '\n') {
            json_t *parsed =
                json_loadb((const char *)out->bytes + line, at - line, JSON_DECODE_INT_AS_REAL, NULL);
            FUZZ_REQUIRE(json_is_object(parsed));
            json_decref(parsed);
            line = at + 1;
        }
    }
}

static void set(struct request *request, const char *name, const char *value)
{
    struct flag_set set = {.flags = request_flags, .target = request};
    struct error error;
    const char *nearest;
    FUZZ_REQUIRE(flags_apply(&set, flags_find(&set, 1, name, &nearest), value, &error) == 0);
}

static void ask(struct querier *querier, const struct query_kind *kind, const char *format,
                const char *const *filter)
{
    struct request request;
    struct error error;
    struct buffer out = {0};
    request_init(&request);
    set(&request, "format", format);
    set(&request, filter[0], filter[1]);
    if (kind->parts & PART_BASE)
        set(&request, "base-to", "2026-01-01T00:00:00Z");
    if (kind->answer == query_annotate && !request.program && !request.function)
        set(&request, "program", "burn");
    if (kind->parts & PART_BRANCHES && request.format > FORMAT_JSON) {
        set(&request, "module", "app");
        set(&request, "segments", "0:400000:100000");
    }
    bool suits = kind == &query_kind_scrape || query_find(kind->name, &request, &error);
    int result = suits ? query_run(querier, kind, &request, &out, &error) : 0;
    FUZZ_REQUIRE(result != -EIO); /* what was accepted is never called damaged */
    if (result == 0 && request.format != FORMAT_PPROF)
        check_text(&out, request.format == FORMAT_JSON);
    buffer_free(&out);
    request_free(&request);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct querier querier;
    submit(&querier, bytes, size);
    for (const uint8_t *at = bytes, *end = bytes + size, *next; at < end; at = next) {
        next = memmem(at + 1, (size_t)(end - at - 1), BATCH_MAGIC, BATCH_MAGIC_BYTES);
        next = next ? next : end;
        seal_and_submit(&querier, at, (size_t)(next - at));
    }
    /* The checksum's place is free to choose a filter. */
    const char *const *filter = querier.store ? filters[bytes[BATCH_MAGIC_BYTES] % COUNT_OF(filters)] : NULL;
    for (const struct query_kind *kind = query_kinds; filter && kind->name; kind++)
        for (size_t format = 0; format < FORMATS; format++)
            ask(&querier, kind, format_names[format], filter);
    if (filter)
        ask(&querier, &query_kind_scrape, "top", filter);
    querier_free(&querier);
    return 0;
}
