/* Reads many rings as one stream of records in time order.
 *
 * Sideband arrives on the CPU where the act happened, so a sample on one CPU may depend on a mapping in
 * another's ring. Whatever caused a record was written before that record's time, so everything up to a
 * time that was read before the rings' heads is complete. */
#pragma once

#include "agent/linux/ring.h"
#include "agent/pipeline/decode/record.h"
#include "common/arena.h"

struct ring_reader {
    struct ring ring;
    struct record_layout layout;
    unsigned cpu;
    uint16_t stream;
    bool sideband;
    bool audit;       /* sideband of its own for BPF programs */
    bool crowded;     /* the ring was so full at the last round that the kernel may have lost records */
    bool owes_report; /* it was, and has had no record since, with which the kernel would report the loss */
    bool missed;      /* samples have been lost since the last one */
    uint64_t reads[SAMPLE_READS_MAX]; /* as the last sample gave them */
    int member_fds[SAMPLE_READS_MAX + BRANCH_SLOTS_MAX];
    size_t member_count;
    uint32_t first_steal_ticks; /* of its CPU */
    uint64_t counted;           /* what its event read when it was last asked */
    uint64_t head;
    uint64_t previous_head;
    uint64_t skipped; /* the records past `head` that the ration leaves out, and where they end */
    uint64_t skipped_end;
    uint64_t next_ns;
    uint64_t peeked;
};

struct ring_merge {
    struct ring_reader *readers;
    size_t count;
    struct ring_reader **heap;
    uint8_t *scratch;
    size_t stack_bytes;
    uint32_t ration; /* if it is not 0, a round hands on no more of a ring's records of tasks than this */
    const struct ring_reader *current; /* of the record that is being handed on */
};

typedef void record_handler(void *context, const struct record *record);

/* The caller fills in the readers, and may open and close their rings between rounds. A sample may
 * carry `stack_bytes` of its stack. */
void ring_merge_init(struct ring_merge *merge, struct arena *arena, size_t count, size_t stack_bytes);

/* Hands on every record up to now_ns. A sample's reads become what was counted since the sample before. A
 * sideband ring that was full ends with a RECORD_GAP, because the kernel reports a loss only with the next
 * record that fits. A RECORD_GAP also marks where a reported loss began. A ring that holds more than the
 * ration ends with a RECORD_LOST for the rest. */
void ring_merge_round(struct ring_merge *merge, int64_t now_ns, record_handler *handle, void *context);

/* Whether a ring of samples may have lost some that it has not reported yet. */
bool ring_merge_owes_report(const struct ring_merge *merge);

/* What the unread records say will happen to a thread: a set of enum task_fate. */
unsigned ring_merge_look_ahead(const struct ring_merge *merge, uint32_t pid, uint32_t tid);

/* Visits each range that they say a process will map. */
void ring_merge_peek_mappings(const struct ring_merge *merge, uint32_t pid, range_visitor *visit,
                              void *context);

/* Visits the id of each program whose load has been recorded since the last call. Returns whether the audit
 * rings have anything unread. */
bool ring_merge_peek_loads(struct ring_merge *merge, void (*visit)(void *context, uint32_t id),
                           void *context);
