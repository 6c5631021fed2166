#include "agent/sampler/stack_copies.h"

#include <unistd.h>

#include "agent/linux/limits.h"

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
    ASSUMED_HZ = 1000, /* with --period */
    /* With the other rings, within the 516K a CPU that the kernel lets anyone lock. */
    RING_BYTES_FREE = 256 * KIB,
    RING_BYTES_MAX = 16 * MIB,
};

static size_t bytes_for(const struct settings *settings, size_t copy_bytes, size_t ms)
{
    size_t samples = (settings->period ? ASSUMED_HZ : settings->frequency) * ms / 1000;
    return GREATER(samples, 7) * (copy_bytes + SAMPLE_BYTES);
}

struct stack_copies stack_copies_plan(const struct settings *settings, size_t ring_bytes_max)
{
    size_t cpus = GREATER(cpus_count(&settings->sampled), 1);
    size_t copy = settings->memory_bytes < 16 * MIB ? 16 * KIB : 32 * KIB;
    size_t most = LESSER(LESSER(ring_bytes_max, RING_BYTES_MAX), settings->memory_bytes / 4 / cpus);
    most = LESSER(most, RING_BYTES_FREE + limits_lockable_bytes() / cpus);
    size_t ample = LESSER(bytes_for(settings, copy, AMPLE_MS), AMPLE_RING_BYTES_MAX);
    size_t wanted = GREATER(bytes_for(settings, copy, AT_EASE_MS), ample);
    size_t ring = GREATER(32 * KIB, (size_t)getpagesize());
    while (2 * ring <= most && ring < wanted)
        ring *= 2;
    while (copy >= COPY_BYTES_MIN &&
           ring < bytes_for(settings, copy, copy > COPY_BYTES_USUAL ? AT_EASE_MS : LEAST_MS))
        copy /= 2;
    if (settings->unwind != UNWIND_AUTO || copy < COPY_BYTES_MIN || ring > most)
        return (struct stack_copies){0};
    /* An early wake leaves more of the ring for the time that the agent then takes. A ring that fills fast
     * needs it, and one that fills slowly can afford it. */
    bool fills_fast = ring < bytes_for(settings, copy, AT_EASE_MS / 2);
    bool fills_slowly = ring >= bytes_for(settings, copy, AMPLE_MS);
    return (struct stack_copies){(uint32_t)copy, ring, fills_fast || fills_slowly};
}
