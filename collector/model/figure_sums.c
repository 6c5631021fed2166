#include "collector/model/figure_sums.h"

#include "collector/base/box_text.h"

struct adding {
    struct figure_sums *sums;
    int64_t step_ns;
    int64_t end_ns;
    bool time_uncertain;
};

void figure_sums_free(struct figure_sums *sums)
{
    dictionary_free(&sums->rows);
    buffer_free(&sums->key);
}

static void add_point(void *context, const WireSeries *series, const WirePoint *point, enum figure figure)
{
    const struct adding *adding = context;
    struct figure_sums *sums = adding->sums;
    if (figure == FIGURES || !(sums->wanted >> figure & 1))
        return;
    sums->key.size = 0;
    buffer_append(&sums->key, &adding->step_ns, sizeof(adding->step_ns));
    box_text_append(&sums->key, point->subject);
    buffer_append(&sums->key, "", 1);
    sums->rows.value_size = sizeof(struct figure_row);
    struct figure_row *row = dictionary_entry(&sums->rows, sums->key.bytes, sums->key.size, NULL);
    row->step_ns = adding->step_ns;
    row->time_uncertain |= adding->time_uncertain;
    row->set |= UINT64_C(1) << figure;
    extent_add(&row->extent, extent_between(adding->end_ns - (int64_t)point->covered_ns, adding->end_ns));
    point_sum_add(&row->at[figure], series, point, adding->end_ns);
}

void figure_sums_add(struct figure_sums *sums, const WireBatch *body, int64_t step_ns, int64_t end_ns,
                     bool time_uncertain)
{
    points_visit(body, add_point, &(struct adding){sums, step_ns, end_ns, time_uncertain});
}

static int by_step(const void *left, const void *right, void *sums)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    int order = ORDER(figure_sums_row(sums, a)->step_ns, figure_sums_row(sums, b)->step_ns);
    return order ? order : ORDER(a, b);
}

uint32_t *figure_sums_order(const struct figure_sums *sums)
{
    return dictionary_sorted(&sums->rows, by_step, (void *)sums);
}

const struct figure_row *figure_sums_box(const struct figure_sums *sums)
{
    static const struct figure_row none;
    static const char key[sizeof(int64_t) + 1];
    const struct figure_row *row = dictionary_find(&sums->rows, key, sizeof(key));
    return row ? row : &none;
}
