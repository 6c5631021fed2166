#include "collector/base/timestamp.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "common/units.h"

/* A bare number this large is a date, from 2001 on; a smaller one is a duration. */
#define EPOCH_SECONDS_LEAST 1000000000
#define EPOCH_MS_DIGITS 13
#define DAY_NS (86400 * NS_PER_S)

struct timestamp_text timestamp_format(int64_t time_ns)
{
    time_t seconds = time_ns / NS_PER_S - (time_ns % NS_PER_S < 0);
    struct tm parts;
    struct timestamp_text out;
    size_t size = strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    snprintf(out.text + size, sizeof(out.text) - size, ".%06dZ",
             (int)((time_ns - seconds * NS_PER_S) / 1000));
    return out;
}

static const char *take_time_of_day(const char *text, struct tm *parts, int64_t *fraction_ns)
{
    if (!*text || !strchr("Tt ", *text) || !isdigit((unsigned char)text[1]))
        return text;
    text = strptime(text + 1, "%H:%M", parts);
    if (text && *text == ':')
        text = strptime(text + 1, "%S", parts);
    if (text && *text == '.') {
        int64_t unit = NS_PER_S;
        for (text++; isdigit((unsigned char)*text); text++)
            *fraction_ns += (*text - '0') * (unit /= 10);
    }
    return text;
}

static bool parse_date(const char *text, int64_t *time_ns)
{
    struct tm parts = {0};
    int64_t fraction_ns = 0;
    text = strptime(text, "%Y-%m-%d", &parts);
    if (text)
        text = take_time_of_day(text, &parts, &fraction_ns);
    if (text && (strcasecmp(text + (*text == ' '), "UTC") == 0 || strcasecmp(text, "z") == 0))
        text = "";
    if (text && *text)
        text = strptime(text, "%z", &parts);
    if (!text || *text || parts.tm_year < 0 || parts.tm_year > 300)
        return false;
    long zone_s = parts.tm_gmtoff;
    int day = parts.tm_mday;
    *time_ns = (timegm(&parts) - zone_s) * NS_PER_S + fraction_ns;
    return parts.tm_mday == day; /* timegm turns the 30th of February into March */
}

int timestamp_parse(const char *text, int64_t now_ns, int64_t *time_ns, struct error *error)
{
    int64_t duration_ns = 0;
    if (parse_date(text, time_ns))
        return 0;
    if (strcasecmp(text, "today") == 0 || strcasecmp(text, "yesterday") == 0) {
        *time_ns = (now_ns / DAY_NS - (tolower((unsigned char)*text) == 'y')) * DAY_NS;
        return 0;
    }
    if (strlen(text) == EPOCH_MS_DIGITS && strspn(text, "0123456789") == EPOCH_MS_DIGITS && *text < '9') {
        *time_ns = strtoll(text, NULL, 10) * NS_PER_MS;
        return 0;
    }
    const char *ago = strncasecmp(text, "now-", 4) == 0 ? text + 4 : text + (*text == '-');
    if (strcasecmp(text, "now") != 0 && units_parse_duration(ago, &duration_ns, error) < 0)
        return error_set(error, EINVAL,
                         "'%s' is not a time; write one like 2026-03-01T12:00:00Z, or 2h for two hours ago",
                         text);
    bool is_date = !text[strspn(text, "0123456789.")] && duration_ns >= EPOCH_SECONDS_LEAST * NS_PER_S;
    *time_ns = is_date ? duration_ns : now_ns - duration_ns;
    return 0;
}
