/* With --output there is no collector to ask for tables, so the agent remembers which ones the file has. */
#pragma once

#include "agent/pipeline/aggregate/profile.h"
#include "agent/pipeline/encode/shipper.h"

struct written_tables {
    struct intern keys; /* when it is full it starts again, and a table may then be written twice */
};

void written_tables_init(struct written_tables *written, struct arena *arena, uint32_t capacity);

/* Notes the whole tables that earlier runs left in the file. */
void written_tables_scan(struct written_tables *written, const char *path);
void written_tables_note(struct written_tables *written, const struct batch_header *header);

/* By its batch_table_key. */
bool written_tables_has(const struct written_tables *written, uint64_t table_key);

/* Asks the shipper for the profile's tables that the file lacks. */
void written_tables_request(const struct written_tables *written, const struct profile *profile,
                            struct shipper *shipper);
