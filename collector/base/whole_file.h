/* Loads a file that a person wrote or pasted together, such as a list of tokens or certificates. */
#pragma once

#include "collector/base/buffer.h"
#include "common/error.h"

/* Fills an empty buffer with the text as text_file_decode gives it, and a zero that is not counted. */
int whole_file_text(const char *path, struct buffer *text, struct error *error);
