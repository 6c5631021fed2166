/* Puts a query to a running collector. */
#pragma once

#include "collector/base/buffer.h"
#include "common/flags.h"

/* All but the URL are paths, or NULL. */
struct remote {
    const char *url;
    const char *token_file;
    const char *ca;
    const char *cert;
    const char *key;
    bool posts;
};

extern const struct flag remote_flags[];

/* For a flag_set's `observe`. */
void remote_note_parameter(void *parameters, const struct flag *flag, const char *value);

/* Adds a parameter to a query string. */
void remote_add_parameter(struct buffer *parameters, const char *name, const char *value);

/* Fails with -EINVAL if the URL, a file or the query is wrong. */
int remote_query(const struct remote *remote, const char *kind, const char *parameters, struct buffer *out,
                 struct error *error);
