#include "agent/run/unconfirmed_tables.h"

/* A table's size is known only once it has been sent, and part of one is of no use. */
#define FILE_ROOM_BYTES (32 * KIB)
#define KERNEL_ROOM_BYTES MIB

static uint64_t key_of(const struct unconfirmed_table *table)
{
    return batch_table_key(table->id.bytes, table->id.size, table->source);
}

static bool is_known(const struct unconfirmed_tables *tables, const struct unconfirmed_table *table)
{
    uint32_t key = (uint32_t)key_of(table);
    for (size_t i = 0; i < LESSER(tables->done_count, COUNT_OF(tables->done)); i++)
        if (tables->done[i] == key)
            return true;
    for (size_t i = 0; i < tables->count; i++)
        if (build_id_equal(&tables->at[i].id, &table->id))
            return true;
    return false;
}

static void mark_done(struct unconfirmed_tables *tables, const struct unconfirmed_table *table)
{
    tables->done[tables->done_count++ % COUNT_OF(tables->done)] = (uint32_t)key_of(table);
}

/* A lost batch may have held the offer or the table, so after one nothing counts as confirmed. */
static void confirm(struct unconfirmed_tables *tables, const struct courier_link *link,
                    struct shipper *shipper)
{
    if (link->batches_sent[BATCH_MEASUREMENTS] < tables->offered_by || !courier_link_answered(link))
        return;
    courier_link_receive(link, shipper);
    if (shipper_busy(shipper) || courier_link_unsettled(link, BATCH_SYMBOLS))
        return;
    uint64_t lost = courier_link_lost(link, BATCH_MEASUREMENTS) + courier_link_lost(link, BATCH_SYMBOLS);
    for (size_t i = 0; i < tables->count && lost == tables->lost; i++)
        mark_done(tables, &tables->at[i]);
    tables->count = 0;
    tables->lost = lost;
}

void unconfirmed_tables_note(struct unconfirmed_tables *tables, const struct profile *profile,
                             const struct courier_link *link, struct shipper *shipper)
{
    if (tables->count)
        confirm(tables, link, shipper);
    for (uint32_t i = 0; i < profile->modules.count && tables->count < COUNT_OF(tables->at); i++) {
        const struct profile_module *module = intern_key(&profile->modules, i);
        struct unconfirmed_table table = {module->id, module->offer};
        if (!table.source || table.source > WIRE_SOURCE(SYMTAB) || is_known(tables, &table))
            continue;
        tables->at[tables->count++] = table;
        tables->offered_by = link->batches_sent[BATCH_MEASUREMENTS] + 1;
    }
}

/* The kernel's come last: they are the largest, and the likeliest to be there still when the outage ends. */
static struct unconfirmed_table take_next(struct unconfirmed_tables *tables)
{
    size_t i = 0;
    while (i + 1 < tables->count && tables->at[i].source == WIRE_SOURCE(KALLSYMS))
        i++;
    struct unconfirmed_table table = tables->at[i];
    tables->at[i] = tables->at[--tables->count];
    return table;
}

void unconfirmed_tables_spool_next(struct unconfirmed_tables *tables, const struct courier_link *link,
                                   struct shipper *shipper)
{
    const struct spool_ledger *spool = &link->ledger->spool;
    while (tables->count && !shipper_busy(shipper) && !courier_link_unsettled(link, BATCH_SYMBOLS) &&
           !spool->failure) {
        struct unconfirmed_table table = take_next(tables);
        size_t room = table.source == WIRE_SOURCE(KALLSYMS) ? KERNEL_ROOM_BYTES : FILE_ROOM_BYTES;
        if (spool->table_room_bytes < room || courier_link_has_spooled(link, &table.id))
            continue;
        shipper_want(shipper, &table.id);
        mark_done(tables, &table);
    }
}
