/* Sums of figures, with those of one subject and one step side by side. */
#pragma once

#include "collector/model/point_sums.h"

#define FIGURE_BIT(name) (UINT64_C(1) << FIGURE_##name)
#define FIGURES_OF_BOX (FIGURE_BIT(RX_PACKETS) - 1)
#define FIGURES_OF_INTERFACES (FIGURE_BIT(DROPPED) - FIGURE_BIT(RX_PACKETS))

struct figure_row {
    int64_t step_ns;
    struct extent extent;
    bool time_uncertain;
    uint64_t set;
    struct point_sum at[FIGURES];
};

/* Zero-initialised but for `wanted`, which has a bit for each figure to keep, it is empty. */
struct figure_sums {
    uint64_t wanted;
    struct dictionary rows;
    struct buffer key;
};

void figure_sums_free(struct figure_sums *sums);
void figure_sums_add(struct figure_sums *sums, const WireBatch *body, int64_t step_ns, int64_t end_ns,
                     bool time_uncertain);

/* The rows' numbers by step, and then as they came. The caller frees them. */
uint32_t *figure_sums_order(const struct figure_sums *sums);

/* The box's own row, of sums without steps. It has no figure if there was none. */
const struct figure_row *figure_sums_box(const struct figure_sums *sums);

static inline const struct figure_row *figure_sums_row(const struct figure_sums *sums, uint32_t number)
{
    return dictionary_value(&sums->rows, number);
}

/* Valid UTF-8. */
static inline const char *figure_sums_subject(const struct figure_sums *sums, uint32_t number)
{
    return (const char *)dictionary_key(&sums->rows, number) + sizeof(int64_t);
}

static inline bool figure_row_has(const struct figure_row *row, enum figure figure)
{
    return row->set >> figure & 1;
}
