#include "agent/box/stack_rest.h"

#include "agent/files/process_job.h"

const uint8_t *stack_rest_word(struct stack_rest *rest, struct files *files, const struct record *record,
                               uint32_t round, uint64_t address)
{
    uint64_t skipped = address % sizeof(rest->bytes);
    if (rest->tid != record->tid || rest->round != round || rest->start != address - skipped) {
        rest->tid = record->tid;
        rest->round = round;
        rest->start = address - skipped;
        rest->is_readable =
            files_read_memory(files, record->pid, record->tid, rest->start, rest->bytes, sizeof(rest->bytes));
    }
    return rest->is_readable ? rest->bytes + skipped : NULL;
}
