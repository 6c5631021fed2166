#include "agent/cli/options.h"

#include <errno.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent/cli/config_file.h"
#include "agent/cli/option_table.h"
#include "common/hash.h"
#include "common/log.h"
#include "common/text.h"

#define ROUTE_FLAGS "collector token-file ca cert key proxy bind-device dscp max-rate"
#define LIVE_FLAGS ROUTE_FLAGS " label interval"
#define REPLAY_FLAGS ROUTE_FLAGS " config output device label interval memory user seccomp"

enum {
    COMMAND_FREQUENCY = 499
};

static void fill_defaults(struct settings *settings)
{
    struct utsname names;
    uname(&names);
    settings->device_given = settings->device[0];
    if (!settings->device_given)
        text_copy(settings->device, sizeof(settings->device), names.nodename[0] ? names.nodename : "(none)");
    settings->state_dir_given = settings->state_dir[0];
    if (!settings->state_dir_given)
        text_copy(settings->state_dir, sizeof(settings->state_dir), "/var/lib/perfmote");

    unsigned cpus = cpus_count(&settings->present);
    if (!settings->memory_bytes)
        settings->memory_bytes = 8 * MIB + (cpus > 8 ? cpus - 8 : 0) * 256 * KIB;
    if (!cpus_count(&settings->sampled)) {
        struct cpus isolated = cpus_read("nohz_full");
        for (size_t i = 0; i < COUNT_OF(isolated.words); i++)
            settings->sampled.words[i] = settings->present.words[i] & ~isolated.words[i];
    }
}

static void note_spelling(void *settings, const struct flag *flag, const char *value)
{
    uint32_t *spelling = &((struct settings *)settings)->spellings[flag - run_flags];
    *spelling = (uint32_t)hash_bytes(*spelling + 1, value, strlen(value));
}

static struct flag_set run_set(struct settings *settings)
{
    return (struct flag_set){
        .flags = run_flags, .target = settings, .observe = note_spelling, .observer = settings};
}

/* Flags were read first, so that --config is known. The files, from the last, then fill in only what is left
 * open. */
static int read_config(struct settings *settings, const char *path, uint64_t *outranked, struct error *error)
{
    struct settings from_file = {0};
    struct flag_set keys = {.flags = run_flags, .target = &from_file};
    struct flag_set open = run_set(settings);
    uint64_t destinations = flags_bit(&open, "collector") | flags_bit(&open, "output");
    *outranked |= *outranked & destinations ? destinations : 0;
    int result = config_file_read(path, &open, &keys, *outranked, error);
    *outranked |= open.given;

    for (size_t i = 0; result == 0 && i < from_file.labels.count; i++) {
        const struct label *label = &from_file.labels.at[i];
        if (labels_find(&settings->labels, label->key))
            continue;
        if (settings->labels.count == LABELS_MAX)
            return error_set(error, EINVAL, "the flags and %s give more than %d labels", path, LABELS_MAX);
        settings->labels.at[settings->labels.count++] = *label;
    }
    return result;
}

/* `outranked` has a bit for each key of the config file that is only to be checked. */
static bool complete(struct settings *settings, uint64_t outranked, int *status)
{
    struct error error;
    int result = 0;
    if (strchr(settings->route.proxy, '@'))
        result =
            error_set(&error, EINVAL,
                      "--proxy: every user can read a command line; put a URL with a password in the config "
                      "file, or in https_proxy");
    for (size_t i = settings->configs.count; result == 0 && i-- > 0;)
        result = read_config(settings, settings->configs.at[i], &outranked, &error);
    if (result == 0 && settings->collector.host[0] && settings->output[0])
        result = error_set(&error, EINVAL, "batches go to one place: give either --collector or --output");
    if (result == 0 && settings->counters.by_cgroup && !settings->counters.events[0] &&
        !settings->counters.metrics[0])
        result =
            error_set(&error, EINVAL,
                      "--cgroup-counters needs something to count: add --event cpu-clock, or a --metric");
    if (result < 0) {
        log_error("%s", error.text);
        *status = EXIT_USAGE;
    }
    return result == 0;
}

static bool is_given(const struct settings *settings, const char *name)
{
    return settings->spellings[__builtin_ctzll(flags_bit(&(struct flag_set){.flags = run_flags}, name))];
}

/* A command is brief, and is run by someone who wants detail. Its events cannot be opened again at a lower
 * rate, since its children would lose theirs. */
static bool suit_command(struct settings *settings)
{
    static const char *const box_wide[] = {"cgroup-counters", "bpf-counters", "sample-metric",
                                           "allow-orders"};
    for (size_t i = 0; i < COUNT_OF(box_wide); i++) {
        if (is_given(settings, box_wide[i])) {
            log_error("--%s is for a whole box; leave out either that or the command", box_wide[i]);
            return false;
        }
    }
    if (!*settings->command.words || strcmp(settings->output, "-") == 0) {
        log_error("%s", *settings->command.words ? "standard output is the command's; give --output a file"
                                                 : "name a command after --");
        return false;
    }
    uint64_t ram_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    if (!settings->memory_bytes && ram_bytes / 16 > 8 * MIB)
        settings->memory_bytes = LESSER(ram_bytes / 16 / MIB, 32 + cpus_count(&settings->present)) * MIB;
    settings->frequency = is_given(settings, "frequency") ? settings->frequency : COMMAND_FREQUENCY;
    settings->interval_ns =
        settings->growth[0] && !is_given(settings, "interval") ? NS_PER_S / 2 : settings->interval_ns;
    settings->spool_bytes = settings->state_dir[0] ? settings->spool_bytes : 0;
    settings->cpu_limit_ppm = 0;
    settings->no_drops = true;
    return true;
}

bool options_read(struct settings *settings, enum option_extras extras, bool *json, const char *usage,
                  int argc, char **argv, int *status)
{
    *settings = (struct settings){.interval_ns = 10 * NS_PER_S,
                                  .frequency = 99,
                                  .cpu_limit_ppm = 10000,
                                  .spool_bytes = 16 * MIB,
                                  .seccomp = true};
    settings->present = cpus_present();
    struct flag_set sets[] = {
        run_set(settings), {.flags = json_flags, .target = json}, {.flags = plan_flags, .target = settings}};
    struct command_line line = {.usage = usage,
                                .sets = sets,
                                .set_count = 1 + extras,
                                .rest = extras == NO_EXTRAS ? &settings->command.words : NULL};
    if (!flags_parse(&line, argc, argv, status) || !complete(settings, sets[0].given, status))
        return false;
    if (settings->command.words && !suit_command(settings)) {
        *status = EXIT_USAGE;
        return false;
    }
    /* An order comes with the answer to a batch, and those who ask for waits or growth are watching. */
    if (settings->collector.host[0] && !is_given(settings, "interval") && !settings->command.words &&
        !settings_focus(settings))
        settings->quiet_interval_ns = QUIET_INTERVAL_S * NS_PER_S;
    fill_defaults(settings);
    return true;
}

bool options_read_replay(struct settings *settings, struct flag_set own, const char **file, const char *usage,
                         int argc, char **argv, int *status)
{
    *settings = (struct settings){.interval_ns = 10 * NS_PER_S, .memory_bytes = 8 * MIB, .seccomp = true};
    struct flag_set sets[] = {run_set(settings), own};
    for (const struct flag *flag = run_flags; flag->name; flag++)
        if (!text_list_has(REPLAY_FLAGS, ' ', flag->name))
            sets[0].withheld |= UINT64_C(1) << (flag - run_flags);
    struct command_line line = {
        .usage = usage, .sets = sets, .set_count = own.flags ? 2 : 1, .takes_operands = true};
    if (!flags_parse(&line, argc, argv, status) ||
        !complete(settings, sets[0].given | sets[0].withheld, status))
        return false;
    if (line.operand_count != 1) {
        log_error("give one perf.data file, or - for standard input; --help lists the flags");
        *status = EXIT_USAGE;
        return false;
    }
    *file = line.operands[0];
    return true;
}

bool options_check_destination(const struct settings *settings)
{
    bool given = settings->collector.host[0] || settings->output[0];
    if (!given)
        log_error("batches need somewhere to go: give --collector URL or --output FILE");
    return given;
}

void options_list_fixed_changes(const struct settings *running, const struct settings *fresh, char *list,
                                size_t capacity)
{
    *list = '\0';
    for (size_t i = 0; run_flags[i].name; i++)
        if (running->spellings[i] != fresh->spellings[i] &&
            !text_list_has(LIVE_FLAGS, ' ', run_flags[i].name))
            text_append(list, capacity, "%s%s", *list ? ", " : "", run_flags[i].name);
}
