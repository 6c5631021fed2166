#include "agent/pipeline/aggregate/branch_table.h"

void branch_table_init(struct branch_table *table, struct arena *arena, uint32_t capacity,
                       uint32_t slot_count)
{
    intern_init(&table->keys, arena, capacity, capacity * sizeof(struct branch_key));
    table->counts = ARENA_ARRAY(arena, struct branch_tally, capacity);
    table->slots = ARENA_ARRAY(arena, struct branch_slot, capacity * slot_count);
    table->slot_count = slot_count;
}

void branch_table_clear(struct branch_table *table)
{
    if (!table->keys.count)
        return;
    memset(table->counts, 0, table->keys.count * sizeof(*table->counts));
    memset(table->slots, 0, sizeof(*table->slots) * table->keys.count * table->slot_count);
    intern_clear(&table->keys);
}

bool branch_table_add(struct branch_table *table, const struct branch_key *key, const struct branch *branch,
                      const struct branch_layout *layout)
{
    uint32_t number = intern_add(&table->keys, key, sizeof(*key));
    if (number == INTERN_FULL || table->counts[number].count == UINT32_MAX)
        return false;
    struct branch_tally *counts = &table->counts[number];
    counts->count++;
    counts->judged += branch->judged && !key->is_run;
    counts->mispredicted += branch->mispredicted && !key->is_run;
    counts->timed += branch->cycles != 0;
    counts->cycles += branch->cycles;
    for (unsigned i = 0; i < LESSER(layout->slots, table->slot_count); i++) {
        struct branch_slot *slot = &table->slots[number * table->slot_count + i];
        uint64_t value;
        if (branch_counter(branch, layout, i, &value))
            slot->sum += value;
        else
            slot->saturated++;
    }
    return true;
}
