#include "collector/model/estimate.h"

#include <math.h>

#define MISS_RATE 0.05

enum {
    DEGREES_MAX = 120 /* more would narrow an interval by about a hundredth */
};

struct spread {
    double variance;
    unsigned degrees;
};

void moments_add(struct moments *moments, double weight, double samples, double exposure)
{
    moments->weight += weight;
    moments->squares += weight * weight;
    moments->products += weight * exposure;
    moments->samples += samples;
}

void exposures_add(struct exposures *exposures, double exposure)
{
    exposures->units++;
    exposures->sum += exposure;
    exposures->squares += exposure * exposure;
}

/* The chance that Student's t lies within sqrt(degrees) * tan(angle) of 0. For whole degrees it is a finite
 * sum. */
static double chance_within(double angle, unsigned degrees)
{
    double term = degrees % 2 ? cos(angle) : 1;
    double square = cos(angle) * cos(angle);
    double sum = 0;
    for (unsigned power = degrees % 2; power + 2 <= degrees; power += 2) {
        sum += term;
        term *= square * (power + 1) / (power + 2);
    }
    return degrees % 2 ? (angle + sin(angle) * sum) * M_2_PI : sin(angle) * sum;
}

static double margin(struct spread spread, uint32_t comparisons)
{
    double low = 0;
    double high = M_PI_2;
    for (int step = 0; step < 30; step++)
        *(chance_within((low + high) / 2, spread.degrees) < 1 - MISS_RATE / comparisons ? &low : &high) =
            (low + high) / 2;
    return sqrt(spread.degrees * spread.variance) * tan(low);
}

static double cost(const struct moments *moments, const struct exposures *exposures)
{
    return moments->weight / exposures->sum;
}

static double variance_between(const struct moments *moments, const struct exposures *exposures)
{
    double mean = cost(moments, exposures);
    double residue =
        GREATER(moments->squares - 2 * mean * moments->products + mean * mean * exposures->squares, 0);
    return residue * exposures->units / (exposures->units - 1) / (exposures->sum * exposures->sum);
}

/* Welch's, with each side's variance divided by the square of its scale. A side with one unit is taken to
 * vary as the other's units do. Units that happen to agree are still no surer than their samples. */
static struct spread spread_of(const struct moments sides[2], const struct exposures exposures[2],
                               const double floors[2], const double scales[2])
{
    double sum = 0;
    double shares = 0;
    for (int side = 0; side < 2; side++) {
        int judge = exposures[side].units > 1 ? side : !side;
        uint32_t units = exposures[judge].units;
        double between =
            units > 1 ? variance_between(&sides[judge], &exposures[judge]) * units / exposures[side].units
                      : 0;
        double scale = scales[judge] * scales[judge];
        double variance = GREATER(between / scale, floors[side] / (scales[side] * scales[side]));
        sum += variance;
        shares +=
            variance * variance / (units > 1 && between / scale >= variance / 4 ? units - 1 : DEGREES_MAX);
    }
    return (struct spread){
        sum, shares > 0 ? (unsigned)LESSER(GREATER(sum * sum / shares + 1e-9, 1), DEGREES_MAX) : DEGREES_MAX};
}

/* What so many samples of a side leave open. */
static double sampling_variance(const struct moments *whole, const struct exposures *exposures,
                                double samples)
{
    double each = whole->weight / GREATER(whole->samples, 1) / exposures->sum;
    return samples * each * each;
}

struct change change_of_part(const struct moments part[2], const struct moments whole[2],
                             const struct exposures exposures[2], uint32_t comparisons)
{
    double base = cost(&whole[1], &exposures[1]);
    double floors[2];
    for (int side = 0; side < 2; side++)
        floors[side] = sampling_variance(&whole[side], &exposures[side], part[side].samples + 1);
    double estimate = (cost(&part[0], &exposures[0]) - cost(&part[1], &exposures[1])) / base;
    double half = margin(spread_of(part, exposures, floors, (double[]){base, base}), comparisons);
    return (struct change){estimate, estimate - half, estimate + half};
}

/* On a scale of logarithms, which treats both sides alike. A timer misses or gains up to a sample in each
 * unit. */
struct change change_of_whole(const struct moments whole[2], const struct exposures exposures[2])
{
    if (whole[0].weight <= 0)
        return change_of_part(whole, whole, exposures, 1);
    double costs[2];
    double floors[2];
    for (int side = 0; side < 2; side++) {
        costs[side] = cost(&whole[side], &exposures[side]);
        floors[side] =
            sampling_variance(&whole[side], &exposures[side],
                              GREATER(exposures[0].units, exposures[1].units) > 1 ? exposures[side].units
                                                                                  : whole[side].samples);
    }
    double ratio = costs[0] / costs[1];
    double factor = exp(LESSER(margin(spread_of(whole, exposures, floors, costs), 1), 20));
    return (struct change){ratio - 1, ratio / factor - 1, ratio * factor - 1};
}
