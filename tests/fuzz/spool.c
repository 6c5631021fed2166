/* The spool's reader, on a file of any content: once as it is sent, and once as the cap drops it. */
#include <fcntl.h>
#include <sys/stat.h>

#include "agent/courier/spool.h"
#include "tests/fuzz/fuzz.h"

static char folder[256];
static int folder_fd = -1;

/* Nothing here has to outlast a power cut, and syncing would take all the time. */
int __wrap_fsync(int fd);
int __wrap_fdatasync(int fd);

int __wrap_fsync(int fd)
{
    return fd < 0;
}

int __wrap_fdatasync(int fd)
{
    return fd < 0;
}

static void remove_folder(void)
{
    rmdir(folder);
}

static void plant(const char *name, const uint8_t *bytes, size_t size)
{
    if (folder_fd < 0) {
        snprintf(folder, sizeof(folder), "%s/spool-XXXXXX", getenv("TMPDIR") ?: "/tmp");
        FUZZ_REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
        folder_fd = open(folder, O_RDONLY | O_DIRECTORY);
    }
    int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    FUZZ_REQUIRE(fd >= 0 && write(fd, bytes, size) == (ssize_t)size && close(fd) == 0);
}

/* The plain way, with the whole file in memory. Gives the offset of the next whole batch, or the size. */
static size_t next_whole(const uint8_t *bytes, size_t size, size_t at)
{
    struct batch_header header;
    struct error ignored;
    while (at < size &&
           (bytes[at] != BATCH_MAGIC[0] || batch_check(&header, bytes + at, size - at, &ignored) < 0))
        at++;
    return at;
}

/* A fuzzer cannot guess checksums, so every other header gets a right one. */
static void mend_some(uint8_t *bytes, size_t size)
{
    for (size_t at = size; at--;) {
        struct batch_header header;
        struct error ignored;
        if (bytes[at] == BATCH_MAGIC[0] && batch_peek(&header, bytes + at, size - at, &ignored) == 0 &&
            batch_bytes(&header) <= size - at && header.checksum % 2 == 0)
            batch_seal(&header, bytes + at);
    }
}

static size_t send_all(const uint8_t *bytes, size_t size)
{
    struct ledger ledger = {0};
    struct spool spool;
    size_t count = 0;
    size_t covered = 0;
    plant("0000000001-00000001-symbols.pfm1", bytes, size);
    spool_start(&spool, folder_fd, MIB, &ledger);
    FUZZ_REQUIRE(spool_find_oldest(&spool) == 0);
    for (size_t at = next_whole(bytes, size, 0); at < size; count++) {
        size_t length = batch_bytes(&spool.oldest);
        uint8_t *batch = malloc(length);
        FUZZ_REQUIRE(spool.has_oldest && ledger.spool.waiting_bytes && spool_load_oldest(&spool, batch) == 0);
        FUZZ_REQUIRE(length <= size - at && memcmp(batch, bytes + at, length) == 0);
        free(batch);
        spool_pop(&spool);
        covered += length;
        at = next_whole(bytes, size, at + length);
    }
    FUZZ_REQUIRE(!spool.has_oldest && !ledger.spool.waiting_bytes && !ledger.spool.disk_bytes);
    FUZZ_REQUIRE((ledger.spool.damaged > 0) == (covered < size || !size));
    return count;
}

/* Each of its batches is then either counted or still sent. */
static void push_out(const uint8_t *bytes, size_t size, size_t count)
{
    static uint8_t event[12 * 1024];
    struct batch_header header = {.class = BATCH_EVENTS, .run = {2}, .body_bytes = 12000, .device = "box"};
    struct ledger ledger = {0};
    struct spool spool;
    batch_seal(&header, event);
    plant("0000000001-00000001-samples.pfm1", bytes, size);
    spool_start(&spool, folder_fd, 40 * KIB, &ledger);
    size_t added = 0;
    for (int i = 0; i < 2; i++)
        added += spool_append(&spool, &header, event) == SPOOL_KEPT;
    size_t sent = 0;
    for (FUZZ_REQUIRE(spool_find_oldest(&spool) == 0); spool.has_oldest; sent++)
        spool_pop(&spool);
    FUZZ_REQUIRE(sent + ledger.spool.evicted == count + added && !ledger.spool.disk_bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    uint8_t *file = (uint8_t *)fuzz_text(bytes, size);
    mend_some(file, size);
    push_out(file, size, send_all(file, size));
    free(file);
    return 0;
}
