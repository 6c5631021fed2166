#include "agent/sources/samples/ring_sizes.h"

#include <unistd.h>

#include "agent/linux/rights.h"

enum {
    COPY_BYTES_MIN = 4 * KIB,
    COPY_BYTES_USUAL = 8 * KIB,
    SAMPLE_BYTES = 400, /* without the copy */
    /* How long a ring lasts on a busy CPU. More than the usual copy is taken only where it is at ease. */
    LEAST_MS = 100,
    AT_EASE_MS = 300,
    /* Where that takes a small ring only, it also outlasts the first reading of a few programs from
     * compressed flash. */
    AMPLE_MS = 600,
    AMPLE_RING_BYTES_MAX = 512 * KIB,
    ASSUMED_HZ = 1000, /* with a period */
    /* With the other rings, within the 516K a CPU that the kernel lets anyone lock. */
    RING_BYTES_FREE = 256 * KIB,
    RING_BYTES_MAX = 16 * MIB,
    USUAL_SAMPLE_BYTES = 168,
    OTHER_SAMPLES_LEAST = 64, /* that the ring of an event of --also-sample holds */
};

static size_t bytes_for(const struct settings *settings, size_t copy_bytes, size_t ms)
{
    size_t samples = (settings->period ? ASSUMED_HZ : settings->frequency) * ms / 1000;
    return GREATER(samples, 7) * (copy_bytes + SAMPLE_BYTES);
}

struct stack_copies ring_sizes_copies(const struct settings *settings, const struct counter_plan *plan,
                                      size_t ring_bytes_max)
{
    uint32_t streams = sample_group_streams(plan);
    size_t cpus = GREATER(cpus_count(&settings->sampled), 1);
    size_t copy = settings->memory_bytes < 16 * MIB ? 16 * KIB : 32 * KIB;
    size_t most = LESSER(LESSER(ring_bytes_max, RING_BYTES_MAX), settings->memory_bytes / 4 / cpus);
    most = LESSER(most, (RING_BYTES_FREE + rights_lockable_bytes() / cpus) / streams);
    size_t ample = LESSER(bytes_for(settings, copy, AMPLE_MS), AMPLE_RING_BYTES_MAX);
    size_t wanted = GREATER(bytes_for(settings, copy, AT_EASE_MS), ample);
    size_t ring = GREATER(32 * KIB, (size_t)getpagesize());
    while (2 * ring <= most && ring < wanted)
        ring *= 2;
    size_t ease_ms = ring < AMPLE_RING_BYTES_MAX ? AMPLE_MS : AT_EASE_MS;
    while (copy >= COPY_BYTES_MIN &&
           ring < bytes_for(settings, copy, copy > COPY_BYTES_USUAL ? ease_ms : LEAST_MS))
        copy /= 2;
    if (settings->unwind != UNWIND_AUTO || copy < COPY_BYTES_MIN || ring > most)
        return (struct stack_copies){0};
    /* An early wake leaves more of the ring for the time that the agent then takes. A ring that fills fast
     * needs it, and one that fills slowly can afford it. */
    bool fills_fast = ring < bytes_for(settings, copy, AT_EASE_MS / 2);
    bool fills_slowly = ring >= bytes_for(settings, copy, AMPLE_MS);
    return (struct stack_copies){(uint32_t)copy, ring, fills_fast || fills_slowly};
}

static size_t ring_bytes(size_t wanted, size_t least, size_t most)
{
    size_t size = GREATER(least, (size_t)getpagesize());
    while (2 * size <= LESSER(wanted, most))
        size *= 2;
    return size;
}

/* But for copies of the stack, they stay within the 516K a CPU that the kernel lets an unprivileged user
 * lock. */
struct ring_sizes ring_sizes_plan(const struct settings *settings, const struct counter_plan *plan,
                                  const struct allotment *allotment)
{
    uint32_t streams = sample_group_streams(plan);
    const struct stack_copies *copies = &allotment->copies;
    size_t share = (size_t)allotment->scale * 64 * KIB / cpus_count(&settings->present);
    bool dense = settings->frequency > 500 || settings->period || sample_group_has_branches(plan);
    bool reads = sample_group_reading_core(plan);
    struct ring_sizes sizes = {
        .samples_bytes = copies->bytes ? copies->ring_bytes
                                       : ring_bytes(share / streams, allotment->sample_ring_least,
                                                    dense ? 256 * KIB : 128 * KIB),
        .sideband_bytes = ring_bytes(share, 32 * KIB, 128 * KIB),
        .audit_bytes = ring_bytes(share / 2, 8 * KIB, dense || copies->bytes ? 64 * KIB : 128 * KIB),
        .stack_bytes = copies->bytes,
    };
    /* The other streams leave the main one as it would be alone, and share an eighth of the budget. */
    size_t other_share =
        settings->memory_bytes / 8 / cpus_count(&settings->present) / GREATER(streams - 1, 1);
    sizes.other_bytes = ring_bytes(other_share, 32 * KIB, sizes.samples_bytes);
    sizes.other_stack_bytes =
        LESSER(sizes.stack_bytes, GREATER(sizes.other_bytes / OTHER_SAMPLES_LEAST, COPY_BYTES_MIN));
    /* The kernel wakes the agent whenever it has written so much, whether or not that has been read. Plain
     * samples at a low rate leave a second's room, so that an idle box is woken seldom. */
    size_t room = GREATER(settings->frequency * USUAL_SAMPLE_BYTES, sizes.samples_bytes / 4);
    if (copies->wakes_early)
        sizes.samples_wake_bytes = sizes.samples_bytes / 4;
    else if (dense || copies->bytes || reads)
        sizes.samples_wake_bytes = sizes.samples_bytes / 2;
    else
        sizes.samples_wake_bytes = sizes.samples_bytes - LESSER(room, sizes.samples_bytes / 2);
    return sizes;
}
