/* Usage: fleet FILE PORTS|- FIRST_DEVICE DEVICES BATCHES END_S [SECONDS]
 * Plays devices box-N, each with that many batches of 10 s that end at END_S, made from the real ones in
 * FILE. They go to standard output, or to collectors on loopback as fast as they are acknowledged, for at
 * most SECONDS. PORTS is one port, or two with a comma; a batch that fails on one goes to the other. What was
 * sent is then printed on standard error, as JSON. */
#include <curl/curl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <zstd.h>

#include "common/clock.h"
#include "common/hash.h"
#include "common/wire.h"
#include "tests/bench/variety.h"

#define INTERVAL_NS (10 * NS_PER_S)

enum {
    CONNECTIONS = 64,
    VARIANTS = 2048,
    TRIES = 4,
};

struct fleet {
    struct buffer variants;
    unsigned long ports[2];
    uint64_t first_device;
    uint64_t devices;
    uint64_t batches; /* of each */
    int64_t end_ns;
    int64_t deadline_ns;
    pthread_mutex_t lock;
    uint64_t taken;
    uint64_t *totals; /* of each device's samples */
    uint64_t samples;
    uint64_t rows;
    _Atomic uint64_t bytes;
    _Atomic uint64_t retried;
    _Atomic uint64_t failed;
};

struct turn {
    uint64_t device;
    uint64_t sequence;
    uint64_t total;
    const struct variant *variant;
};

static bool take_turn(struct fleet *fleet, struct turn *turn)
{
    pthread_mutex_lock(&fleet->lock);
    bool more = fleet->taken < fleet->devices * fleet->batches && !fleet->failed &&
                monotonic_ns() < fleet->deadline_ns;
    if (more) {
        uint64_t number = fleet->taken % fleet->devices;
        turn->device = fleet->first_device + number;
        turn->sequence = fleet->taken++ / fleet->devices;
        turn->variant = &BUFFER_ITEMS(&fleet->variants,
                                      struct variant)[hash_word(hash_word(0, turn->device), turn->sequence) %
                                                      BUFFER_COUNT(&fleet->variants, struct variant)];
        turn->total = fleet->totals[number] += turn->variant->samples;
        fleet->samples += turn->variant->samples;
        fleet->rows += turn->variant->rows;
    }
    pthread_mutex_unlock(&fleet->lock);
    return more;
}

/* All of a body but its profile. */
static size_t describe(const struct fleet *fleet, const struct turn *turn, uint8_t *out)
{
    WireClock clock = WIRE_INIT(CLOCK);
    WireLabel label = WIRE_INIT(LABEL);
    WireDevice device = WIRE_INIT(DEVICE);
    WireHealth health = WIRE_INIT(HEALTH);
    WireBatch body = WIRE_INIT(BATCH);
    clock.boot_id = wire_text("a fleet's bootid");
    clock.span_ns = INTERVAL_NS;
    clock.uptime_ns = (turn->sequence + 1) * INTERVAL_NS;
    clock.wall_ns = fleet->end_ns - (int64_t)(fleet->batches - 1 - turn->sequence) * INTERVAL_NS;
    label.key = wire_text("firmware");
    label.value = wire_text(turn->device < 10 ? "4.1" : "4.2");
    device.n_labels = 1;
    device.labels = &(WireLabel *){&label};
    health.samples_seen = turn->total;
    body.clock = &clock;
    body.device = &device;
    body.health = &health;
    return protobuf_c_message_pack(&body.base, out);
}

/* Messages that stand back to back read as one, and so do zstd's frames; so a profile is compressed only
 * once. */
static void compose(struct fleet *fleet, const struct turn *turn, ZSTD_CCtx *deflater, struct buffer *batch)
{
    uint8_t rest[256];
    uint8_t deflated[512];
    size_t size = describe(fleet, turn, rest);
    size_t deflated_size = ZSTD_compressCCtx(deflater, deflated, sizeof(deflated), rest, size, -5);
    struct batch_header header = {.sequence = turn->sequence,
                                  .items = turn->variant->samples,
                                  .items_total = turn->total,
                                  .inflated_bytes = (uint32_t)size + turn->variant->inflated_bytes,
                                  .body_bytes = (uint32_t)(deflated_size + turn->variant->deflated.size)};
    snprintf(header.device, sizeof(header.device), "box-%lu", turn->device);
    batch->size = 0;
    buffer_extend(batch, batch_header_bytes(&header));
    buffer_append(batch, deflated, deflated_size);
    buffer_append(batch, turn->variant->deflated.bytes, turn->variant->deflated.size);
    batch_seal(&header, batch->bytes);
    fleet->bytes += batch->size;
}

static size_t discard(char *bytes, size_t size, size_t count, void *context)
{
    (void)bytes, (void)context;
    return size * count;
}

static bool send_batch(struct fleet *fleet, CURL *curl, const struct buffer *batch, uint64_t choice)
{
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, batch->bytes);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)batch->size);
    for (uint64_t attempt = 0; attempt < TRIES; attempt++) {
        char url[64];
        long status = 0;
        snprintf(url, sizeof(url), "http://127.0.0.1:%lu/v1/batches", fleet->ports[(choice + attempt) % 2]);
        curl_easy_setopt(curl, CURLOPT_URL, url);
        if (curl_easy_perform(curl) == CURLE_OK)
            curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
        if (status == 200)
            return true;
        fleet->retried++;
    }
    return false;
}

static void *play(void *context)
{
    struct fleet *fleet = context;
    struct buffer batch = {0};
    ZSTD_CCtx *deflater = ZSTD_createCCtx();
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, 60L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    for (struct turn turn; take_turn(fleet, &turn);) {
        compose(fleet, &turn, deflater, &batch);
        fleet->failed += fleet->ports[0] ? !send_batch(fleet, curl, &batch, turn.device + turn.sequence)
                                         : fwrite(batch.bytes, batch.size, 1, stdout) != 1;
    }
    curl_easy_cleanup(curl);
    ZSTD_freeCCtx(deflater);
    buffer_free(&batch);
    return NULL;
}

static void load(struct fleet *fleet, const char *path)
{
    struct buffer bytes = {0};
    FILE *file = fopen(path, "rb");
    char block[4096];
    for (size_t size; file && (size = fread(block, 1, sizeof(block), file));)
        buffer_append(&bytes, block, size);
    if (file)
        fclose(file);
    variety_make(&fleet->variants, &bytes, LESSER(VARIANTS, fleet->devices * fleet->batches));
    buffer_free(&bytes);
}

int main(int argc, char **argv)
{
    static struct fleet fleet = {.lock = PTHREAD_MUTEX_INITIALIZER};
    if (argc != 7 && argc != 8)
        return EXIT_USAGE;
    char *second;
    fleet.ports[0] = strtoul(argv[2], &second, 10);
    fleet.ports[1] = *second == ',' ? strtoul(second + 1, NULL, 10) : fleet.ports[0];
    fleet.first_device = strtoull(argv[3], NULL, 10);
    fleet.devices = strtoull(argv[4], NULL, 10);
    fleet.batches = strtoull(argv[5], NULL, 10);
    fleet.end_ns = strtoll(argv[6], NULL, 10) * NS_PER_S;
    fleet.totals = must_allocate(fleet.devices, sizeof(*fleet.totals));
    load(&fleet, argv[1]);
    if (!fleet.variants.size)
        return EXIT_USAGE;
    curl_global_init(CURL_GLOBAL_DEFAULT);
    int64_t began_ns = monotonic_ns();
    fleet.deadline_ns = began_ns + (argc == 8 ? strtol(argv[7], NULL, 10) : 3600) * NS_PER_S;
    pthread_t threads[CONNECTIONS];
    size_t count = fleet.ports[0] ? CONNECTIONS : 1;
    for (size_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, play, &fleet);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    fprintf(stderr,
            "{\"batches\": %lu, \"samples\": %lu, \"rows\": %lu, \"bytes\": %lu, \"retried\": %lu, "
            "\"seconds\": %f}\n",
            fleet.taken, fleet.samples, fleet.rows, (uint64_t)fleet.bytes, (uint64_t)fleet.retried,
            (double)(monotonic_ns() - began_ns) / NS_PER_S);
    return fleet.failed || fflush(stdout) != 0;
}
