/* The one loop that watches a box: it gives each source its turn, and ends each interval into a sink. */
#pragma once

#include "agent/session/budget.h"
#include "agent/session/source_table.h"

enum {
    WATCHERS_MAX = 4
};

struct session {
    const struct settings *settings;
    struct arena arena;  /* its owner takes the sink's memory from here too */
    struct arena shared; /* with the file worker */
    struct files files;
    struct live_box box;
    struct pipeline pipeline;
    struct governor governor;
    struct scene scene;
    struct source_states sources;
    struct watcher {
        void (*wake)(void *context);
        void *context;
    } watchers[WATCHERS_MAX];
    size_t watcher_count;
    int signal_fd;
    uint32_t deepest_cut; /* of the rate, that the log has told of */
    int64_t started_ns;
    int64_t sealed_ns;
    int64_t longest_ns;    /* of the intervals so far */
    int64_t quiet_busy_ms; /* of the one in hand, when it was last prolonged */
    int64_t tend_ns;
    int64_t detail_ns; /* when the sources are next to tell all their figures */
    bool always_detailed;
    int64_t answered_ns; /* when no file system was last seen to be stalled */
    int64_t
        least_tail_ns; /* an interval that would end closer than this to the end of the run goes on to it */
    bool stopping;     /* a signal, or the owner, has ended the run */
    bool abandoning;   /* SIGUSR1 has come */
};

/* Sizes everything by the allotment, and enters in it what that takes. The arenas may only count. */
void session_allocate(struct session *session, const struct settings *settings, struct counter_plan *plan,
                      struct allotment *allotment, struct sink *sink);

/* Starts the file worker, allocates, and opens the loop. The signals, which 0 ends, are to stop the run.
 * Close it even if this fails. */
int session_open(struct session *session, const struct settings *settings, const struct budget *budget,
                 struct sink *sink, const int *signals, struct error *error);

/* Has the loop call back while a descriptor can be read. */
int session_watch(struct session *session, int fd, struct watcher watcher);

/* Enables every event. */
int session_start(struct session *session, struct error *error);

/* Until it is stopped, or --duration is over. It ends with a last interval, and closes the sources. */
int session_run(struct session *session, struct error *error);
void session_close(struct session *session);

/* Does the work that has come, and waits for some, but not past the deadline. Returns whether a round is
 * called for. */
bool session_serve(struct session *session, int64_t deadline_ns);

/* One round out of turn; and the same, with the end of an interval. */
void session_read(struct session *session);
void session_seal(struct session *session);

/* What the kernel holds for the agent: rings and BPF maps. */
uint64_t session_kernel_bytes(struct session *session);
