/* The open connections, each with a deadline for what it is doing. libmicrohttpd only times silence, which a
 * client avoids by sending a byte now and then. Any thread may call. */
#pragma once

#include "collector/access/access.h"
#include "collector/web/handshakes.h"
#include "collector/web/server_limits.h"

struct peer {
    struct peer *next;
    struct peer **link; /* what points at this one */
    int fd;
    int64_t deadline_ns;
    int64_t last_deadline_ns; /* until which a body or an answer that keeps moving moves the deadline */
    bool reads_answer;
    uint64_t moved_bytes; /* when the deadline was set */
    struct access_memo memo;
    struct handshake handshake;
};

struct peers {
    pthread_mutex_t lock;
    const struct server_limits *limits;
    struct peer *first;
    _Atomic unsigned count;
};

enum peer_step {
    PEER_SENDS_BODY,
    PEER_SENDS_REFUSED_BODY,
    PEER_WAITS_FOR_WORKER,
    PEER_READS_ANSWER,
    PEER_IDLES, /* until the next request's head is whole */
};

void peers_init(struct peers *peers, const struct server_limits *limits);

/* Remove a peer before its socket is closed. */
struct peer *peers_add(struct peers *peers, int fd);
void peers_remove(struct peers *peers, struct peer *peer);

/* Sets the deadline for a step. `answer_bytes` counts only for PEER_READS_ANSWER. */
void peers_expect(struct peers *peers, struct peer *peer, enum peer_step step, size_t answer_bytes);

/* Shuts down the sockets of those that are late by then. */
void peers_cut_late(struct peers *peers, int64_t now_ns);

/* Shuts down the sockets of those whose handshake is suspended. */
void peers_cut_handshakes(struct peers *peers);

/* Whether connections should be closed after their answers, to give others a turn. */
bool peers_crowded(const struct peers *peers);
