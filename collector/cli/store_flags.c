#include "collector/cli/store_flags.h"

#include <errno.h>

#include "common/units.h"

#define RETENTION_MAX_NS (3650 * STORE_DAY_NS)

enum {
    AUDIT_RETENTION_FACTOR = 10
};

static int set_length(void *field, const char *value, struct error *error)
{
    int64_t *length_ns = field;
    int result = units_parse_duration(value, length_ns, error);
    if (result == 0 && *length_ns > RETENTION_MAX_NS)
        return error_set(error, EINVAL, "'%s' is more than ten years; give 3650d or less", value);
    return result;
}

static int set_positive_length(void *field, const char *value, struct error *error)
{
    int result = set_length(field, value, error);
    if (result == 0 && *(int64_t *)field < 10 * NS_PER_MS)
        return error_set(error, EINVAL, "'%s' is no time at all; give one such as 30d, or leave the flag out",
                         value);
    return result;
}

static int set_cap(void *field, const char *value, struct error *error)
{
    int result = units_parse_size(value, field, error);
    if (result == 0 && *(uint64_t *)field < 256 * KIB)
        return error_set(error, EINVAL, "'%s' leaves no room for data; give 256K or more, such as 100G",
                         value);
    return result;
}

const struct flag place_flags[] = {
    {"data", "DIR", "Folder of the store", flag_set_text, offsetof(struct store_place, folder), false},
    {"clickhouse", "URL", "ClickHouse as the store: each server's HTTP address, with commas between them",
     flag_set_text, offsetof(struct store_place, clickhouse), false},
    {0},
};

#define FIELD(name) offsetof(struct store_policy, name), false

const struct flag policy_flags[] = {
    {"retention", "TIME", "Delete samples and counters that are older (keep them for ever)",
     set_positive_length, FIELD(retention_ns)},
    {"audit-retention", "TIME", "The same for audit events (ten times --retention)", set_positive_length,
     FIELD(audit_retention_ns)},
    {"max-size", "SIZE", "Delete the oldest data, audit events last, to keep the store this small (no cap)",
     set_cap, FIELD(max_bytes)},
    {"keep-detail", "TIME", "Keep batches for this long once they are rolled up; hours remain (2d)",
     set_length, FIELD(detail_ns)},
    {"settle", "TIME", "Wait this long for late batches before rolling up (1m; `compact` does not wait)",
     set_positive_length, FIELD(settle_ns)},
    {0},
};

const char *place_conflict(const struct store_place *place)
{
    if (place->folder && place->clickhouse)
        return "--data and --clickhouse name two stores; leave one out. `copy` moves data between them";
    return place->folder || place->clickhouse
               ? NULL
               : "the store needs a folder: give --data DIR, or --clickhouse URL";
}

const char *policy_conflict(struct store_policy *policy, const struct store_place *place)
{
    if (policy->audit_retention_ns &&
        (!policy->retention_ns || policy->audit_retention_ns < policy->retention_ns))
        return "audit events are kept longest: give a --retention that is no longer than --audit-retention";
    if (!policy->audit_retention_ns)
        policy->audit_retention_ns = AUDIT_RETENTION_FACTOR * policy->retention_ns;

    return place_conflict(place);
}
