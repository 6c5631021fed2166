/* Labels as a command line or a URL gives them. */
#pragma once

#include "common/error.h"

/* For a flag whose field is a JSON object of labels, or NULL. */
int label_flag_add(void *field, const char *value, struct error *error);
