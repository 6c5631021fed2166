#include "agent/sources/counters/event_entry.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "agent/config/ini_text.h"
#include "agent/linux/cpus.h"
#include "agent/linux/small_file.h"
#include "common/flags.h"
#include "common/text.h"
#include "common/units.h"

enum constraint {
    FIXED,
    ONLY_FIXED,
    COUNTERS,
    LEADER,
    NO_COUNTER, /* this and those after it take no setting */
    NO_SAMPLES,
    LISTED,
    RAW,
};

static int take_code(struct event_entry *entry, const char *word, struct error *error)
{
    char *end;
    errno = 0;
    entry->code = strtoull(word, &end, 16);
    if (strncasecmp(word, "0x", 2) != 0 || !isxdigit((unsigned char)word[2]) || *end || errno)
        return error_set(error, EINVAL, "'%s' is not an event's code; write it in hex, such as 0x1c2", word);
    return 0;
}

static int take_fixed(struct event_entry *entry, const char *setting, struct error *error)
{
    uint64_t number;
    int result = units_parse_count(setting, 0, FIXED_COUNTERS_MAX - 1, &number, error);
    if (result == 0)
        entry->counters |= FIXED_COUNTER(number);
    return result;
}

static int take_counters(struct event_entry *entry, const char *setting, struct error *error)
{
    struct cpus list; /* the same notation */
    if (cpus_parse(&list, setting, error) < 0 || !(list.words[0] & GENERAL_COUNTERS))
        return error_set(error, EINVAL, "'%s' is not a list of counters below %d; write one like 0-3,5",
                         setting, GENERAL_COUNTERS_MAX);
    entry->counters &= ~GENERAL_COUNTERS | (uint32_t)list.words[0];
    return 0;
}

static int take_constraint(struct event_entry *entry, char *setting, struct error *error)
{
    static const char *const names[] = {"fixed",      "only-fixed", "counters", "leader",
                                        "no-counter", "no-samples", "listed",   "raw"};
    int constraint = flag_choose(strsep(&setting, "="), names, COUNT_OF(names), error);
    if (constraint < 0)
        return constraint;
    if (constraint < NO_COUNTER ? !setting || !*setting : setting != NULL)
        return error_set(error, EINVAL, "write %s%s", names[constraint],
                         constraint < NO_COUNTER ? "=VALUE, without spaces" : " alone, without a value");
    if (constraint == ONLY_FIXED || constraint == NO_COUNTER)
        entry->counters &= ~GENERAL_COUNTERS;
    entry->samples &= constraint != NO_SAMPLES;
    entry->listed |= constraint == LISTED;
    entry->is_raw |= constraint == RAW;
    if (constraint == FIXED || constraint == ONLY_FIXED)
        return take_fixed(entry, setting, error);
    if (constraint == COUNTERS)
        return take_counters(entry, setting, error);
    if (constraint == LEADER && !text_copy(entry->leader, sizeof(entry->leader), setting))
        return error_set(error, EINVAL, "a leader's name has at most %d bytes", EVENT_LEADER_BYTES - 1);
    return 0;
}

int event_entry_parse(struct event_entry *entry, const char *text, struct error *error)
{
    char words[INI_VALUE_BYTES];
    char *rest = words;
    text_copy(words, sizeof(words), text);
    *entry = (struct event_entry){.counters = GENERAL_COUNTERS, .samples = true};
    int result = take_code(entry, lines_word(&rest), error);
    for (char *word; result == 0 && *(word = lines_word(&rest));)
        result = take_constraint(entry, word, error);
    return result;
}
