/* Reads a file that holds one bearer token. No error quotes the file, since any of it may be the secret. */
#pragma once

#include "common/error.h"

/* Blank lines, # comments, quotes and a leading "Bearer" are passed over. */
int token_file_read(const char *path, char *token, size_t capacity, struct error *error);
