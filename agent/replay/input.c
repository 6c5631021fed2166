#include "agent/replay/input.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/linux/small_file.h"
#include "agent/replay/progress.h"
#include "common/hash.h"

enum {
    LAST_WORDS_MS = 3000
};

int scratch_open(struct error *error)
{
    const char *chosen = getenv("TMPDIR");
    const char *const folders[] = {chosen && *chosen ? chosen : "/var/tmp", "/tmp"};
    for (size_t i = 0; i < (folders[0] == chosen ? 1 : COUNT_OF(folders)); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/perfmote-XXXXXX", folders[i]);
        int fd = mkostemp(path, O_CLOEXEC);
        if (fd >= 0) {
            unlink(path);
            return fd;
        }
    }
    return error_set(
        error, errno,
        "a piped or compressed capture needs a scratch file, and none can be made in %s: %m. Set "
        "TMPDIR to a folder that can be written",
        folders[0]);
}

int scratch_append(int fd, const void *bytes, size_t size, struct error *error)
{
    int result = file_write_all(fd, bytes, size);
    return result < 0 ? error_set(error, -result,
                                  "cannot write the scratch file: %s. Set TMPDIR to a folder with more room",
                                  strerror(-result))
                      : 0;
}

/* Ctrl-C on `perf record -o - | perfmote replay -` is meant for perf, which then still has data to write. So
 * the first SIGINT only ends a pipe that falls silent. */
static int copy_stream(struct input *input, int stream, uint8_t *buffer, struct error *error)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    struct pollfd fds[] = {{.fd = stream, .events = POLLIN},
                           {.fd = signalfd(-1, &interrupt, SFD_CLOEXEC), .events = POLLIN}};
    if (fds[1].fd >= 0)
        sigprocmask(SIG_BLOCK, &interrupt, NULL);
    struct progress progress = progress_start();
    int result = 0;
    for (int timeout_ms = -1; result == 0 && poll(fds, COUNT_OF(fds), timeout_ms) != 0;) {
        if (fds[1].revents && read(fds[1].fd, buffer, sizeof(struct signalfd_siginfo)) > 0) {
            file_close(&fds[1].fd);
            sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
            timeout_ms = LAST_WORDS_MS;
        }
        if (!fds[0].revents)
            continue;
        ssize_t size = read(stream, buffer, WINDOW_BYTES);
        if (size == 0)
            break;
        if (size < 0)
            result = error_set(error, errno, "cannot read %s: %m", input->name);
        else
            result = scratch_append(input->fd, buffer, (size_t)size, error);
        bool hopeless = !input->size && size >= 4 && memcmp(buffer, "PERF", 4) != 0;
        input->size += (uint64_t)GREATER(size, 0);
        if (hopeless) /* it may never end */
            break;
        progress_show(&progress, "receiving", input->size, 0);
    }
    progress_clear(&progress);
    file_close(&fds[1].fd);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
    return result;
}

int input_open(struct input *input, const char *path, uint8_t buffer[WINDOW_BYTES], struct error *error)
{
    bool standard = strcmp(path, "-") == 0;
    *input = (struct input){.name = standard ? "standard input" : path, .fd = -1};
    int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    int result = 0;
    if (fd < 0 || fstat(fd, &status) < 0) {
        result = error_set(error, errno, "cannot open %s: %m%s", input->name,
                           errno == EACCES ? ". perf lets only its own user read a capture" : "");
    } else if (S_ISREG(status.st_mode)) {
        input->fd = fd;
        input->size = (uint64_t)status.st_size;
        return 0;
    } else if (S_ISDIR(status.st_mode)) {
        result = error_set(error, EISDIR,
                           "%s is a folder. Those that `perf record --threads` and `--kcore` write are not "
                           "supported; record without these flags",
                           input->name);
    } else if (isatty(fd)) {
        result = error_set(error, ENOTTY, "%s is a terminal; pipe `perf record -o -` into it, or name a file",
                           input->name);
    } else {
        input->fd = scratch_open(error);
        result = input->fd < 0 ? input->fd : copy_stream(input, fd, buffer, error);
    }
    file_close(&fd);
    return result;
}

/* In four lanes, since one would spend its time waiting for each product. */
int input_digest(const struct input *input, uint8_t digest[16], uint8_t buffer[WINDOW_BYTES],
                 struct error *error)
{
    uint64_t lanes[4] = {input->size, 1, 2, 3};
    struct window window = {.bytes = buffer, .capacity = WINDOW_BYTES};
    struct progress progress = progress_start();
    uint64_t offset = 0;
    for (size_t size; offset < input->size; offset += size) {
        size = LESSER(input->size - offset, WINDOW_BYTES);
        if (!window_fill(&window, input->fd, offset, size, input->size))
            break;
        memset(buffer + size, 0, round_up(size, sizeof(lanes)) - size);
        for (size_t at = 0; at < size; at += sizeof(lanes)) {
            uint64_t words[COUNT_OF(lanes)];
            memcpy(words, buffer + at, sizeof(words));
#pragma GCC unroll 4
            for (size_t i = 0; i < COUNT_OF(lanes); i++)
                lanes[i] = hash_word(lanes[i], words[i]) + (lanes[i] << 23 | lanes[i] >> 41);
        }
        progress_show(&progress, "reading", offset, input->size);
    }
    progress_clear(&progress);
    const uint64_t halves[] = {hash_bytes(0, lanes, sizeof(lanes)), hash_bytes(1, lanes, sizeof(lanes))};
    memcpy(digest, halves, sizeof(halves));
    return offset < input->size ? error_set(error, errno, "cannot read %s: %m", input->name) : 0;
}

const uint8_t *window_fill(struct window *window, int fd, uint64_t offset, size_t wanted, uint64_t end)
{
    if (offset > end || wanted > LESSER(end - offset, window->capacity))
        return NULL;
    errno = ENODATA; /* if the file has shrunk */
    ssize_t size = pread(fd, window->bytes, LESSER(end - offset, window->capacity), (off_t)offset);
    window->offset = offset;
    window->size = (uint32_t)GREATER(size, 0);
    return window->size >= wanted ? window->bytes : NULL;
}

void section_skip(struct section *section, uint64_t size)
{
    section->failed |= section->at > section->end || size > section->end - section->at;
    section->at = section->failed ? section->end : section->at + size;
}

void section_read(struct section *section, void *target, size_t size)
{
    const uint8_t *bytes = window_at(section->window, section->fd, section->at, size, section->end);
    section->failed |= !bytes;
    if (section->failed)
        memset(target, 0, size);
    else
        memcpy(target, bytes, size);
    section_skip(section, size);
}

uint32_t section_u32(struct section *section)
{
    uint32_t value;
    section_read(section, &value, sizeof(value));
    return value;
}

uint64_t section_u64(struct section *section)
{
    uint64_t value;
    section_read(section, &value, sizeof(value));
    return value;
}

void section_text(struct section *section, uint64_t size, char *text, size_t capacity)
{
    size_t kept = LESSER(size, capacity - 1);
    section_read(section, text, kept);
    text[kept] = '\0';
    section_skip(section, size - kept);
}

void section_string(struct section *section, char *text, size_t capacity)
{
    section_text(section, section_u32(section), text, capacity);
}
