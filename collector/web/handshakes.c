#include "collector/web/handshakes.h"

#include <errno.h>
#include <sys/epoll.h>

int handshakes_open(struct handshakes *handshakes, struct error *error)
{
    *handshakes =
        (struct handshakes){.lock = PTHREAD_MUTEX_INITIALIZER, .epoll_fd = epoll_create1(EPOLL_CLOEXEC)};
    return handshakes->epoll_fd < 0 ? error_set(error, errno, "cannot make an epoll set: %m") : 0;
}

static void suspend(struct handshake *handshake)
{
    struct handshakes *all = handshake->all;
    struct epoll_event wanted = {.events = EPOLLIN, .data.ptr = handshake};
    pthread_mutex_lock(&all->lock);
    if (!all->closed && !handshake->suspended &&
        epoll_ctl(all->epoll_fd, EPOLL_CTL_ADD, handshake->fd, &wanted) == 0) {
        MHD_suspend_connection(handshake->connection);
        handshake->suspended = true;
        all->suspended++;
    }
    pthread_mutex_unlock(&all->lock);
}

/* GnuTLS's source of bytes. */
static ssize_t pull(gnutls_transport_ptr_t context, void *bytes, size_t size)
{
    struct handshake *handshake = context;
    ssize_t received = recv(handshake->fd, bytes, size, 0);
    if (received < 0 && errno == EAGAIN && !handshake->finished) {
        suspend(handshake);
        errno = EAGAIN;
    }
    return received;
}

/* The client's Finished is the last message that a server waits for. */
static int note_finished(gnutls_session_t session, unsigned type, unsigned when, unsigned incoming,
                         const gnutls_datum_t *message)
{
    (void)type, (void)when, (void)message;
    struct handshake *handshake = gnutls_transport_get_ptr(session);
    handshake->finished |= incoming != 0;
    return 0;
}

void handshakes_follow(struct handshakes *handshakes, struct handshake *handshake,
                       struct MHD_Connection *connection, gnutls_session_t session)
{
    handshake->all = handshakes;
    handshake->connection = connection;
    handshake->fd = gnutls_transport_get_int(session);
    gnutls_transport_ptr_t receiver;
    gnutls_transport_ptr_t sender;
    gnutls_transport_get_ptr2(session, &receiver, &sender);
    gnutls_transport_set_ptr2(session, handshake, sender);
    gnutls_transport_set_pull_function(session, pull);
    gnutls_handshake_set_timeout(session, 0); /* peers.c keeps the time, and GnuTLS would poll the pointer */
    gnutls_handshake_set_hook_function(session, GNUTLS_HANDSHAKE_FINISHED, GNUTLS_HOOK_POST, note_finished);
}

void handshakes_resume(struct handshakes *handshakes)
{
    struct epoll_event events[256];
    pthread_mutex_lock(&handshakes->lock);
    int count = epoll_wait(handshakes->epoll_fd, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++) {
        struct handshake *handshake = events[i].data.ptr;
        epoll_ctl(handshakes->epoll_fd, EPOLL_CTL_DEL, handshake->fd, NULL);
        handshake->suspended = false;
        handshakes->suspended--;
        MHD_resume_connection(handshake->connection);
    }
    pthread_mutex_unlock(&handshakes->lock);
}

bool handshakes_wind_down(struct handshakes *handshakes)
{
    pthread_mutex_lock(&handshakes->lock);
    handshakes->closed = true;
    bool any = handshakes->suspended;
    pthread_mutex_unlock(&handshakes->lock);
    return any;
}
