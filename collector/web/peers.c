#include "collector/web/peers.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "common/clock.h"

/* A box may be on a very slow link. A reader is not, and its answers hold much memory. */
enum {
    BODY_BYTES_A_SECOND = 64,
    BODY_TIMEOUTS_MAX = 40,
    ANSWER_BYTES_A_SECOND = 64 * 1024,
    STALLED_BYTES_A_SECOND = 16 * 1024, /* below this, a reader does not get the rest of its time */
};

void peers_init(struct peers *peers, const struct server_limits *limits)
{
    *peers = (struct peers){.lock = PTHREAD_MUTEX_INITIALIZER, .limits = limits};
}

struct peer *peers_add(struct peers *peers, int fd)
{
    struct peer *peer = must_allocate(1, sizeof(*peer));
    peer->fd = fd;
    peer->deadline_ns = monotonic_ns() + peers->limits->request_ns;
    pthread_mutex_lock(&peers->lock);
    peer->link = &peers->first;
    peer->next = peers->first;
    if (peer->next)
        peer->next->link = &peer->next;
    peers->first = peer;
    peers->count++;
    pthread_mutex_unlock(&peers->lock);
    return peer;
}

void peers_remove(struct peers *peers, struct peer *peer)
{
    pthread_mutex_lock(&peers->lock);
    *peer->link = peer->next;
    if (peer->next)
        peer->next->link = peer->link;
    peers->count--;
    pthread_mutex_unlock(&peers->lock);
    free(peer);
}

/* From the kernel, since TLS shows nothing of a record until all of it is there. */
static uint64_t moved_bytes(const struct peer *peer, bool of_answers)
{
    struct tcp_info info = {0};
    getsockopt(peer->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)});
    return of_answers ? info.tcpi_bytes_acked : info.tcpi_bytes_received;
}

void peers_expect(struct peers *peers, struct peer *peer, enum peer_step step, size_t answer_bytes)
{
    int64_t allowed_ns = step == PEER_IDLES ? peers->limits->idle_ns : peers->limits->request_ns;
    int64_t deadline_ns = step == PEER_WAITS_FOR_WORKER ? INT64_MAX : monotonic_ns() + allowed_ns;
    int64_t extension_ns = 0;
    if (step == PEER_SENDS_BODY)
        extension_ns = (BODY_TIMEOUTS_MAX - 1) * allowed_ns;
    if (step == PEER_READS_ANSWER)
        extension_ns = (int64_t)(answer_bytes / ANSWER_BYTES_A_SECOND * NS_PER_S);
    uint64_t moved = extension_ns ? moved_bytes(peer, step == PEER_READS_ANSWER) : 0;
    pthread_mutex_lock(&peers->lock);
    peer->deadline_ns = deadline_ns;
    peer->last_deadline_ns = deadline_ns + extension_ns;
    peer->reads_answer = step == PEER_READS_ANSWER;
    peer->moved_bytes = moved;
    pthread_mutex_unlock(&peers->lock);
}

static void extend_or_cut(struct peer *peer, int64_t request_ns, int64_t now_ns)
{
    uint64_t moved = moved_bytes(peer, peer->reads_answer);
    int64_t least_rate = peer->reads_answer ? STALLED_BYTES_A_SECOND : BODY_BYTES_A_SECOND;
    uint64_t least = (uint64_t)(request_ns / NS_PER_MS * least_rate / 1000);
    if (now_ns < peer->last_deadline_ns && moved > peer->moved_bytes + least) {
        peer->moved_bytes = moved;
        peer->deadline_ns = LESSER(now_ns + request_ns, peer->last_deadline_ns);
    } else {
        shutdown(peer->fd, SHUT_RDWR);
    }
}

void peers_cut_late(struct peers *peers, int64_t now_ns)
{
    pthread_mutex_lock(&peers->lock);
    for (struct peer *peer = peers->first; peer; peer = peer->next)
        if (peer->deadline_ns < now_ns)
            extend_or_cut(peer, peers->limits->request_ns, now_ns);
    pthread_mutex_unlock(&peers->lock);
}

void peers_cut_handshakes(struct peers *peers)
{
    pthread_mutex_lock(&peers->lock);
    for (const struct peer *peer = peers->first; peer; peer = peer->next)
        if (peer->handshake.suspended)
            shutdown(peer->fd, SHUT_RDWR);
    pthread_mutex_unlock(&peers->lock);
}

bool peers_crowded(const struct peers *peers)
{
    return peers->count > peers->limits->connections / 4 * 3;
}
