/* What a run of one command ends with: its hottest functions, and how to draw them. */
#pragma once

#include "agent/top/view.h"

/* To standard error, since standard output is the command's. */
void summary_print(struct view *view, struct live_box *box, const char *output);
