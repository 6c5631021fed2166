#include "collector/debuginfo/downloads.h"

#include <stdlib.h>
#include <unistd.h>

#include "collector/base/threads.h"
#include "common/log.h"
#include "common/text.h"

/* libdebuginfod also remembers a miss, for 10 minutes unless its cache says otherwise. */
#define RETRY_NS (10 * NS_PER_S)
#define PAUSE_NS (60 * NS_PER_S)

enum {
    WISHES_MAX = 100000
};

/* A wish's key. It is only as long as its text. */
struct wanted {
    uint8_t kind;
    char id[2 * WIRE_BUILD_ID_MAX + 1];
    char source[PATH_MAX];
};

struct wish {
    char *path;
    bool pending;
    int64_t retry_ns; /* 0 until the first try has ended */
};

static int should_stop(debuginfod_client *client, long done, long total)
{
    (void)done, (void)total;
    return ((struct downloads *)debuginfod_get_user_data(client))->stopping;
}

static int fetch(debuginfod_client *client, const struct wanted *wanted, char **path)
{
    const unsigned char *id = (const unsigned char *)wanted->id; /* a length of 0 means hexadecimal */
    int fd = wanted->kind == DOWNLOAD_DEBUG_FILE ? debuginfod_find_debuginfo(client, id, 0, path)
             : wanted->kind == DOWNLOAD_EXECUTABLE
                 ? debuginfod_find_executable(client, id, 0, path)
                 : debuginfod_find_source(client, id, 0, wanted->source, path);
    return fd < 0 ? fd : close(fd);
}

/* Called with the lock, which it gives up meanwhile. */
static void fulfil(struct downloads *downloads, uint32_t number)
{
    struct wanted wanted;
    memcpy(&wanted, dictionary_key(&downloads->wishes, number),
           dictionary_key_size(&downloads->wishes, number));
    bool paused = monotonic_ns() < downloads->paused_until_ns;
    char *path = NULL;
    pthread_mutex_unlock(&downloads->lock);
    int result = paused ? -ENOENT : fetch(downloads->client, &wanted, &path);
    pthread_mutex_lock(&downloads->lock);
    if (result < 0 && result != -ENOENT && result != -EFBIG && !downloads->stopping) {
        log_warning("the servers of DEBUGINFOD_URLS are left alone for a minute: asking for %s failed: %s",
                    wanted.id, strerror(-result));
        downloads->paused_until_ns = monotonic_ns() + PAUSE_NS;
    }
    *(struct wish *)dictionary_value(&downloads->wishes, number) =
        (struct wish){.path = path, .retry_ns = monotonic_ns() + RETRY_NS};
    downloads->pending--;
    pthread_cond_broadcast(&downloads->changed);
}

static void *fetch_wishes(void *context)
{
    struct downloads *downloads = context;
    pthread_mutex_lock(&downloads->lock);
    while (!downloads->stopping) {
        if (downloads->pending) {
            fulfil(downloads, BUFFER_ITEMS(&downloads->queue, uint32_t)[downloads->taken++]);
        } else {
            downloads->queue.size = downloads->taken = 0;
            pthread_cond_wait(&downloads->changed, &downloads->lock);
        }
    }
    pthread_mutex_unlock(&downloads->lock);
    return NULL;
}

int downloads_start(struct downloads *downloads)
{
    *downloads = (struct downloads){.lock = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER,
                                    .wishes.value_size = sizeof(struct wish)};
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!urls || !urls[strspn(urls, " \t\r\n")])
        return 0;
    if (!(downloads->client = debuginfod_begin()))
        return ENOMEM;
    debuginfod_set_user_data(downloads->client, downloads);
    debuginfod_set_progressfn(downloads->client, should_stop);
    int code = pthread_create(&downloads->thread, NULL, fetch_wishes, downloads);
    if (code) {
        debuginfod_end(downloads->client);
        downloads->client = NULL;
    }
    return code;
}

static void forget_wishes(struct downloads *downloads)
{
    for (uint32_t i = 0; i < dictionary_count(&downloads->wishes); i++)
        free(((struct wish *)dictionary_value(&downloads->wishes, i))->path);
    dictionary_free(&downloads->wishes);
}

void downloads_stop(struct downloads *downloads)
{
    if (!downloads->client)
        return;
    pthread_mutex_lock(&downloads->lock);
    downloads->stopping = true;
    pthread_cond_broadcast(&downloads->changed);
    pthread_mutex_unlock(&downloads->lock);
    pthread_join(downloads->thread, NULL);
    debuginfod_end(downloads->client);
    forget_wishes(downloads);
    buffer_free(&downloads->queue);
}

/* Asks for the file if that is due. NULL while there are too many wishes. */
static const struct wish *wish_for(struct downloads *downloads, const struct wanted *wanted)
{
    if (dictionary_count(&downloads->wishes) > WISHES_MAX) {
        if (downloads->pending)
            return NULL;
        forget_wishes(downloads);
    }
    size_t size = offsetof(struct wanted, source) + strlen(wanted->source) + 1;
    uint32_t number = dictionary_add(&downloads->wishes, wanted, size, NULL);
    struct wish *wish = dictionary_value(&downloads->wishes, number);
    if (wish->path && access(wish->path, R_OK) < 0) { /* the cache has been cleaned */
        free(wish->path);
        *wish = (struct wish){0};
    }
    if (!wish->path && !wish->pending && monotonic_ns() >= wish->retry_ns) {
        wish->pending = true;
        downloads->pending++;
        *BUFFER_PUSH(&downloads->queue, uint32_t) = number;
        pthread_cond_broadcast(&downloads->changed);
    }
    return wish;
}

bool downloads_get(struct downloads *downloads, enum download_kind kind, WireBytes id, const char *source,
                   int64_t deadline_ns, char path[PATH_MAX])
{
    if (!downloads->client)
        return false;
    struct wanted wanted = {.kind = kind};
    text_to_hex(wanted.id, id.data, id.len);
    text_copy(wanted.source, sizeof(wanted.source), source);
    pthread_mutex_lock(&downloads->lock);
    const struct wish *wish;
    bool in_time = true;
    while ((wish = wish_for(downloads, &wanted)) && !wish->retry_ns && in_time)
        in_time = wait_until(&downloads->changed, &downloads->lock, deadline_ns);
    bool found = wish && wish->path && text_copy(path, PATH_MAX, wish->path);
    pthread_mutex_unlock(&downloads->lock);
    return found;
}
