#include "agent/sources/vitals/vitals.h"

#include <stdlib.h>

#include "agent/linux/small_file.h"

enum {
    /* A sensor that is off may read anything. */
    LEAST_MILLIDEGREES = -60000,
    MOST_MILLIDEGREES = 200000,
    CLOCKED_CPUS_MAX = 16,
};

static bool number_after(const char *text, const char *key, int64_t *number)
{
    const char *found = strstr(text, key);
    *number = found ? strtoll(found + strlen(key), NULL, 10) : -1;
    return found;
}

static void read_memory(struct figure_line *box)
{
    static const char *const keys[] = {"MemAvailable:", "MemTotal:", "\nSlab:"};
    char text[1536];
    int64_t kibibytes;
    file_read(text, sizeof(text), "/proc/meminfo");
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (number_after(text, keys[i], &kibibytes))
            figure_put(box, FIGURE_MEMORY_AVAILABLE + i, kibibytes);
}

/* The first line has the time in which some task was stalled. */
static void read_pressure(struct vitals *vitals, struct figure_line *box)
{
    static const char *const names[PRESSURES] = {"cpu", "memory", "io"};
    for (size_t i = 0; i < PRESSURES; i++) {
        char text[128];
        int64_t total_us;
        file_read(text, sizeof(text), "/proc/pressure/%s", names[i]);
        int64_t stalled_ms = number_after(text, "total=", &total_us) ? total_us / 1000 : -1;
        if (vitals->stalled_ms[i] >= 0 && stalled_ms >= vitals->stalled_ms[i])
            figure_put(box, FIGURE_PRESSURE_CPU + i, stalled_ms - vitals->stalled_ms[i]);
        vitals->stalled_ms[i] = stalled_ms;
    }
}

static void read_conntrack(struct figure_line *box)
{
    long count = file_number("/proc/sys/net/netfilter/nf_conntrack_count", -1);
    long most = count < 0 ? 0 : file_number("/proc/sys/net/netfilter/nf_conntrack_max", 0);
    if (count >= 0)
        figure_put(box, FIGURE_CONNTRACK, count);
    if (most > 0)
        figure_put(box, FIGURE_CONNTRACK_MAX, most);
}

/* The hottest. Returns those that answered. */
static uint16_t read_sensors(uint16_t sensors, bool zones, struct figure_line *box)
{
    for (unsigned i = 0; i < SENSORS_MAX; i++) {
        char text[24];
        if (!(sensors >> i & 1))
            continue;
        ssize_t size = zones ? file_read(text, sizeof(text), "/sys/class/thermal/thermal_zone%u/temp", i)
                             : file_read(text, sizeof(text), "/sys/class/hwmon/hwmon%u/temp1_input", i);
        long millidegrees = strtol(text, NULL, 10);
        if (size <= 0)
            sensors &= (uint16_t) ~(1U << i);
        else if (millidegrees > LEAST_MILLIDEGREES && millidegrees < MOST_MILLIDEGREES &&
                 (!figure_is_in(box, FIGURE_TEMPERATURE) ||
                  millidegrees / 100 > box->values[FIGURE_TEMPERATURE]))
            figure_put(box, FIGURE_TEMPERATURE, millidegrees / 100);
    }
    return sensors;
}

/* The mean of the sampled CPUs. Asking may interrupt a CPU, so the others are left alone. */
static bool read_frequency(const struct cpus *sampled, struct figure_line *box)
{
    int64_t sum_khz = 0;
    int64_t count = 0;
    for (unsigned cpu = 0, end = cpus_end(sampled), tried = 0; cpu < end && tried < CLOCKED_CPUS_MAX; cpu++) {
        char text[24];
        if (!cpus_has(sampled, cpu))
            continue;
        tried++;
        file_read(text, sizeof(text), "/sys/devices/system/cpu/cpu%u/cpufreq/scaling_cur_freq", cpu);
        long khz = strtol(text, NULL, 10);
        sum_khz += GREATER(khz, 0);
        count += khz > 0;
    }
    if (count)
        figure_put(box, FIGURE_CPU_FREQUENCY, sum_khz / count / 1000);
    return count;
}

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    (void)arena, (void)allotment;
    *(struct vitals *)state = (struct vitals){.scene = scene};
}

static void start(void *state)
{
    struct vitals *vitals = state;
    struct figure_line unsent = {0};
    read_pressure(vitals, &unsent);
    vitals->sensors = read_sensors(UINT16_MAX, true, &unsent);
    vitals->has_zones = vitals->sensors;
    if (!vitals->has_zones)
        vitals->sensors = read_sensors(UINT16_MAX, false, &unsent);
    vitals->has_frequency = read_frequency(&vitals->scene->settings->sampled, &unsent);
}

static void seal(void *state, int64_t *now_ns)
{
    (void)now_ns;
    struct vitals *vitals = state;
    struct figure_line *box = &vitals->scene->figures.box;
    read_memory(box);
    read_pressure(vitals, box);
    read_conntrack(box);
    read_sensors(vitals->sensors, vitals->has_zones, box);
    if (vitals->has_frequency)
        read_frequency(&vitals->scene->settings->sampled, box);
}

const struct source vitals_source = {.allocate = allocate, .start = start, .seal = seal};
