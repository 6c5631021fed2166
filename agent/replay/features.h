/* Reads the optional sections of a perf.data file: names, groups, clocks and build ids. */
#pragma once

#include "agent/replay/perf_file.h"

/* All but those of BPF. Returns the width of a branch counter, or 0. A section that is damaged gives what it
 * has before the damage. */
uint64_t features_read(struct perf_file *file, struct window *window);

/* One build id's record, from the section or from among a pipe's records. */
void features_add_build_id(struct perf_file *file, struct section *section);

/* By a file's path, or by what features_kernel_name gives. The size is 0 if the capture has none. */
struct build_id features_build_id(const struct perf_file *file, const char *name);

/* "[kernel]" for the image, or a module's name in brackets, from any of perf's ways to write them. */
void features_kernel_name(char name[64], const char *path);
