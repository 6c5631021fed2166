#pragma once

#include "common/base.h"

/* Whether the path is the cgroup that a user has named, or below it. With NULL, any is. */
bool cgroup_path_is_within(const char *path, const char *wanted);
