#include "agent/decode/record.h"

#include "common/cursor.h"

static size_t words_for(uint64_t sample_type, uint64_t fields)
{
    size_t count = 0;
    for (uint64_t bits = sample_type & fields; bits; bits &= bits - 1)
        count++;
    return count * sizeof(uint64_t);
}

size_t record_time_offset(const struct record_layout *layout, struct perf_event_header header)
{
    uint64_t type = layout->sample_type;
    if (header.type == PERF_RECORD_SAMPLE)
        return sizeof(header) + words_for(type, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID);
    return header.size - words_for(type, PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                             PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER);
}

uint64_t call_chain_at(struct call_chain chain, size_t position)
{
    uint64_t address;
    memcpy(&address, chain.words + position * sizeof(address), sizeof(address));
    return address;
}

/* Markers divide the chain into parts. Those of a hypervisor or a guest mean nothing on this box. */
static void decode_chain(struct sample_record *sample, struct cursor *cursor)
{
    struct call_chain *part = NULL;
    for (uint64_t count = cursor_u64(cursor); count && !cursor->failed; count--) {
        uint64_t word = cursor_u64(cursor);
        if (word >= (uint64_t)PERF_CONTEXT_MAX) {
            part = word == (uint64_t)PERF_CONTEXT_KERNEL ? &sample->kernel
                   : word == (uint64_t)PERF_CONTEXT_USER ? &sample->user
                                                         : NULL;
            if (part)
                *part = (struct call_chain){.words = cursor->at};
        } else if (part && part->count < RECORD_FRAMES_MAX) {
            part->count++;
        }
    }
}

static void decode_reads(struct sample_record *sample, const struct record_layout *layout,
                         struct cursor *cursor)
{
    for (uint64_t member = 0, count = cursor_u64(cursor); member < count && !cursor->failed; member++) {
        uint64_t value = cursor_u64(cursor);
        for (size_t i = 0; i < layout->read_count; i++)
            sample->reads[i] = layout->reads[i] == member ? value : sample->reads[i];
    }
}

static void decode_sample(struct record *record, const struct record_layout *layout, uint16_t misc,
                          struct cursor *cursor)
{
    uint64_t type = layout->sample_type;
    struct sample_record *sample = &record->sample;
    cursor_take(cursor, words_for(type, PERF_SAMPLE_IDENTIFIER));
    const uint8_t *leaf = type & PERF_SAMPLE_IP ? cursor_take(cursor, sizeof(uint64_t)) : NULL;
    if (type & PERF_SAMPLE_TID) {
        record->pid = cursor_u32(cursor);
        record->tid = cursor_u32(cursor);
    }
    cursor_take(cursor, words_for(type, PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
                                            PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU));
    sample->period = type & PERF_SAMPLE_PERIOD ? cursor_u64(cursor) : layout->period;
    if (type & PERF_SAMPLE_READ)
        decode_reads(sample, layout, cursor);
    if (type & PERF_SAMPLE_CALLCHAIN)
        decode_chain(sample, cursor);
    sample->cgroup_id = type & PERF_SAMPLE_CGROUP ? cursor_u64(cursor) : 0;

    /* A kernel that cannot walk stacks still says where the CPU was. */
    unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    struct call_chain *part = mode == PERF_RECORD_MISC_KERNEL ? &sample->kernel
                              : mode == PERF_RECORD_MISC_USER ? &sample->user
                                                              : NULL;
    if (leaf && part && !part->count)
        *part = (struct call_chain){.words = leaf, .count = 1};
}

/* PERF_RECORD_MISC_MMAP_BUILD_ID is ignored: the agent does not ask for build ids, and the kernel leaks the
 * flag from profilers that do. */
static void decode_mapping(struct mapping_record *mapping, struct cursor *cursor)
{
    mapping->start = cursor_u64(cursor);
    mapping->size = cursor_u64(cursor);
    mapping->offset = cursor_u64(cursor);
    mapping->major = cursor_u32(cursor);
    mapping->minor = cursor_u32(cursor);
    mapping->inode = cursor_u64(cursor);
    mapping->generation = cursor_u64(cursor);
    cursor_take(cursor, 2 * sizeof(uint32_t)); /* protection and flags */
    mapping->path = cursor_string(cursor);
}

static enum record_kind decode_sideband(struct record *record, struct perf_event_header header,
                                        struct cursor *cursor)
{
    switch (header.type) {
    case PERF_RECORD_COMM:
        record->pid = cursor_u32(cursor);
        record->tid = cursor_u32(cursor);
        record->comm = cursor_string(cursor);
        return header.misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_COMM;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->pid = cursor_u32(cursor);
        record->parent.pid = cursor_u32(cursor);
        record->tid = cursor_u32(cursor);
        record->parent.tid = cursor_u32(cursor);
        return header.type == PERF_RECORD_FORK ? RECORD_FORK : RECORD_EXIT;
    case PERF_RECORD_MMAP2:
        record->pid = cursor_u32(cursor);
        record->tid = cursor_u32(cursor);
        decode_mapping(&record->mapping, cursor);
        return RECORD_MAPPING;
    case PERF_RECORD_KSYMBOL:
        record->ksymbol.start = cursor_u64(cursor);
        record->ksymbol.size = cursor_u32(cursor);
        cursor_u16(cursor); /* BPF, or other generated code */
        record->ksymbol.removed = cursor_u16(cursor) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
        record->ksymbol.name = cursor_string(cursor);
        return RECORD_KSYMBOL;
    case PERF_RECORD_BPF_EVENT:
        record->bpf.unloaded = cursor_u16(cursor) == PERF_BPF_EVENT_PROG_UNLOAD;
        cursor_u16(cursor); /* flags */
        record->bpf.id = cursor_u32(cursor);
        cursor_read(cursor, record->bpf.tag, sizeof(record->bpf.tag));
        return RECORD_BPF;
    case PERF_RECORD_CGROUP:
        record->cgroup.id = cursor_u64(cursor);
        record->cgroup.path = cursor_string(cursor);
        return RECORD_CGROUP;
    case PERF_RECORD_LOST:
        cursor_u64(cursor); /* the event's id */
        record->lost = cursor_u64(cursor);
        return RECORD_LOST;
    case PERF_RECORD_LOST_SAMPLES:
        record->lost = cursor_u64(cursor);
        return RECORD_LOST;
    case PERF_RECORD_THROTTLE:
        return RECORD_THROTTLE;
    default:
        return RECORD_UNUSED;
    }
}

/* For the records that do not name their task themselves. */
static void decode_actor(struct record *record, const struct record_layout *layout,
                         struct perf_event_header header, const uint8_t *bytes, size_t size)
{
    if (!(layout->sample_type & PERF_SAMPLE_TID))
        return;
    struct cursor cursor = cursor_over(bytes, size);
    cursor_take(&cursor, record_time_offset(layout, header) - sizeof(uint64_t));
    record->pid = cursor_u32(&cursor);
    record->tid = cursor_u32(&cursor);
}

void record_decode(struct record *record, const struct record_layout *layout, const uint8_t *bytes,
                   size_t size)
{
    struct perf_event_header header;
    struct cursor cursor = cursor_over(bytes, size);
    cursor_read(&cursor, &header, sizeof(header));

    struct cursor time = cursor_over(bytes, size);
    cursor_take(&time, record_time_offset(layout, header));
    *record = (struct record){.kind = RECORD_SAMPLE, .time_ns = cursor_u64(&time), .sample = {0}};

    if (header.type == PERF_RECORD_SAMPLE)
        decode_sample(record, layout, header.misc, &cursor);
    else
        record->kind = decode_sideband(record, header, &cursor);
    if (record->kind == RECORD_KSYMBOL || record->kind == RECORD_BPF)
        decode_actor(record, layout, header, bytes, size);
    if (cursor.failed || time.failed)
        record->kind = RECORD_MALFORMED;
}

unsigned record_fate(struct perf_event_header header, uint64_t first, uint64_t second, uint32_t pid,
                     uint32_t tid)
{
    switch (header.type) {
    case PERF_RECORD_COMM:
        if (header.misc & PERF_RECORD_MISC_COMM_EXEC)
            return (uint32_t)first == pid ? TASK_REPLACED : 0;
        return first >> 32 == tid ? TASK_RENAMED : 0;
    case PERF_RECORD_FORK:
        return (uint32_t)second == tid || (uint32_t)second == pid ? TASK_REPLACED : 0;
    case PERF_RECORD_EXIT:
        return (uint32_t)second == tid ? TASK_EXITS : 0;
    default:
        return 0;
    }
}
