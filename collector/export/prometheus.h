/* Prometheus's text format. Series may come in any order, and are written grouped by family. */
#pragma once

#include "collector/base/dictionary.h"

struct family {
    const char *name; /* without "perfmote_"; a counter's ends in _total */
    const char *help;
};

/* Zero-initialised, it is empty. */
struct exposition {
    struct dictionary families; /* by name; the value is a buffer of its lines */
    struct dictionary series;
    struct buffer line;
};

/* Labels are names and values in turn, and end with NULL. An empty value is left out, and a long one is cut.
 * Returns false, and adds nothing, if there is such a series already. */
bool exposition_add(struct exposition *exposition, struct family family, const char *const *labels,
                    double value);

/* Writes it out and frees it. */
void exposition_finish(struct exposition *exposition, struct buffer *out);

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
