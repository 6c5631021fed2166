/* The limits of the agent's own process. */
#pragma once

#include <linux/capability.h>

#include "common/base.h"

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

/* Whether any of a set of capabilities is in effect. */
bool rights_capable(uint64_t capabilities);

/* Raises those that rings and counters need, as far as it may, and turns off huge pages and the signals of a
 * failed write. Children inherit this. If the process is to sample this box, it warns of a limit that stays
 * too low. */
void rights_adjust(bool samples);

/* What the process may lock after that, beyond the kernel's allowance for rings. At most 4G. */
size_t rights_lockable_bytes(void);
