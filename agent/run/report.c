#include "agent/run/report.h"

#include <inttypes.h>
#include <string.h>

#include "common/text.h"
#include "common/units.h"

#define APPEND(report, ...) text_append((report)->text, (report)->capacity, __VA_ARGS__)

enum {
    VALUE_COLUMN = 26
};

struct report report_begin(char *text, size_t capacity, bool json)
{
    text_copy(text, capacity, json ? "{" : "");
    return (struct report){.text = text, .capacity = capacity, .json = json, .first = true};
}

void report_end(struct report *report)
{
    APPEND(report, "%s\n", report->json ? "}" : "");
}

static void append_string(struct report *report, const char *value)
{
    char escaped[1024];
    text_escape(escaped, sizeof(escaped), value, strlen(value), "");
    if (!report->json) {
        APPEND(report, "%s", *escaped ? escaped : "none");
        return;
    }
    APPEND(report, "\"");
    for (const char *at = escaped; *at; at++)
        APPEND(report, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    APPEND(report, "\"");
}

static void append_key(struct report *report, const char *key, size_t text_size, bool padded)
{
    int indent = 2 * report->depth;
    if (report->json)
        APPEND(report, "%s\"%s\":", report->first ? "" : ",", key);
    else
        APPEND(report, "%s%*s%-*.*s%s", report->text[0] ? "\n" : "", indent, report->starts_item ? "- " : "",
               padded ? VALUE_COLUMN - indent : 0, (int)text_size, key, padded ? " " : "");
    report->first = report->starts_item = false;
}

void report_text(struct report *report, const char *key, const char *value)
{
    append_key(report, key, strlen(key), true);
    append_string(report, value);
}

void report_number(struct report *report, const char *key, uint64_t value)
{
    append_key(report, key, strlen(key), true);
    APPEND(report, "%" PRIu64, value);
}

void report_fraction(struct report *report, const char *key, size_t part, size_t whole)
{
    append_key(report, key, strlen(key), true);
    APPEND(report, "%.3g", (double)part / (double)whole);
}

void report_truth(struct report *report, const char *key, bool value)
{
    append_key(report, key, strlen(key), true);
    APPEND(report, "%s", value ? "true" : "false");
}

void report_size(struct report *report, const char *key, uint64_t bytes)
{
    if (report->json) {
        report_number(report, key, bytes);
        return;
    }
    const char *ending = strstr(key, "_bytes");
    append_key(report, key, ending ? (size_t)(ending - key) : strlen(key), true);
    APPEND(report, "%s", units_size(bytes).text);
}

void report_list(struct report *report, const char *key, const char *const *items, size_t count)
{
    append_key(report, key, strlen(key), true);
    APPEND(report, "%s", report->json ? "[" : count ? "" : "none");
    for (size_t i = 0; i < count; i++) {
        APPEND(report, "%s", i ? "," : "");
        append_string(report, items[i]);
    }
    APPEND(report, "%s", report->json ? "]" : "");
}

static void descend(struct report *report, bool list, const char *as_text)
{
    APPEND(report, "%s", !report->json ? as_text : list ? "[" : "{");
    report->first = true;
    report->lists = report->lists << 1 | list;
    report->depth++;
}

void report_open(struct report *report, const char *key)
{
    append_key(report, key, strlen(key), false);
    descend(report, false, ":");
}

void report_open_list(struct report *report, const char *key)
{
    append_key(report, key, strlen(key), false);
    descend(report, true, ":");
}

void report_open_item(struct report *report)
{
    APPEND(report, "%s", report->json && !report->first ? "," : "");
    descend(report, false, "");
    report->starts_item = true;
}

void report_close(struct report *report)
{
    APPEND(report, "%s", report->json ? (report->lists & 1 ? "]" : "}") : report->first ? " none" : "");
    report->first = false;
    report->lists >>= 1;
    report->depth--;
}
