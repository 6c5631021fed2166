/* Tells the user what a replay did, and what it could not do. */
#pragma once

#include "agent/replay/replay.h"

/* For one that has come to its end. Returns the exit status. */
int summary_log(struct replay *replay);
