/* Reads INI text, for the config file and the metric files. */
#pragma once

#include "common/error.h"

enum {
    INI_VALUE_BYTES = 1024
};

struct ini_pair {
    const char *section;
    const char *key;
    const char *value; /* without quotes or a trailing comment; NULL if the line has no '=' */
    int line;
};

typedef int ini_visitor(void *context, const struct ini_pair *pair, struct error *error);

/* Stops at the first failure, and puts the name and the line in front of its error. */
int ini_text_read(const char *text, const char *name, ini_visitor *visit, void *context, struct error *error);

/* The same for a file, loaded as text_file_load does. */
int ini_file_read(const char *path, ini_visitor *visit, void *context, struct error *error);
