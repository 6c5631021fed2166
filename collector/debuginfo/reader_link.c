#include "collector/debuginfo/reader_link.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/debuginfo/reader.h"
#include "common/clock.h"
#include "common/log.h"

enum {
    DEATHS_A_MINUTE_MAX = 30,
    SILENCE_MAX_S = 180, /* the reader limits its own CPU time; this is for a file system that hangs */
    MESSAGE_BYTES_MAX = 1 << 20,
};

void reader_message_begin(struct buffer *message)
{
    message->size = 0;
    buffer_extend(message, sizeof(uint32_t));
}

static bool transfer(int socket, uint8_t *bytes, size_t size, bool sending)
{
    while (size) {
        ssize_t done = sending ? send(socket, bytes, size, MSG_NOSIGNAL) : recv(socket, bytes, size, 0);
        if (done < 0 && errno == EINTR)
            continue;
        if (done <= 0)
            return false;
        bytes += done;
        size -= (size_t)done;
    }
    return true;
}

bool reader_message_send(int socket, struct buffer *message)
{
    memcpy(message->bytes, &(uint32_t){(uint32_t)(message->size - sizeof(uint32_t))}, sizeof(uint32_t));
    return transfer(socket, message->bytes, message->size, true);
}

bool reader_message_receive(int socket, struct buffer *content)
{
    uint32_t size = 0;
    content->size = 0;
    return transfer(socket, (uint8_t *)&size, sizeof(size), false) && size <= MESSAGE_BYTES_MAX &&
           transfer(socket, buffer_extend(content, size), size, false);
}

static int start(struct reader_link *link)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, pair[1], STDIN_FILENO);
    char *arguments[] = {"perfmote-collector", READER_COMMAND, NULL};
    int code = posix_spawn(&link->pid, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(pair[1]);
    link->socket = pair[0];
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){SILENCE_MAX_S, 0}, sizeof(struct timeval));
    if (code) {
        close(pair[0]);
        link->pid = 0;
    }
    return code;
}

static void stop(struct reader_link *link)
{
    if (!link->pid)
        return;
    close(link->socket);
    kill(link->pid, SIGKILL);
    waitpid(link->pid, NULL, 0);
    link->pid = 0;
}

static bool exchange(struct reader_link *link, struct buffer *answer)
{
    if (reader_message_send(link->socket, &link->message) && reader_message_receive(link->socket, answer))
        return true;
    answer->size = 0;
    stop(link);
    return false;
}

int reader_link_ask(struct reader_link *link, const struct question *question, struct question_paths paths,
                    struct buffer *answer)
{
    reader_message_begin(&link->message);
    buffer_append(&link->message, question, sizeof(*question));
    const char *const texts[] = {paths.file, paths.shared, paths.package};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_print(&link->message, "%s%c", texts[i] ? texts[i] : "", 0);
    answer->size = 0;
    /* Something else may have ended a reader that was running, so only a fresh one's death counts. */
    if (link->pid && exchange(link, answer))
        return 0;
    if (monotonic_ns() > link->minute_ends_ns) {
        link->minute_ends_ns = monotonic_ns() + 60 * NS_PER_S;
        link->deaths = 0;
    }
    if (link->deaths >= DEATHS_A_MINUTE_MAX)
        return -EAGAIN;
    int code = start(link);
    if (code) {
        log_warning("no debug file is read for up to a minute: cannot run /proc/self/exe: %s",
                    strerror(code));
        link->deaths = DEATHS_A_MINUTE_MAX;
        return -EAGAIN;
    }
    if (exchange(link, answer))
        return 0;
    if (++link->deaths == DEATHS_A_MINUTE_MAX)
        log_warning("no debug file is read and no name demangled for up to a minute: too many were damaged");
    return -EBADMSG;
}

void reader_link_close(struct reader_link *link)
{
    stop(link);
    buffer_free(&link->message);
}
