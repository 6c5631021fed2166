/* What a run of one command ends with: its hottest functions, and how to draw them. */
#pragma once

#include "agent/config/settings.h"
#include "agent/top/view.h"

/* For its view. */
static inline size_t summary_bytes(const struct settings *settings)
{
    return (size_t)GREATER(settings->memory_bytes / 16, 64 * KIB);
}

/* To standard error, since standard output is the command's. */
void summary_print(struct view *view, struct live_box *box, const char *output);
