/* How far a cost may be from what was measured, by how much it varies between the units that were measured:
 * devices, or runs. */
#pragma once

#include "common/base.h"

/* Of a weight over the units. Each unit also has an exposure, such as its time, and a cost is weight for each
 * of that. */
struct moments {
    double weight;
    double squares;
    double products; /* of weight and exposure */
    double samples;
};

struct exposures {
    uint32_t units;
    double sum;
    double squares;
};

void moments_add(struct moments *moments, double weight, double samples, double exposure);
void exposures_add(struct exposures *exposures, double exposure);

/* From the base's cost to the selection's, as a fraction of the base's whole cost. */
struct change {
    double estimate;
    double low;
    double high;
};

/* Each array has the selection and then the base. With fewer than two units on both sides, only the noise of
 * sampling is known. The interval of one of so many `comparisons` is wider, so that all hold together 95
 * times in 100. */
struct change change_of_whole(const struct moments whole[2], const struct exposures exposures[2]);
struct change change_of_part(const struct moments part[2], const struct moments whole[2],
                             const struct exposures exposures[2], uint32_t comparisons);

static inline bool change_is_significant(struct change change)
{
    return change.low > 0 || change.high < 0;
}
