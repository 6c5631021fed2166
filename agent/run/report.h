/* Writes named values as one line of JSON or as indented text, so that both forms come from the same calls.
 */
#pragma once

#include "common/base.h"

struct report {
    char *text;
    size_t capacity;
    bool json;
    bool first; /* in the current object */
    bool starts_item;
    int depth;
    uint32_t lists; /* a bit for each depth that is a list */
};

struct report report_begin(char *text, size_t capacity, bool json);
void report_end(struct report *report);

void report_text(struct report *report, const char *key, const char *value);
void report_number(struct report *report, const char *key, uint64_t value);
void report_fraction(struct report *report, const char *key, size_t part, size_t whole);
void report_truth(struct report *report, const char *key, bool value);

/* As text, a size is rounded, and its key loses the ending "_bytes". */
void report_size(struct report *report, const char *key, uint64_t bytes);
void report_list(struct report *report, const char *key, const char *const *items, size_t count);

/* An object or a list of objects within the current object, and the list's next object. Each must be closed.
 */
void report_open(struct report *report, const char *key);
void report_open_list(struct report *report, const char *key);
void report_open_item(struct report *report);
void report_close(struct report *report);
