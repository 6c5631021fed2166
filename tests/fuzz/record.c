/* The decoder of perf records, under any layout. An input is the layout's fields, then one record.
 * Fuzz for 10 minutes. */
#include "agent/pipeline/decode/record.h"

#include "tests/fuzz/fuzz.h"

struct bounds {
    const uint8_t *start;
    size_t size;
};

static void require_inside(struct bounds record, const void *part, size_t size)
{
    size_t offset = (uintptr_t)part - (uintptr_t)record.start;
    FUZZ_REQUIRE(!size || (offset <= record.size && size <= record.size - offset));
}

static struct record_layout read_layout(struct cursor *input)
{
    struct record_layout layout = {.sample_type = cursor_u32(input)};
    layout.branches.sample_type = cursor_u32(input);
    layout.read_format = cursor_u8(input);
    uint8_t flags = cursor_u8(input);
    layout.captured = flags & 1;
    layout.no_sample_id = flags & 2;
    layout.build_ids = flags & 4;
    layout.read_count = (flags >> 4) % (SAMPLE_READS_MAX + 1);
    layout.interrupt_registers = cursor_u8(input);
    layout.user_registers = (UINT64_C(1) << layout.interrupt_registers % 64) - 1;
    layout.branches.counter_width = cursor_u8(input) % BRANCH_COUNTER_WIDTH_MAX + 1;
    layout.branches.slots = LESSER(64 / layout.branches.counter_width, BRANCH_SLOTS_MAX);
    cursor_read(input, layout.reads, sizeof(layout.reads));
    return layout;
}

static void check_sample(struct bounds bounds, const struct sample_record *sample,
                         const struct record_layout *layout)
{
    FUZZ_REQUIRE(sample->kernel.count <= RECORD_FRAMES_MAX && sample->user.count <= RECORD_FRAMES_MAX);
    require_inside(bounds, sample->kernel.words, sample->kernel.count * sizeof(uint64_t));
    require_inside(bounds, sample->user.words, sample->user.count * sizeof(uint64_t));
    require_inside(bounds, sample->state.stack, sample->state.stack_bytes);
    require_inside(bounds, sample->state.registers,
                   record_words_for(sample->state.register_mask, UINT64_MAX));
    require_inside(bounds, sample->leaf, sample->leaf ? sizeof(uint64_t) : 0);
    require_inside(bounds, sample->values.bytes, (size_t)sample->values.count * sample->values.stride);
    require_inside(bounds, sample->branches.entries, sample->branches.count * BRANCH_ENTRY_BYTES);
    for (size_t i = 0; i < sample->branches.count; i++) {
        struct branch branch = branch_stack_at(&sample->branches, i);
        uint64_t value;
        for (unsigned slot = 0; slot < layout->branches.slots; slot++)
            FUZZ_REQUIRE(!branch_counter(&branch, &layout->branches, slot, &value) ||
                         (value + 1) >> layout->branches.counter_width == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct cursor input = cursor_over(bytes, size);
    struct record_layout layout = read_layout(&input);
    struct bounds bounds = {input.at, LESSER(input.left, UINT16_MAX)};
    struct record record;
    record_decode(&record, &layout, bounds.start, bounds.size);
    const char *text = record.kind == RECORD_COMM || record.kind == RECORD_EXEC ? record.comm
                       : record.kind == RECORD_MAPPING                          ? record.mapping.path
                       : record.kind == RECORD_KSYMBOL                          ? record.ksymbol.name
                       : record.kind == RECORD_CGROUP                           ? record.cgroup.path
                                                                                : NULL;
    if (text)
        require_inside(bounds, text, strlen(text) + 1);
    if (record.kind == RECORD_MAPPING)
        require_inside(bounds, record.mapping.build_id, record.mapping.build_id_size);
    if (record.kind == RECORD_DEFERRED_CHAIN)
        require_inside(bounds, record.deferred.user.words, record.deferred.user.count * sizeof(uint64_t));
    if (record.kind == RECORD_SAMPLE)
        check_sample(bounds, &record.sample, &layout);
    return 0;
}
