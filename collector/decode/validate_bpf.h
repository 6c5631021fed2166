/* The part of validate.h that is about BPF programs: their events, readings and tables. */
#pragma once

#include "common/wire.h"

/* NULL, or what is wrong. */
const char *validate_bpf(const WireBatch *body);
