/* Sums the points of the wire's generic series, each by the rule that it states. */
#pragma once

#include "collector/model/coverage.h"
#include "collector/model/profile_merge.h"

struct point_place {
    int64_t step_ns;
    uint32_t device;
    uint32_t series;  /* a number in `series` */
    uint32_t subject; /* and one in `subjects` */
    uint32_t unused;
};

struct point_sum {
    double value; /* the total of amounts, or the mean of levels */
    double least; /* these two are of levels */
    double most;
    int64_t covered_ns;
    int64_t end_ns; /* of the last batch */
};

struct point_sums {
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
