/* Puts a query to a running collector. */
#pragma once

#include "collector/base/buffer.h"
#include "common/error.h"

/* Adds a parameter to a query string. */
void remote_add_parameter(struct buffer *parameters, const char *name, const char *value);

/* Fails with -EINVAL if the URL or the query is wrong. */
int remote_query(const char *url, const char *kind, const char *parameters, struct buffer *out,
                 struct error *error);
