/* Files from the servers of DEBUGINFOD_URLS. They are fetched one at a time on a thread of its own, into
 * libdebuginfod's cache. Without that variable nothing is started, and nothing asked. */
#pragma once

#include <elfutils/debuginfod.h>
#include <limits.h>
#include <pthread.h>

#include "collector/base/dictionary.h"
#include "common/wire.h"

enum download_kind {
    DOWNLOAD_DEBUG_FILE,
    DOWNLOAD_EXECUTABLE,
    DOWNLOAD_SOURCE,
};

struct downloads {
    debuginfod_client *client; /* NULL if there are no servers */
    pthread_t thread;
    _Atomic bool stopping;

    pthread_mutex_t lock; /* for what follows */
    pthread_cond_t changed;
    struct dictionary wishes;
    struct buffer queue; /* of their numbers */
    size_t taken;
    size_t pending;
    int64_t paused_until_ns;
};

/* Returns an errno, or 0. */
int downloads_start(struct downloads *downloads);
void downloads_stop(struct downloads *downloads);

/* False if the servers lack the file, or it has not come by the deadline; the download then goes on. `source`
 * is a source file's path in the build, or "". */
bool downloads_get(struct downloads *downloads, enum download_kind kind, WireBytes id, const char *source,
                   int64_t deadline_ns, char path[PATH_MAX]);
