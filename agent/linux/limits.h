/* The limits of the agent's own process. */
#pragma once

/* Raises those that rings and counters need, as far as it may, and turns off huge pages and the signals of a
 * failed write. Children inherit this. */
void limits_adjust(void);
