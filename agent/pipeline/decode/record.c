#include "agent/pipeline/decode/record.h"

#include "agent/linux/cgroupfs.h"

/* PERF_CONTEXT_USER_DEFERRED and PERF_RECORD_CALLCHAIN_DEFERRED, which headers before Linux 6.19 lack. */
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define TYPE_CALLCHAIN_DEFERRED 22

/* It walks `fields`, which is a constant, so that the loop unrolls into a few shifts. */
static inline size_t words_for(uint64_t sample_type, uint64_t fields)
{
    size_t count = 0;
#pragma GCC unroll 8
    for (; fields; fields &= fields - 1)
        count += (sample_type & fields & -fields) != 0;
    return count * sizeof(uint64_t);
}

size_t record_words_for(uint64_t sample_type, uint64_t fields)
{
    return words_for(sample_type, fields);
}

size_t record_time_offset(const struct record_layout *layout, struct perf_event_header header)
{
    uint64_t type = layout->sample_type;
    if (header.type == PERF_RECORD_SAMPLE)
        return sizeof(header) + words_for(type, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID);
    return header.size - words_for(type, PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                             PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER);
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
            if (word == CONTEXT_USER_DEFERRED && count == 2) { /* it and its cookie end the chain */
                sample->cookie = cursor_u64(cursor);
                return;
            }
        } else if (part && part->count < RECORD_FRAMES_MAX) {
            part->count++;
        }
    }
}

static const uint8_t *take_array(struct cursor *cursor, uint64_t count, size_t item_bytes)
{
    return cursor_take(cursor, LESSER(count, UINT16_MAX) * item_bytes);
}

/* In a group the times come once, before the members. Otherwise they lie between the value and its id. */
static void decode_reads(struct sample_record *sample, const struct record_layout *layout,
                         struct cursor *cursor)
{
    uint64_t format = layout->captured ? layout->read_format : PERF_FORMAT_GROUP;
    size_t times = words_for(format, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
    uint64_t count = 1;
    size_t id_offset = sizeof(uint64_t) + times;
    if (format & PERF_FORMAT_GROUP) {
        count = cursor_u64(cursor);
        cursor_take(cursor, times);
        id_offset = sizeof(uint64_t);
    }
    size_t stride = id_offset + words_for(format, PERF_FORMAT_ID | PERF_FORMAT_LOST);
    const uint8_t *bytes = take_array(cursor, count, stride);
    if (!bytes)
        return;
    sample->values = (struct read_values){bytes, (uint16_t)count, (uint8_t)stride,
                                          format & PERF_FORMAT_ID ? (uint8_t)id_offset : 0};
    for (size_t i = 0; i < layout->read_count; i++)
        sample->reads[i] = record_word(bytes, count * stride, layout->reads[i] * stride);
}

/* The fields that lie between the branch stack and the cgroup. */
#define MACHINE_STATE                                                                                        \
    (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC |       \
     PERF_SAMPLE_TRANSACTION | PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_PHYS_ADDR)

/* Registers are absent if their ABI is 0, and a stack's used size if it has no room at all. */
static void decode_machine_state(struct user_state *state, const struct record_layout *layout,
                                 struct cursor *cursor)
{
    uint64_t type = layout->sample_type;
    uint64_t abi = type & PERF_SAMPLE_REGS_USER ? cursor_u64(cursor) : 0;
    const uint8_t *registers =
        abi ? cursor_take(cursor, (size_t)__builtin_popcountll(layout->user_registers) * sizeof(uint64_t))
            : NULL;
    uint64_t stack_bytes = type & PERF_SAMPLE_STACK_USER ? cursor_u64(cursor) : 0;
    const uint8_t *stack = stack_bytes ? take_array(cursor, stack_bytes, 1) : NULL;
    uint64_t used_bytes = stack ? cursor_u64(cursor) : 0;
    if (stack && abi)
        *state = (struct user_state){
            registers,   layout->user_registers,
            stack,       LESSER(used_bytes, stack_bytes),
            stack_bytes, abi == PERF_SAMPLE_REGS_ABI_32 ? sizeof(uint32_t) : sizeof(uint64_t)};
    if (type & PERF_SAMPLE_WEIGHT_TYPE)
        cursor_u64(cursor);
    cursor_take(cursor, words_for(type, PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION));
    if (type & PERF_SAMPLE_REGS_INTR && cursor_u64(cursor))
        take_array(cursor, layout->interrupt_registers, sizeof(uint64_t));
    cursor_take(cursor, words_for(type, PERF_SAMPLE_PHYS_ADDR));
}

/* Whether the rest of the record is exactly the fields that follow a branch stack. */
static bool is_after_branches(const struct record_layout *layout, struct cursor cursor)
{
    uint64_t type = layout->sample_type;
    decode_machine_state(&(struct user_state){0}, layout, &cursor);
    cursor_take(&cursor, words_for(type, PERF_SAMPLE_CGROUP | PERF_SAMPLE_DATA_PAGE_SIZE |
                                             PERF_SAMPLE_CODE_PAGE_SIZE));
    if (type & PERF_SAMPLE_AUX)
        take_array(&cursor, cursor_u64(&cursor), 1);
    return !cursor.failed && !cursor.left;
}

/* An empty stack has its hw_idx, and a missing one has not. Only the record's size tells the two apart. */
static void decode_branches(struct branch_stack *stack, const struct record_layout *layout,
                            struct cursor *cursor)
{
    uint64_t type = layout->branches.sample_type;
    uint64_t count = cursor_u64(cursor);
    if (type & PERF_SAMPLE_BRANCH_HW_INDEX && (count || !is_after_branches(layout, *cursor)))
        cursor_u64(cursor);
    stack->layout = &layout->branches;
    stack->entries = take_array(cursor, count, BRANCH_ENTRY_BYTES);
    stack->counters = type & BRANCH_SAMPLE_COUNTERS ? take_array(cursor, count, sizeof(uint64_t)) : NULL;
    stack->count = cursor->failed ? 0 : count;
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
    cursor_take(cursor, words_for(type, PERF_SAMPLE_TIME));
    sample->address = type & PERF_SAMPLE_ADDR ? cursor_u64(cursor) : 0;
    cursor_take(cursor, words_for(type, PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
    if (type & PERF_SAMPLE_CPU)
        record->cpu = (uint32_t)cursor_u64(cursor);
    sample->period = type & PERF_SAMPLE_PERIOD ? cursor_u64(cursor) : layout->period;
    if (type & PERF_SAMPLE_READ)
        decode_reads(sample, layout, cursor);
    if (type & PERF_SAMPLE_CALLCHAIN)
        decode_chain(sample, cursor);
    if (type & PERF_SAMPLE_RAW)
        cursor_take(cursor, cursor_u32(cursor));
    if (type & PERF_SAMPLE_BRANCH_STACK)
        decode_branches(&sample->branches, layout, cursor);
    if (type & MACHINE_STATE)
        decode_machine_state(&sample->state, layout, cursor);
    sample->cgroup_id = type & PERF_SAMPLE_CGROUP ? cgroupfs_inode(cursor_u64(cursor)) : 0;
    sample->leaf = leaf;

    /* A kernel that cannot walk stacks still says where the CPU was. */
    unsigned mode = sample->mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    struct call_chain *part = mode == PERF_RECORD_MISC_KERNEL ? &sample->kernel
                              : mode == PERF_RECORD_MISC_USER ? &sample->user
                                                              : NULL;
    if (leaf && part && !part->count)
        *part = (struct call_chain){.words = leaf, .count = 1};
}

/* The kernel leaks PERF_RECORD_MISC_MMAP_BUILD_ID from other profilers, so the flag alone is not believed.
 * `perf inject` adds ids that no event asked for; their size is no disk's major number. */
static void decode_file(struct mapping_record *mapping, const struct record_layout *layout, uint16_t misc,
                        struct cursor *cursor)
{
    mapping->major = cursor_u32(cursor);
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID &&
        (layout->build_ids || (layout->captured && mapping->major == RECORD_BUILD_ID_MAX))) {
        mapping->build_id = cursor_take(cursor, RECORD_BUILD_ID_MAX);
        mapping->build_id_size = LESSER((uint8_t)mapping->major, RECORD_BUILD_ID_MAX);
        mapping->major = 0;
    } else {
        mapping->minor = cursor_u32(cursor);
        mapping->inode = cursor_u64(cursor);
        mapping->generation = cursor_u64(cursor);
    }
    cursor_take(cursor, 2 * sizeof(uint32_t)); /* protection and flags */
}

static void decode_mapping(struct mapping_record *mapping, const struct record_layout *layout,
                           struct perf_event_header header, struct cursor *cursor)
{
    mapping->start = cursor_u64(cursor);
    mapping->size = cursor_u64(cursor);
    mapping->offset = cursor_u64(cursor);
    if (header.type == PERF_RECORD_MMAP2)
        decode_file(mapping, layout, header.misc, cursor);
    mapping->path = cursor_string(cursor);
    mapping->mode = header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    mapping->is_data = header.misc & PERF_RECORD_MISC_MMAP_DATA;
}

static enum record_kind decode_sideband(struct record *record, const struct record_layout *layout,
                                        struct perf_event_header header, struct cursor *cursor)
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
        record->parent.made_up = header.misc & PERF_RECORD_MISC_FORK_EXEC;
        return header.type == PERF_RECORD_FORK ? RECORD_FORK : RECORD_EXIT;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        record->pid = cursor_u32(cursor);
        record->tid = cursor_u32(cursor);
        decode_mapping(&record->mapping, layout, header, cursor);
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
        record->cgroup.id = cgroupfs_inode(cursor_u64(cursor));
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
    case TYPE_CALLCHAIN_DEFERRED: {
        record->deferred.cookie = cursor_u64(cursor);
        uint64_t count = cursor_u64(cursor);
        record->deferred.user = (struct call_chain){take_array(cursor, count, sizeof(uint64_t)),
                                                    LESSER(count, RECORD_FRAMES_MAX)};
        return RECORD_DEFERRED_CHAIN;
    }
    default:
        return RECORD_UNUSED;
    }
}

/* For the records that do not name their task themselves. */
static void decode_actor(struct record *record, const struct record_layout *layout,
                         struct perf_event_header header, const uint8_t *bytes, size_t size)
{
    if (!(layout->sample_type & PERF_SAMPLE_TID) || layout->no_sample_id)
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
    *record = (struct record){.kind = RECORD_SAMPLE, .sample = {0}};
    if (layout->sample_type & PERF_SAMPLE_TIME &&
        (header.type == PERF_RECORD_SAMPLE || !layout->no_sample_id)) {
        cursor_take(&time, record_time_offset(layout, header));
        record->time_ns = cursor_u64(&time);
    }

    if (header.type == PERF_RECORD_SAMPLE)
        decode_sample(record, layout, header.misc, &cursor);
    else
        record->kind = decode_sideband(record, layout, header, &cursor);
    if (record->kind == RECORD_KSYMBOL || record->kind == RECORD_BPF || record->kind == RECORD_DEFERRED_CHAIN)
        decode_actor(record, layout, header, bytes, size);
    if (cursor.failed || (time.failed && record->kind != RECORD_UNUSED))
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
    case PERF_RECORD_LOST:
        return TASK_UNSEEN;
    default:
        return 0;
    }
}
