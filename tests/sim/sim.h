/* The simulator: the real courier, spool, sealer, ingest, store and health query, in one thread, on a fake
 * clock, disk, socket and uplink that are put in at link time. A seed decides everything.
 *
 * The courier runs as it does on a box. The rest of the world moves while it is in poll, and it can die
 * inside any system call. Each fake checks what it sees, and verdict.c checks what is left at the end. */
#pragma once

#include <setjmp.h>

#include "agent/courier/ledger.h"
#include "collector/query/query.h"

#define FAKE(name) __wrap_##name
#define REAL(name) __real_##name
/* Defines the function that the product's calls to `name` reach. */
#define DEFINE_FAKE(type, name, ...)                                                                         \
    type REAL(name)(__VA_ARGS__);                                                                            \
    type FAKE(name)(__VA_ARGS__);                                                                            \
    type FAKE(name)(__VA_ARGS__)

#define REQUIRE(condition, ...) ((condition) ? (void)0 : world_fail(__VA_ARGS__))

/* Goes with the agent's log. */
#define NOTE(...) FAKE(log_line)("sim: ", __VA_ARGS__)
void FAKE(log_line)(const char *level, const char *format, ...) PRINTF_LIKE(2);

#define DEVICE "box"

enum {
    RUNS_MAX = 8,
    BATCHES_MAX = 4096,
    BATCH_BYTES_MAX = 6 * 1024,
    /* Descriptors from here on are the simulator's. */
    SAMPLER_FD = 100000,
    COURIER_FD,
    FOLDER_FD,
    FILE_FD,
};

/* A seed turns each on or off, so that rare faults are not always hidden behind common ones. */
enum hazard {
    OUTAGES,
    BAD_ANSWERS,
    REFUSALS,
    DISK_FULL, /* or read-only */
    DISK_ERRORS,
    DAMAGE,
    CLOCK_STEPS,
    DEATHS,
    HAZARDS,
};

enum death {
    COURIER_KILLED = 1,
    AGENT_KILLED,
    POWER_CUT,
};

/* What truly became of a batch. */
struct fate {
    struct batch_header header;
    unsigned run;
    unsigned boot;
    int64_t sealed_ns;
    bool knew_time;
    unsigned spooled; /* its turn among those that the courier has called spooled, from 1 */
    unsigned writes;
    bool stored;
    bool refused;
    bool damaged;
    bool evicted;
};

/* How often each thing happened, over all seeds. A fault that never happens proves nothing. */
#define TALLIES(X)                                                                                           \
    X(batches)                                                                                               \
    X(spooled)                                                                                               \
    X(stored)                                                                                                \
    X(sent_again)                                                                                            \
    X(evicted)                                                                                               \
    X(damaged)                                                                                               \
    X(refused)                                                                                               \
    X(failed_writes)                                                                                         \
    X(torn_files) X(power_cuts) X(kills) X(unclean_runs) X(dated_across_boots) X(flagged_times)

struct tallies {
#define X(name) uint64_t name;
    TALLIES(X)
#undef X
};

struct world {
    uint64_t seed;
    uint64_t random;
    bool verbose;
    bool hazards[HAZARDS];
    bool had_death;
    bool damage_shows;
    uint64_t damage_counted;
    uint64_t cap_bytes;
    size_t queue_bytes;
    uint64_t max_rate;

    int64_t now_ns; /* the true time, which the collector has */
    bool at_collector;
    unsigned boot;
    int64_t booted_ns;
    int64_t suspended_ns;
    int64_t wall_error_ns;

    jmp_buf grave;
    unsigned fuse; /* system calls until the next death; 0 for none */
    unsigned spins;

    struct ledger ledger;
    unsigned runs;
    struct fate fates[BATCHES_MAX];
    size_t fate_count;
    unsigned spooled_count;
    bool run_excused[RUNS_MAX]; /* the cap or a fault took the batch that stood for it */
    struct querier querier;
};

extern struct world world;
extern struct tallies tallies;

/* world.c */
void world_live(uint64_t seed, bool verbose);
__attribute__((noreturn)) void world_fail(const char *format, ...) PRINTF_LIKE(1);
uint64_t draw(uint64_t below);
int64_t draw_ms(int64_t least_ms, int64_t most_ms);
bool strikes(enum hazard hazard, unsigned one_in);
void world_system_call(void);
void world_boot_id(uint8_t id[WIRE_BOOT_ID_BYTES]);
struct fate *fate_of(const struct batch_header *header);

/* sampler.c */
void sampler_begin(unsigned intervals, bool patient);
int64_t sampler_next_ns(void);
void sampler_act(void);
bool sampler_has_mail(void);
bool sampler_has_parked(void);

/* disk.c */
void disk_reset(void);
void disk_change_weather(bool fair);
void disk_damage(void);
void disk_cut_power(void);
void disk_close_all(void);
bool disk_has_open_files(void);
bool disk_has_backlog(void);

/* network.c */
void network_reset(void);
void network_change_weather(bool fair);
int64_t network_next_ns(void);
bool network_in_trouble(void);

/* verdict.c */
void verdict_on_write(const uint8_t *bytes, size_t size, uint64_t used_bytes);
void verdict_on_removal(const char *name, const uint8_t *bytes, size_t size, uint64_t used_bytes,
                        const char *oldest_samples);
void verdict_on_post(const struct fate *fate);
void verdict_on_ledger(void);
void verdict_at_end(void);
