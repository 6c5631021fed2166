/* The flags that say where a store is and what it keeps, for the commands that share them. */
#pragma once

#include "collector/store/store.h"
#include "common/flags.h"

extern const struct flag place_flags[];  /* of a struct store_place */
extern const struct flag policy_flags[]; /* of a struct store_policy */

#define POLICY_DEFAULTS ((struct store_policy){.detail_ns = 2 * STORE_DAY_NS, .settle_ns = 60 * NS_PER_S})

/* What is wrong with the flags, or NULL. The second also fills in what follows from them. */
const char *place_conflict(const struct store_place *place);
const char *policy_conflict(struct store_policy *policy, const struct store_place *place);
