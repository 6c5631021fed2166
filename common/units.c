#include "common/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct unit {
    const char *suffix;
    uint64_t factor;
};

static const struct unit no_units[] = {{"", 1}, {0}};

static const struct unit time_units[] = {
    {"d", 86400 * NS_PER_S}, {"h", 3600 * NS_PER_S},
    {"m", 60 * NS_PER_S},    {"s", NS_PER_S},
    {"ms", NS_PER_MS},       {"min", 60 * NS_PER_S},
    {"sec", NS_PER_S},       {"w", NS_PER_S * 7 * 86400},
    {"", NS_PER_S},          {0},
};

static const struct unit size_units[] = {
    {"", 1},     {"b", 1},     {"k", KIB},      {"kb", KIB},      {"kib", KIB},      {"m", MIB},
    {"mb", MIB}, {"mib", MIB}, {"g", KIB *MIB}, {"gb", KIB *MIB}, {"gib", KIB *MIB}, {0},
};

/* Without a suffix a fraction is refused unless it is of seconds: "1.000" may well mean a thousand. */
static bool parse_quantity(const char *text, const struct unit *units, uint64_t *value)
{
    uint64_t digits = 0;
    uint64_t divisor = 1;
    bool in_fraction = false;
    size_t count = 0;
    for (; isdigit((unsigned char)*text) || (*text == '.' && !in_fraction); text++) {
        if (*text == '.') {
            in_fraction = true;
            continue;
        }
        if (++count > 19)
            return false;
        digits = digits * 10 + (unsigned)(*text - '0');
        divisor *= in_fraction ? 10 : 1;
    }
    text += strspn(text, " ");
    while (units->suffix && strcasecmp(text, units->suffix) != 0)
        units++;
    if (!count || !units->suffix || (in_fraction && units->factor == 1))
        return false;
    /* A digit at a time, from the last, so that nothing overflows. */
    uint64_t fraction = 0;
    for (; divisor > 1; divisor /= 10, digits /= 10)
        fraction = (fraction + digits % 10 * units->factor) / 10;
    return !__builtin_mul_overflow(digits, units->factor, value) &&
           !__builtin_add_overflow(*value, fraction, value) && *value <= INT64_MAX / 2;
}

int units_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count, struct error *error)
{
    if (parse_quantity(text, no_units, count) && *count >= least && *count <= most)
        return 0;
    return error_set(error, EINVAL, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text, least,
                     most);
}

/* As in 1h30m. Each part needs its unit. */
static bool parse_parts(const char *text, uint64_t *sum_ns)
{
    for (*sum_ns = 0; *text; text += strspn(text, " ")) {
        char part[32];
        uint64_t part_ns;
        size_t digits = strspn(text, "0123456789.");
        size_t size = digits + strcspn(text + digits, "0123456789. ");
        snprintf(part, sizeof(part), "%.*s", (int)size, text);
        if (size == digits || !parse_quantity(part, time_units, &part_ns) ||
            (*sum_ns += part_ns) > INT64_MAX / 2)
            return false;
        text += size;
    }
    return *sum_ns;
}

int units_parse_duration(const char *text, int64_t *duration_ns, struct error *error)
{
    uint64_t value;
    if (!parse_quantity(text, time_units, &value) && !parse_parts(text, &value))
        return error_set(error, EINVAL, "'%s' is not a duration; write one like 500ms, 10s, 5m, 2h or 7d",
                         text);
    *duration_ns = (int64_t)value;
    return 0;
}

int units_parse_size(const char *text, uint64_t *bytes, struct error *error)
{
    if (!parse_quantity(text, size_units, bytes))
        return error_set(error, EINVAL, "'%s' is not a size; write one like 512K, 4M or 1G", text);
    return 0;
}

struct units_text units_size(uint64_t bytes)
{
    struct units_text out;
    if (bytes < KIB)
        snprintf(out.text, sizeof(out.text), "%" PRIu64, bytes);
    else if (bytes % MIB == 0)
        snprintf(out.text, sizeof(out.text), "%" PRIu64 "M", bytes / MIB);
    else
        snprintf(out.text, sizeof(out.text), "%" PRIu64 "K", (bytes + KIB - 1) / KIB);
    return out;
}

struct units_text units_duration(int64_t duration_ns)
{
    const struct unit *unit = time_units;
    while (unit->factor != NS_PER_MS && duration_ns % (int64_t)unit->factor != 0)
        unit++;
    struct units_text out;
    snprintf(out.text, sizeof(out.text), "%" PRId64 "%s", duration_ns / (int64_t)unit->factor, unit->suffix);
    return out;
}
