/* Sums the points of the wire's generic series, each by the rule that it states. */
#pragma once

#include "collector/model/coverage.h"
#include "collector/model/profile_merge.h"
#include "common/figures.h"

struct point_place {
    int64_t step_ns;
    uint32_t device;
    uint32_t series;  /* a number in `series` */
    uint32_t subject; /* and one in `subjects` */
    uint32_t unused;
};

struct point_sum {
    double value; /* the total of amounts, or the mean or the latest of levels */
    double least; /* these two are of levels */
    double most;
    int64_t covered_ns;
    int64_t end_ns; /* of the last batch */
};

/* `figure` is FIGURES for a series that is none. */
typedef void point_visitor(void *context, const WireSeries *series, const WirePoint *point,
                           enum figure figure);

/* Those of a batch's series, and its figures as if they were series. */
void points_visit(const WireBatch *body, point_visitor *visit, void *context);

/* Of two points with one time, the one that is added later is the later. */
void point_sum_add(struct point_sum *sum, const WireSeries *series, const WirePoint *point, int64_t end_ns);

static inline double point_sum_rate(const struct point_sum *sum)
{
    return sum->value * NS_PER_S / (double)sum->covered_ns;
}

struct point_sums {
    bool skips_figures;
    struct messages series; /* without their points */
    struct dictionary subjects;
    struct dictionary points; /* by place, in the order in which they came */
};

void point_sums_init(struct point_sums *sums);

/* Leaves it empty, and ready for use. */
void point_sums_free(struct point_sums *sums);

/* All the series of a batch that ended at that time. Of the place, the step and the device are used. */
void point_sums_add(struct point_sums *sums, const WireBatch *body, struct point_place place, int64_t end_ns);

WireBytes point_sums_subject(const struct point_sums *sums, const struct point_place *place);

/* Gives the sums back as series, in parts of a size that suits a batch, until the visitor returns false. */
void point_sums_parts(const struct point_sums *sums, bool (*visit)(void *context, WireSeries *part),
                      void *context);
