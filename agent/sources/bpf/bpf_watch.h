/* The source that watches BPF programs: the audit trail, attachments, tables, and the scratch space that they
 * take turns with. */
#pragma once

#include "agent/sources/bpf/audit.h"
#include "agent/sources/bpf/interfaces.h"
#include "agent/sources/bpf/program_tables.h"
#include "agent/sources/source.h"

struct bpf_watch {
    struct scene *scene;
    struct audit audit;
    struct interfaces interfaces;
    struct program_tables tables;
    struct arena scratch;
    bool must_listen; /* to netlink, at the end of this round */
};

extern const struct source bpf_source;
