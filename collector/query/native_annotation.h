/* The samples of a function of a program, a library or the kernel: a row for each source line. */
#pragma once

#include "collector/query/query.h"
#include "collector/symbolise/named_profile.h"

/* Adds the rows to an array. The profile has the places of the namer's subject. */
void native_annotation_add_rows(json_t *rows, struct named_profile *profile);
