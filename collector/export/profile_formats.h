/* The forms in which a profile leaves the collector. */
#pragma once

#include "collector/symbolise/named_profile.h"

/* Functions by their own samples, most first. A limit of 0 shows all. */
void profile_write_top(struct buffer *out, const struct named_profile *profile, uint64_t limit);

/* A line for each row, most samples first. */
void profile_write_json(struct buffer *out, const struct named_profile *profile);

/* `comm;root;...;leaf AMOUNT`, sorted, as flame graph tools read it. */
void profile_write_folded(struct buffer *out, const struct named_profile *profile);

/* Gzipped, as `go tool pprof` reads it. */
void profile_write_pprof(struct buffer *out, const struct named_profile *profile);
