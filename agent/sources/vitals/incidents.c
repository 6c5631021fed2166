#include "agent/sources/vitals/incidents.h"

#include <stdlib.h>

#include "agent/linux/small_file.h"
#include "agent/sources/network/drops.h"
#include "agent/sources/vitals/cpu_load.h"

#define LONGEST_NS (10 * NS_PER_S)
#define PRICE_NS (600 * NS_PER_S)
#define CREDIT_NS (3 * PRICE_NS)

enum grade {
    USUAL,
    RAISED, /* as a second is in which a spike starts or ends */
    HIGH,
};

enum {
    HISTORY_SECONDS = 16,
    HISTORY_LEAST = 2,
    LOGGED_SECONDS = 4,
    SATURATED_PERCENT = 90,
    CALM_PERCENT = 50,
    RAISED_PERCENT = 10,
    DROPS_LEAST = 200,
    DROPS_FACTOR = 8,
    PRESSURE_PERCENT_LEAST = 10,
    PRESSURE_FACTOR = 5,
};

struct verdict {
    enum grade grade;
    uint64_t level;
    float usual;
    uint32_t cpu;
};

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    struct incidents *incidents = state;
    struct sample_log *log = &scene->pipeline->log;
    *incidents = (struct incidents){scene, .usual_cpus = ARENA_ARRAY(arena, float, scene->load->cpu_count),
                                    .credit_ns = CREDIT_NS};
    log->capacity =
        LESSER(LOGGED_SECONDS * scene->settings->frequency * (cpus_count(&scene->settings->sampled) + 1),
               1024 * allotment->scale);
    log->samples = ARENA_ARRAY(arena, struct logged_sample, log->capacity);
    allotment_enter(allotment, BUDGET_APPLIANCE, arena);
}

/* Returns what was usual before. */
static float learn(const struct incidents *incidents, float *usual, float level)
{
    float before = *usual;
    *usual += (level - before) / (float)LESSER(incidents->seconds, HISTORY_SECONDS);
    return before;
}

/* A busy task that only moves to another core does not raise the box's load. */
static struct verdict judge_cpus(struct incidents *incidents)
{
    const struct cpu_load *load = incidents->scene->load;
    const uint8_t *percent = cpu_load_last_second(load);
    struct verdict verdict = {0};
    float rise = 0;
    for (uint32_t cpu = 0; cpu < load->cpu_count; cpu++) {
        if (percent[cpu] == WIRE_LOAD_UNKNOWN)
            continue;
        float usual = learn(incidents, &incidents->usual_cpus[cpu], percent[cpu]);
        if (incidents->start_ns && cpu == incidents->event.cpu) /* its own seconds have raised that */
            usual = LESSER(usual, (float)incidents->event.usual_level);
        rise += (float)percent[cpu] - usual;
        if (percent[cpu] >= SATURATED_PERCENT && usual <= CALM_PERCENT)
            verdict = (struct verdict){HIGH, percent[cpu], usual, cpu};
    }
    if (verdict.grade != HIGH || rise < SATURATED_PERCENT - CALM_PERCENT)
        verdict.grade = rise >= RAISED_PERCENT ? RAISED : USUAL;
    return verdict;
}

static struct verdict judge_count(struct incidents *incidents, struct incident_meter *meter, uint64_t total,
                                  float least, float factor)
{
    struct verdict verdict = {.level = incidents->second_ns ? total - LESSER(meter->total, total) : 0};
    float level = (float)verdict.level;
    meter->total = total;
    verdict.usual = learn(incidents, &meter->usual, level);
    /* Its own seconds soon make a lasting level seem usual. */
    float usual = incidents->start_ns ? (float)incidents->event.usual_level : verdict.usual;
    if (level >= least && level >= factor * usual)
        verdict.grade = HIGH;
    else if (level >= least / 4 && level >= 2 * usual)
        verdict.grade = RAISED;
    return verdict;
}

/* In hundredths of a second. */
static uint64_t memory_stalls(void)
{
    char text[128];
    file_read(text, sizeof(text), "/proc/pressure/memory");
    const char *total = strstr(text, "total=");
    return total ? strtoull(total + strlen("total="), NULL, 10) / 10000 : 0;
}

static int64_t split(struct incidents *incidents, int64_t time_ns, bool in_incident)
{
    struct scene *scene = incidents->scene;
    scene->read(scene);
    time_ns = pipeline_split(scene->pipeline, time_ns, monotonic_ns());
    scene->pipeline->profile.in_incident = in_incident;
    return time_ns;
}

static void begin(struct incidents *incidents, int cause, struct verdict verdict, int64_t start_ns)
{
    incidents->credit_ns -= PRICE_NS;
    incidents->event = (WireIncidentEvent)WIRE_INIT(INCIDENT_EVENT);
    incidents->event.cause = cause;
    incidents->event.level = verdict.level;
    incidents->event.usual_level = (uint64_t)verdict.usual;
    incidents->event.cpu = verdict.cpu;
    incidents->start_ns = split(incidents, start_ns, true);
}

static void end(struct incidents *incidents, int64_t end_ns)
{
    struct pipeline *pipeline = incidents->scene->pipeline;
    incidents->event.span_ns = (uint64_t)(split(incidents, end_ns, false) - incidents->start_ns);
    pipeline_take_event(pipeline,
                        &(struct audit_event){WIRE_EVENT(INCIDENT), incidents->start_ns,
                                              .subject = WIRE_SUBJECT(incident, &incidents->event)});
    pipeline_seal_events(pipeline, monotonic_ns());
    incidents->start_ns = 0;
}

static void judge_second(struct incidents *incidents, int64_t end_ns)
{
    struct incident_meter *meters = incidents->meters;
    const struct verdict verdicts[INCIDENT_CAUSES] = {
        [WIRE_CAUSE(CPU)] = judge_cpus(incidents),
        [WIRE_CAUSE(DROPS)] = judge_count(incidents, &meters[WIRE_CAUSE(DROPS)],
                                          drops_total(incidents->scene->drops), DROPS_LEAST, DROPS_FACTOR),
        [WIRE_CAUSE(MEMORY)] = judge_count(incidents, &meters[WIRE_CAUSE(MEMORY)], memory_stalls(),
                                           PRESSURE_PERCENT_LEAST, PRESSURE_FACTOR),
    };
    enum grade grade = verdicts[incidents->event.cause].grade;
    if (incidents->start_ns && (grade != HIGH || end_ns - incidents->start_ns > LONGEST_NS - NS_PER_S / 2))
        end(incidents, grade == USUAL ? end_ns - NS_PER_S : end_ns);
    else if (!incidents->start_ns && incidents->seconds > HISTORY_LEAST && incidents->credit_ns >= PRICE_NS)
        for (int cause = INCIDENT_CAUSES - 1; cause >= 0 && !incidents->start_ns; cause--)
            if (verdicts[cause].grade == HIGH && !meters[cause].is_spent)
                begin(incidents, cause, verdicts[cause],
                      end_ns - (meters[cause].grade == USUAL ? 1 : 2) * NS_PER_S);
    for (int cause = 0; cause < INCIDENT_CAUSES; cause++) {
        meters[cause].grade = verdicts[cause].grade;
        meters[cause].is_spent =
            verdicts[cause].grade != USUAL && (meters[cause].is_spent || incidents->start_ns);
    }
}

static int64_t tick(void *state, int64_t now_ns)
{
    (void)now_ns;
    struct incidents *incidents = state;
    const struct cpu_load *load = incidents->scene->load;
    if (load->second_ns == incidents->second_ns || !load->second_count)
        return INT64_MAX;
    incidents->credit_ns = LESSER(incidents->credit_ns + NS_PER_S, CREDIT_NS);
    incidents->seconds++;
    judge_second(incidents, load->second_ns);
    /* The first second is seldom a whole one, and has the agent's own start. */
    incidents->seconds -= !incidents->second_ns;
    incidents->second_ns = load->second_ns;
    return INT64_MAX;
}

static void stop(void *state)
{
    if (((struct incidents *)state)->start_ns)
        end(state, monotonic_ns());
}

const struct source incident_source = {.allocate = allocate, .tick = tick, .stop = stop};
