/* The fields of `query health` that `query losses` sums, and that `query fleet` shows for each device. */
#pragma once

/* The first is what was seen, and the rest are losses. */
extern const char *const loss_keys[5];
