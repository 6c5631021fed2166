/* A whole replay: the reader of perf.data, and every stage behind it. The collector must accept each batch.
 * Fuzz for 10 minutes. */
#include <errno.h>

#include "agent/replay/replay.h"
#include "agent/replay/summary.h"
#include "collector/decode/unpack.h"
#include "tests/fuzz/fuzz.h"

enum {
    TICKS_MAX = 8 /* a small input may inflate to gigabytes */
};

struct outcome {
    unsigned ticks;
    bool closed;
};

static void check_batch(void *context, const struct batch_header *header, const uint8_t *batch)
{
    static struct unpacker unpacker;
    struct unpacked unpacked;
    struct error error;
    if (unpack(&unpacker, batch, batch_bytes(header), &unpacked, &error) < 0)
        fuzz_fail(__FILE__, __LINE__, error.text);
    ((struct outcome *)context)->closed = header->flags & BATCH_CLOSING;
}

static int tick(void *context, uint64_t done_bytes, struct error *error)
{
    (void)done_bytes;
    return ++((struct outcome *)context)->ticks > TICKS_MAX ? error_set(error, EINTR, "enough") : 0;
}

static void replay_file(const struct perf_file *file)
{
    static const struct settings settings = {.interval_ns = NS_PER_S};
    const struct replay_request request = {file, &settings, .root = "/dev/null", .scale = 1};
    struct replay replay;
    struct arena arena = {0};
    replay_init(&replay, &arena, &request);
    if (arena.used > 8 * MIB)
        return;
    arena = (struct arena){.block = calloc(1, arena.used), .size = arena.used};
    replay_init(&replay, &arena, &request);
    struct outcome outcome = {0};
    struct error error;
    int result = replay_run(&replay, (struct replay_hooks){{check_batch, &outcome}, tick}, &error);
    FUZZ_REQUIRE(result == -EINTR || (result == 0 && outcome.closed));
    if (result == 0)
        summary_log(&replay);
    free(arena.block);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct perf_file file;
    struct error error;
    unsetenv("HOME");
    if (perf_file_open(&file, fuzz_file(bytes, size), &error) == 0)
        replay_file(&file);
    perf_file_close(&file);
    return 0;
}
