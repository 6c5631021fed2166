/* What the user asked of a run, by flags and the config file. */
#pragma once

#include <string.h>

#include "agent/courier/route.h"
#include "agent/linux/cpus.h"
#include "agent/linux/identity.h"
#include "common/batch.h"

enum {
    QUIET_INTERVAL_S = 120,
    SETTING_PATH_BYTES = CREDENTIALS_PATH_BYTES,
    LABELS_MAX = 16,
    CONFIG_FILES_MAX = 4,
    COUNTER_LIST_BYTES = 1024,
    EVENT_NAME_BYTES = 96,
    PROCESS_LIST_BYTES = 256,
};

struct labels {
    size_t count;
    struct label {
        char key[64];
        char value[128];
    } at[LABELS_MAX];
};

/* As the user wrote it. */
struct counter_request {
    char events[COUNTER_LIST_BYTES]; /* lists, with commas */
    char metrics[COUNTER_LIST_BYTES];
    char metric_file[512];
    char sample_event[EVENT_NAME_BYTES]; /* "" for the best that there is */
    char also_sampled[COUNTER_LIST_BYTES];
    char sample_metric[64];
    bool by_cgroup;
    char programs[COUNTER_LIST_BYTES]; /* BPF programs to count for, or "all" */
    bool branches;
    char branch_filter[64];
    char branch_events[COUNTER_LIST_BYTES];
    /* To plan for another box. */
    char models[128];
    uint64_t general_counters; /* 0 for as many as it has */
    bool watchdog;
};

enum unwind_mode {
    UNWIND_AUTO,
    UNWIND_FRAME_POINTERS,
};

struct config_files {
    size_t count;
    char at[CONFIG_FILES_MAX][SETTING_PATH_BYTES];
};

/* The one command that a run samples, in place of the whole box. */
struct sampled_command {
    char **words; /* NULL if there is none */
    int pid;
    int start_fd; /* it waits for a byte from here */
    bool is_summarised;
    const volatile uint64_t *cpu_ns; /* as `time` would give it, once it has ended; until then 0 */
};

struct settings {
    struct config_files configs;
    struct sampled_command command;
    struct url collector;
    char output[SETTING_PATH_BYTES];
    char state_dir[SETTING_PATH_BYTES];
    bool device_given;
    struct box_identity identity; /* read once, by the commands that need it */
    bool state_dir_given;
    char device[BATCH_DEVICE_MAX + 1];
    struct labels labels;
    int64_t duration_ns; /* 0 is for ever */
    int64_t interval_ns;
    int64_t quiet_interval_ns; /* to which it grows while the box is quiet, or 0 */
    unsigned frequency;
    uint64_t memory_bytes;
    struct cpus present;
    struct cpus sampled;
    uint64_t period; /* 0 to sample by frequency */
    struct counter_request counters;
    enum unwind_mode unwind;
    bool bpf_code;
    bool no_drops;
    char waits[PROCESS_LIST_BYTES]; /* names of processes, with commas */
    char growth[PROCESS_LIST_BYTES];
    bool allow_orders;
    uint32_t cpu_limit_ppm; /* of one CPU; 0 for no limit */
    uint64_t spool_bytes;
    bool spool_bytes_given;
    uint64_t max_rate_bytes; /* a second; 0 for no limit */
    struct route_request route;
    char user[64]; /* the courier's; "" for the default */
    bool seccomp;
    bool syslog;
    bool follows_kill;      /* the last run with this state folder did not end by itself */
    uint32_t spellings[64]; /* for each flag of `run`, a hash of the values that it was given */
};

/* Whether the run has BPF programs of its own. */
static inline bool settings_load_bpf(const struct settings *settings)
{
    return settings->counters.by_cgroup || settings->counters.programs[0];
}

static inline bool settings_focus(const struct settings *settings)
{
    return settings->waits[0] || settings->growth[0] || settings->allow_orders;
}

/* What a running sampler takes over on SIGHUP. */
struct live_settings {
    struct labels labels;
    int64_t interval_ns;
    int64_t quiet_interval_ns;
    bool has_new_token;
    char destination[sizeof(((struct url *)0)->text)]; /* for `status` */
};

static inline void settings_take_live(struct settings *settings, const struct live_settings *live)
{
    settings->labels = live->labels;
    settings->interval_ns = live->interval_ns;
    settings->quiet_interval_ns = live->quiet_interval_ns;
    memcpy(settings->collector.text, live->destination, sizeof(live->destination));
}
