/* Writes a BPF program's table: its functions, its lines and, if its source says so, its code. */
#pragma once

#include "agent/linux/bpf/details.h"
#include "agent/pipeline/encode/sealer.h"

/* Seals as many program batches as it takes, at time_ns. The scratch space is the one that the details are
 * in, or for a capture's any with a bit for each byte of the BTF. The details do not outlast the call. */
void bpf_table_seal(struct sealer *sealer, const struct program_details *details, const char *arch,
                    struct arena *scratch, int64_t time_ns);
