/* The file that --output names. */
#pragma once

#include "common/batch.h"

/* Opens it for appending; "-" is standard output. Refuses a file that holds something other than batches. */
int output_file_open(const char *path, struct error *error);

/* Appends the whole batch or nothing. */
int output_file_append(int fd, const struct batch_header *header, const uint8_t *batch, struct error *error);
