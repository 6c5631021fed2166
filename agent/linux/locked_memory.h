/* Keeps the agent's locked memory off root's account.
 *
 * The kernel adds perf rings to one sum for each real user id. Before Linux 5.11, BPF maps and programs go
 * into the same sum, and a load fails with EPERM, even for root, if that passes the loader's RLIMIT_MEMLOCK.
 * The default limit is 64K, which is less than one CPU's rings. So while it makes any of these, an agent that
 * is root's takes a real user id that nobody has. It cannot keep that id: with kptr_restrict at 1, older
 * kernels hide their addresses from a process whose real and effective ids differ. */
#pragma once

#include "common/base.h"

/* Makes that id the saved one, so that it can still be taken once CAP_SETUID has been given up. */
void locked_memory_reserve_account(void);

/* What is locked between these two is not charged to root. The second takes the first's result, and leaves
 * errno alone. */
bool locked_memory_divert(void);
void locked_memory_end_diversion(bool diverted);

/* Whether BPF loads answer to that sum here; true too if the agent may not find out. It changes a limit for a
 * moment, so call it before the seccomp filter. */
bool locked_memory_limits_bpf(void);

/* Whether the agent has to lock on root's account, and root's BPF loads may suffer for it. */
bool locked_memory_burdens_root(void);

/* Whether that process has no RLIMIT_MEMLOCK. False if it has gone. */
bool locked_memory_is_unlimited_for(uint32_t pid);
