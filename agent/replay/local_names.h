/* Sends the symbol table of each sampled file that this machine has a copy of: one with the same build id.
 * Where the capture has no id, a file below a root that the user named is taken on trust. */
#pragma once

#include "agent/pipeline/encode/written_tables.h"

struct local_names {
    struct shipper shipper;
    struct written_tables written;
    const struct module *sending;
    const char *root; /* what the capture's paths are below; "" for this machine's own root */
    uint32_t sampled;
    uint32_t without_id;
    uint32_t found;
    uint32_t unverified;
    char first_unverified[128];
};

void local_names_init(struct local_names *names, struct arena *arena, struct files *files,
                      struct modules *modules, struct sealer *sealer, const char *root);

/* At a module's first sample. It may give the module an id. */
void local_names_send(struct local_names *names, struct module *module);

/* For a file_opener. */
bool local_names_open(const void *names, const struct module *module, int64_t used_ns,
                      struct mapped_file *file);
