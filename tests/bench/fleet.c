/* Usage: fleet FILE PORT DEVICES SECONDS
 * Plays that many devices against a collector on loopback, each sending the measurement batches of FILE
 * under its own name, as fast as they are acknowledged. Prints how many were. */
#include <curl/curl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collector/base/buffer.h"
#include "common/batch.h"
#include "common/clock.h"

enum {
    CONNECTIONS = 64
};

struct model {
    struct batch_header header;
    size_t body; /* its offset in the file */
};

struct fleet {
    struct buffer file;
    struct buffer models;
    char url[64];
    uint64_t devices;
    int64_t deadline_ns;
    _Atomic uint64_t sent;
    _Atomic uint64_t acknowledged;
};

static void load(struct fleet *fleet, const char *path)
{
    FILE *file = fopen(path, "rb");
    char block[4096];
    for (size_t size; file && (size = fread(block, 1, sizeof(block), file));)
        buffer_append(&fleet->file, block, size);
    if (file)
        fclose(file);
    struct batch_header header;
    struct error error;
    for (size_t at = 0; batch_check(&header, fleet->file.bytes + at, fleet->file.size - at, &error) == 0;
         at += batch_bytes(&header))
        if (header.class == BATCH_MEASUREMENTS && header.items)
            *BUFFER_PUSH(&fleet->models, struct model) =
                (struct model){header, at + batch_header_bytes(&header)};
}

static void compose(const struct fleet *fleet, uint64_t number, struct buffer *batch)
{
    uint64_t sequence = number / fleet->devices;
    const struct model *model =
        &BUFFER_ITEMS(&fleet->models, struct model)[sequence % BUFFER_COUNT(&fleet->models, struct model)];
    struct batch_header header = model->header;
    header.sequence = sequence;
    snprintf(header.device, sizeof(header.device), "box-%lu", number % fleet->devices);
    batch->size = 0;
    buffer_extend(batch, batch_header_bytes(&header));
    buffer_append(batch, fleet->file.bytes + model->body, header.body_bytes);
    batch_seal(&header, batch->bytes);
}

static size_t discard(char *bytes, size_t size, size_t count, void *context)
{
    (void)bytes, (void)context;
    return size * count;
}

static void *play(void *context)
{
    struct fleet *fleet = context;
    struct buffer batch = {0};
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, fleet->url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, 30L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, discard);
    for (long status = 200; status == 200 && monotonic_ns() < fleet->deadline_ns;) {
        compose(fleet, fleet->sent++, &batch);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, batch.bytes);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)batch.size);
        curl_easy_perform(curl);
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
        fleet->acknowledged += status == 200;
    }
    curl_easy_cleanup(curl);
    buffer_free(&batch);
    return NULL;
}

int main(int argc, char **argv)
{
    static struct fleet fleet;
    if (argc != 5)
        return EXIT_USAGE;
    load(&fleet, argv[1]);
    snprintf(fleet.url, sizeof(fleet.url), "http://127.0.0.1:%s/v1/batches", argv[2]);
    fleet.devices = strtoull(argv[3], NULL, 10);
    fleet.deadline_ns = monotonic_ns() + strtol(argv[4], NULL, 10) * NS_PER_S;
    if (!fleet.models.size || !fleet.devices)
        return EXIT_USAGE;
    curl_global_init(CURL_GLOBAL_DEFAULT);
    pthread_t threads[CONNECTIONS];
    for (int i = 0; i < CONNECTIONS; i++)
        pthread_create(&threads[i], NULL, play, &fleet);
    for (int i = 0; i < CONNECTIONS; i++)
        pthread_join(threads[i], NULL);
    printf("%lu\n", (uint64_t)fleet.acknowledged);
    return fleet.acknowledged != fleet.sent;
}
