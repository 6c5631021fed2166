/* Aggregation and encoding, checked by a reader that is written from the schema's comments alone. */
#include <zstd.h>

#include "agent/pipeline/encode/encoder.h"
#include "agent/session/budget.h"
#include "common/hash.h"
#include "tests/unit/unit.h"

/* Sums over samples, which do not depend on how they were grouped or ordered. */
struct fingerprint {
    uint64_t samples;
    uint64_t by_samples;
    uint64_t by_weight;
    uint64_t batches;
};

static uint64_t hash_frame(uint64_t hash, const void *module, size_t size, uint64_t offset)
{
    return hash_word(hash_bytes(hash, module, size), offset);
}

static void enter(struct fingerprint *sum, uint64_t user, uint64_t kernel, WireBytes comm, uint32_t cpu,
                  uint64_t samples, uint64_t weight)
{
    uint64_t hash = hash_bytes(hash_word(hash_word(user, 1), kernel) + cpu, comm.data, comm.len);
    sum->samples += samples;
    sum->by_samples += hash * samples;
    sum->by_weight += hash * weight;
}

static void read_profile(struct fingerprint *sum, const WireProfile *profile)
{
    static uint64_t stacks[PROFILE_ROWS_MAX + 1];
    uint64_t prefixes[WIRE_STACK_MAX + 1] = {0};
    uint64_t offsets[256] = {0};
    for (size_t stack = 0, frame = 0; stack < profile->n_stack_shared; stack++) {
        size_t depth = profile->stack_shared[stack];
        for (uint32_t i = 0; i < profile->stack_fresh[stack]; i++, frame++, depth++) {
            uint32_t module = profile->frame_module[frame];
            offsets[module] += (uint64_t)profile->frame_offset_delta[frame];
            WireBytes name = profile->modules[module]->name;
            prefixes[depth + 1] = hash_frame(prefixes[depth], name.data, name.len, offsets[module]);
        }
        stacks[stack + 1] = prefixes[depth];
    }
    int64_t user = 0;
    for (size_t i = 0; i < profile->n_row_samples; i++) {
        user += profile->row_user_stack_delta[i];
        enter(sum, stacks[user], stacks[profile->row_kernel_stack[i]],
              profile->tasks[profile->row_task[i]]->comm, profile->row_cpu[i], profile->row_samples[i],
              profile->period ? profile->period * profile->row_samples[i] : profile->row_weight[i]);
    }
}

static void receive(void *context, const struct batch_header *sent, const uint8_t *bytes)
{
    static uint8_t inflated[MIB];
    struct fingerprint *sum = context;
    struct batch_header header;
    struct error error;
    assert_int_equal(batch_check(&header, bytes, batch_bytes(sent), &error), 0);
    size_t size =
        ZSTD_decompress(inflated, sizeof(inflated), bytes + batch_header_bytes(&header), header.body_bytes);
    assert_int_equal(size, header.inflated_bytes);
    WireBatch *batch = perfmote__v1__batch__unpack(NULL, size, inflated);
    REQUIRE(batch);
    read_profile(sum, batch->profile);
    assert_int_equal(header.sequence, sum->batches++);
    assert_int_equal(header.items_total, sum->samples);
    assert_int_equal(batch->health->samples_seen, sum->samples);
    perfmote__v1__batch__free_unpacked(batch, NULL);
}

static uint64_t draw_frames(struct frames *frames, uint64_t *seed, uint32_t variety)
{
    static const struct code codes[] = {{.name = "app"}, {.name = "libc.so"}, {.name = "[kernel]"}};
    uint64_t hash = 0;
    frames->count = draw(seed, 50) ? draw(seed, 6) : RECORD_FRAMES_MAX;
    for (size_t i = frames->count; i-- > 0;) {
        frames->at[i] =
            (struct frame){&codes[draw(seed, COUNT_OF(codes))], (uint64_t)draw(seed, variety) << 9};
        hash = hash_frame(hash, frames->at[i].code->name, strlen(frames->at[i].code->name),
                          frames->at[i].offset);
    }
    return hash;
}

/* Returns how many batches it took. */
static uint64_t round_trip(uint64_t seed, uint32_t variety, uint32_t periods, size_t batch_bytes)
{
    static struct encoder encoder;
    static struct attributed_sample sample;
    struct arena arena = test_arena();
    struct profile profile;
    struct fingerprint sent = {0};
    struct fingerprint received = {0};
    struct books books = {0};
    profile_init(&profile, &arena, 768, 0, 1);
    profile.streams[0] = (struct sample_stream){"cycles", .continuous = true};
    encoder_init(&encoder, &arena, &profile, &books, batch_bytes);
    assert_int_equal(sealer_start(&encoder.sealer, "box", sealer_draw_origin(),
                                  (struct batch_outlet){receive, &received}, &(struct error){{0}}),
                     0);
    encoder.device = (struct device_facts){.arch = "arch", .kernel = "kernel", .labels = &(struct labels){0}};
    for (int i = 0; i < 3000; i++) {
        sample = (struct attributed_sample){&"abcd"[draw(&seed, 4)], "/", draw(&seed, 3),
                                            1000 + draw(&seed, periods), .reads = NULL};
        uint64_t user = draw_frames(&sample.user, &seed, variety);
        enter(&sent, user, draw_frames(&sample.kernel, &seed, variety), wire_text(sample.comm), sample.cpu, 1,
              sample.period);
        if (profile_add(&profile, &sample, 0))
            continue;
        encoder.sink.take_profile(&encoder.sink, &profile, (struct time_span){0}, NULL);
        profile_clear(&profile);
        assert_true(profile_add(&profile, &sample, 0));
    }
    encoder.sink.take_profile(&encoder.sink, &profile, (struct time_span){0}, NULL);
    assert_memory_equal(&sent, &received, offsetof(struct fingerprint, batches));
    return received.batches;
}

TEST(every_sample_reaches_the_wire_with_its_stack_and_weight)
{
    for (uint64_t seed = 0; seed < 12; seed++)
        assert_true(round_trip(seed, 1U << (seed % 4 * 10), 1 + seed % 3, 36 * KIB) > 1);
}

TEST(a_profile_too_large_for_one_batch_is_split_and_loses_nothing)
{
    assert_true(round_trip(1, 1U << 30, 9, 3 * KIB) > 3 * round_trip(1, 1U << 30, 9, 64 * KIB));
}

TEST(the_budgets_parts_add_up_and_the_stated_least_is_exact)
{
    for (unsigned cpus = 1; cpus <= 256; cpus *= 4) {
        struct settings settings = {.memory_bytes = 1};
        struct budget budget;
        struct error error;
        for (unsigned cpu = 0; cpu < cpus; cpu++)
            cpus_add(&settings.present, 2 * cpu);
        settings.sampled = settings.present;
        assert_true(budget_plan(&budget, &settings, &(struct counter_plan){0}, &error) < 0);
        size_t least = budget.least_bytes;
        settings.memory_bytes = least - 1;
        assert_true(budget_plan(&budget, &settings, &(struct counter_plan){0}, &error) < 0);
        for (settings.memory_bytes = least;
             settings.memory_bytes < LESSER(UINT64_C(4096) * MIB, SIZE_MAX / 2);
             settings.memory_bytes += settings.memory_bytes / 3) {
            assert_int_equal(budget_plan(&budget, &settings, &(struct counter_plan){0}, &error), 0);
            size_t sum = 0;
            for (int part = 0; part < BUDGET_PARTS; part++) {
                assert_true(budget.allotment.parts[part] <= settings.memory_bytes);
                sum += budget.allotment.parts[part];
            }
            assert_int_equal(sum, settings.memory_bytes);
        }
    }
}

RUN_TESTS(CASE(every_sample_reaches_the_wire_with_its_stack_and_weight),
          CASE(a_profile_too_large_for_one_batch_is_split_and_loses_nothing),
          CASE(the_budgets_parts_add_up_and_the_stated_least_is_exact))
