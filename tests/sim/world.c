/* The clock, chance, and a box's life: boots, runs, deaths and weather, and a calm at the end. */
#include <inttypes.h>
#include <poll.h>
#include <sanitizer/common_interface_defs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/courier/courier.h"
#include "common/clock.h"
#include "common/hash.h"
#include "tests/sim/sim.h"

#define START_NS (1800000000 * NS_PER_S)
#define DAY_NS (86400 * NS_PER_S)

struct world world;
static int64_t weather_ns;
static bool calm;
static void *courier_memory;

void world_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("seed %" PRIu64 " failed in run %u: ", world.seed, world.runs - 1);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\nTo see it again: make sim SEED=%" PRIu64 "\n", world.seed);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

/* For the sanitizers, so that a crash names its seed too. */
static void name_the_seed(void)
{
    dprintf(STDOUT_FILENO, "seed %" PRIu64 " failed: see the sanitizer's report\n", world.seed);
}

uint64_t draw(uint64_t below)
{
    return hash_word(hash_word(world.seed, 0), hash_word(0, ++world.random)) % below;
}

int64_t draw_ms(int64_t least_ms, int64_t most_ms)
{
    return least_ms * NS_PER_MS + (int64_t)draw((uint64_t)((most_ms - least_ms) * NS_PER_MS));
}

bool strikes(enum hazard hazard, unsigned one_in)
{
    return !calm && world.hazards[hazard] && draw(one_in) == 0;
}

void world_system_call(void)
{
    if (world.fuse && --world.fuse == 0)
        longjmp(world.grave, (int)(COURIER_KILLED + draw(POWER_CUT)));
}

void world_boot_id(uint8_t id[WIRE_BOOT_ID_BYTES])
{
    memset(id, (int)world.boot, WIRE_BOOT_ID_BYTES);
}

struct fate *fate_of(const struct batch_header *header)
{
    for (struct fate *fate = world.fates + world.fate_count; fate-- > world.fates;)
        if (fate->header.checksum == header->checksum && fate->header.sequence == header->sequence)
            return fate;
    world_fail("a batch has turned up that was never sealed");
}

DEFINE_FAKE(int, clock_gettime, clockid_t clock, struct timespec *time)
{
    int64_t ns = world.now_ns;
    if (!world.at_collector && clock == CLOCK_REALTIME)
        ns += world.wall_error_ns;
    else if (!world.at_collector)
        ns -= world.booted_ns + (clock == CLOCK_BOOTTIME ? 0 : world.suspended_ns);
    *time = (struct timespec){ns / NS_PER_S, ns % NS_PER_S};
    return 0;
}

DEFINE_FAKE(void, log_line, const char *level, const char *format, ...)
{
    if (!world.verbose)
        return;
    va_list arguments;
    va_start(arguments, format);
    printf("%12.3f %s", (double)(world.now_ns - START_NS) / NS_PER_S, level);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
}

/* A killed courier frees nothing, so its memory is taken back here. */
DEFINE_FAKE(int, arena_map, struct arena *arena, size_t size)
{
    free(courier_memory);
    courier_memory = calloc(1, size);
    *arena = (struct arena){.block = courier_memory, .size = size};
    return 0;
}

DEFINE_FAKE(void, arena_unmap, struct arena *arena)
{
    *arena = (struct arena){0};
}

/* Right, in 1970, or wrong by an amount that looks believable. */
static void set_wall_clock(void)
{
    const int64_t errors[] = {0, -world.booted_ns, -draw_ms(60000, 30 * 86400000L), draw_ms(60000, 3600000)};
    world.wall_error_ns = world.hazards[CLOCK_STEPS] ? errors[draw(COUNT_OF(errors))] : 0;
}

static void boot(void)
{
    world.boot++;
    NOTE("boot %u begins", world.boot);
    world.booted_ns = world.now_ns + draw_ms(1000, 3600000);
    world.now_ns = world.booted_ns + draw_ms(5000, 60000);
    world.suspended_ns = 0;
    set_wall_clock();
}

static void change_weather(void)
{
    network_change_weather(calm);
    disk_change_weather(calm);
    if (strikes(DAMAGE, 2))
        disk_damage();
    if (strikes(CLOCK_STEPS, 3))
        set_wall_clock();
    if (strikes(CLOCK_STEPS, 6)) {
        int64_t sleep_ns = draw_ms(1000, 7200000);
        world.suspended_ns += sleep_ns;
        world.now_ns += sleep_ns;
    }
    weather_ns = world.now_ns + draw_ms(500, 150000);
}

static void advance_to(int64_t time_ns)
{
    world.spins = time_ns > world.now_ns ? 0 : world.spins + 1;
    REQUIRE(world.spins < 10000, "the courier spins");
    world.now_ns = GREATER(time_ns, world.now_ns);
    if (world.now_ns >= weather_ns)
        change_weather();
    sampler_act();
}

DEFINE_FAKE(int, poll, struct pollfd *fds, nfds_t count, int timeout_ms)
{
    for (nfds_t i = 0; i < count; i++)
        fds[i].revents = 0;
    if (fds[0].fd == SAMPLER_FD) /* it waits in vain for room in the socket */
        return 0;
    REQUIRE(!disk_has_open_files(), "the courier has left a file open");
    world_system_call();
    int64_t until_ns = timeout_ms < 0 ? INT64_MAX : world.now_ns + timeout_ms * NS_PER_MS;
    until_ns = LESSER(until_ns, network_next_ns());
    do
        advance_to(sampler_has_mail() ? 0 : LESSER(until_ns, LESSER(sampler_next_ns(), weather_ns)));
    while (!sampler_has_mail() && world.now_ns < until_ns);
    fds[0].revents = sampler_has_mail() ? POLLIN : 0;
    return 1;
}

/* Returns how it died, or 0 if the run ended. */
static int run_courier(void)
{
    static struct route route = {.collector.authority = "collector"};
    route.max_rate = calm ? 0 : world.max_rate;
    const struct courier_setup setup = {.socket = COURIER_FD,
                                        .ledger = &world.ledger,
                                        .route = &route,
                                        .routes = -1,
                                        .output_fd = -1,
                                        .queue_bytes = world.queue_bytes,
                                        .spool_fd = FOLDER_FD,
                                        .spool_bytes = world.cap_bytes,
                                        .device = DEVICE};
    world.fuse = !calm && world.hazards[DEATHS] && draw(5) ? 1 + (unsigned)draw(draw(4) ? 2500 : 100) : 0;
    switch (setjmp(world.grave)) {
    case COURIER_KILLED:
        return COURIER_KILLED;
    case AGENT_KILLED:
        return AGENT_KILLED;
    case POWER_CUT:
        return POWER_CUT;
    default:
        REQUIRE(courier_run(&setup) == 0, "the courier has failed");
        world.fuse = 0;
        return 0;
    }
}

static void run_agent(unsigned intervals)
{
    int death;
    memset(&world.ledger, 0, sizeof(world.ledger));
    NOTE("run %u begins", world.runs);
    world.runs++;
    sampler_begin(intervals, calm);
    while ((death = run_courier())) {
        NOTE("%s", death == POWER_CUT      ? "power cut"
                   : death == AGENT_KILLED ? "agent killed"
                                           : "courier killed");
        world.had_death = true;
        tallies.kills += death != POWER_CUT;
        disk_close_all();
        if (death != COURIER_KILLED)
            break;
        advance_to(world.now_ns + draw_ms(1, 1000));
    }
    world.damage_counted += world.ledger.spool.damaged;
    if (!death)
        verdict_on_ledger();
    if (death == POWER_CUT || (!death && !calm && draw(3) == 0)) {
        tallies.power_cuts++;
        disk_cut_power();
        boot();
    }
    world.now_ns += draw_ms(1, 5000);
}

void world_live(uint64_t seed, bool verbose)
{
    struct error error;
    __sanitizer_set_death_callback(name_the_seed);
    struct unpacker unpacker = world.querier.unpacker; /* a new one would take most of a seed's time */
    memset(&world, 0, sizeof(world));
    world.querier.unpacker = unpacker;
    world.seed = seed;
    world.verbose = verbose;
    world.now_ns = weather_ns = START_NS;
    for (int hazard = 0; hazard < HAZARDS; hazard++)
        world.hazards[hazard] = hazard == OUTAGES ? draw(8) != 0 : draw(2);
    world.cap_bytes = 32 * KIB << draw(5);
    world.queue_bytes = 20 * KIB << draw(3);
    world.max_rate = draw(5) ? 0 : 100 + draw(2000);
    REQUIRE(store_open(&world.querier.store, NULL, STORE_TEMPORARY, &error) == 0, "%s", error.text);
    disk_reset();
    network_reset();
    boot();

    calm = false;
    for (uint64_t runs = 1 + draw(RUNS_MAX - 2); runs; runs--)
        run_agent(1 + (unsigned)draw(draw(3) ? 40 : 4));
    calm = true;
    change_weather();
    run_agent(2);
    REQUIRE(!disk_has_backlog(), "batches are left in the spool after a run without faults");
    world.now_ns += DAY_NS;
    verdict_at_end();
    store_close(world.querier.store);
}
