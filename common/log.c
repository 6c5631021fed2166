#include "common/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#include "common/text.h"

static const char *program = "perfmote";
static int syslog_fd = -1;

void log_set_program(const char *name)
{
    program = name;
}

void log_use_syslog(void)
{
    syslog_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Not syslog(3), which blocks, and must open a socket again after the daemon restarts. */
static bool send_to_syslog(int severity, const char *text, size_t size)
{
    static const struct sockaddr_un address = {AF_UNIX, "/dev/log"};
    char head[64];
    int head_size = snprintf(head, sizeof(head), "<%d>%s[%d]: ", LOG_DAEMON | severity, program, getpid());
    struct iovec parts[] = {{head, (size_t)head_size}, {(void *)text, size}};
    struct msghdr message = {
        .msg_name = (void *)&address, .msg_namelen = sizeof(address), .msg_iov = parts, .msg_iovlen = 2};
    return sendmsg(syslog_fd, &message, MSG_NOSIGNAL) > 0;
}

void log_line(const char *level, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    char line[1280];
    size_t size = (size_t)snprintf(line, sizeof(line), "%s: %s", program, level);
    size += text_escape(line + size, sizeof(line) - size, message, strlen(message), "");
    size_t start = strlen(program) + strlen(": ");
    int severity = *level == 'e' ? LOG_ERR : *level == 'w' ? LOG_WARNING : LOG_INFO;
    if (syslog_fd >= 0 && send_to_syslog(severity, line + start, size - start) && severity != LOG_ERR)
        return;
    line[size++] = '\n';
    /* One write, so that lines from several processes do not interleave. A log that fails has no one to tell.
     */
    if (write(STDERR_FILENO, line, size) < 0)
        return;
}
