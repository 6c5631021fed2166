#include "agent/unwind/stack_rest.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/descriptor.h"

/* Router kernels are often built without process_vm_readv. */
static bool read_piece(struct stack_rest *rest)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%u/mem", rest->tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_whole =
        fd >= 0 && pread(fd, rest->bytes, sizeof(rest->bytes), (off_t)rest->start) == sizeof(rest->bytes);
    file_close(&fd);
    return is_whole;
}

const uint8_t *stack_rest_word(struct stack_rest *rest, uint32_t tid, uint32_t round, uint64_t address)
{
    uint64_t skipped = address % sizeof(rest->bytes);
    if (rest->tid != tid || rest->round != round || rest->start != address - skipped) {
        rest->tid = tid;
        rest->round = round;
        rest->start = address - skipped;
        rest->is_readable = read_piece(rest);
    }
    return rest->is_readable ? rest->bytes + skipped : NULL;
}
