/* `query outliers`: the boxes that do something else than the rest. It compares functions' shares of a box's
 * own load, so one that is merely busier is not odd. */
#include <math.h>
#include <stdlib.h>

#include "collector/base/json_fields.h"
#include "collector/query/profile_reader.h"
#include "collector/query/unit_reader.h"

#define SCORE_LEAST 6.0   /* in standard deviations */
#define EXCESS_LEAST 0.02 /* of the box's load */
#define FACTOR_LEAST 1.5
#define MAD_TO_DEVIATION 1.4826

enum {
    PEERS_LEAST = 3,
    SAMPLES_LEAST = 20,
};

struct box {
    double weight;
    double samples;
    json_t *row; /* for its oddest function */
    double excess;
};

struct use {
    uint32_t box;
    double share;
};

struct search {
    struct units units;
    const char *event;
    struct box *boxes;
    uint32_t judged; /* boxes with enough samples */
    double typical_load;
    double *values;
};

static int ascending(const void *left, const void *right)
{
    return ORDER(*(const double *)left, *(const double *)right);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double load_of(const struct search *search, uint32_t box)
{
    return event_load(search->event, (uint64_t)search->boxes[box].weight, search->units.at[box].sampled_ns);
}

/* Shares are compared by their square roots, whose noise of sampling is the same for all. A share that is
 * high only because the box does little else is no sign, so the function's load must be high too. */
static void judge_function(struct search *search, uint32_t function, const struct use *uses, size_t count)
{
    bool may_stand_out = false;
    for (size_t i = 0; i < count; i++)
        may_stand_out |= uses[i].share >= EXCESS_LEAST;
    if (!may_stand_out)
        return;
    for (size_t i = 0; i < search->judged; i++)
        search->values[i] = i < count ? uses[i].share * load_of(search, uses[i].box) : 0;
    double typical_load = median(search->values, search->judged);
    for (size_t i = 0; i < search->judged; i++)
        search->values[i] = i < count ? sqrt(uses[i].share) : 0;
    double root = median(search->values, search->judged);
    for (size_t i = 0; i < search->judged; i++)
        search->values[i] = fabs(search->values[i] - root);
    double deviation = MAD_TO_DEVIATION * median(search->values, search->judged);
    const char *kind = dictionary_key(&search->units.functions, function);
    for (const struct use *use = uses; use < uses + count; use++) {
        struct box *box = &search->boxes[use->box];
        double score = (sqrt(use->share) - root) / sqrt(deviation * deviation + 1 / (4 * box->samples));
        double excess = use->share - root * root;
        double load = use->share * load_of(search, use->box);
        if (score < SCORE_LEAST || excess < GREATER(EXCESS_LEAST, box->excess) ||
            use->share < FACTOR_LEAST * root * root || load <= typical_load)
            continue;
        json_decref(box->row);
        box->excess = excess;
        box->row =
            json_pack("{ss ss sf sf sf sf sf sf sf ss ss}", "device", search->units.at[use->box].run->device,
                      "function", kind + strlen(kind) + 1, "load", load, "typical_load", typical_load,
                      "share", use->share, "typical_share", root * root, "score", score, "device_load",
                      load_of(search, use->box), "typical_device_load", search->typical_load, "event",
                      search->event, "unit", event_unit(search->event));
    }
}

/* Returns each function's uses. */
static struct buffer *gather(struct search *search)
{
    const struct units *units = &search->units;
    struct buffer *uses = must_allocate(dictionary_count(&units->functions), sizeof(*uses));
    for (uint32_t i = 0; i < units->count; i++) {
        const struct unit_function *own = BUFFER_ITEMS(&units->at[i].functions, struct unit_function);
        size_t count = BUFFER_COUNT(&units->at[i].functions, struct unit_function);
        struct box *box = &search->boxes[i];
        for (size_t at = 0; at < count; at++) {
            box->weight += (double)own[at].weight;
            box->samples += (double)own[at].samples;
        }
        if (box->samples < SAMPLES_LEAST || box->weight <= 0)
            continue;
        search->values[search->judged++] = load_of(search, i);
        for (size_t at = 0; at < count; at++)
            *BUFFER_PUSH(&uses[own[at].function], struct use) =
                (struct use){i, (double)own[at].weight / box->weight};
    }
    search->typical_load = search->judged ? median(search->values, search->judged) : 0;
    return uses;
}

static void add_span(void *series, const struct span *span)
{
    series_add_span(series, span);
}

void query_outliers(struct query *query)
{
    static const struct column columns[] = {
        {"DEVICE", "device"},
        {"LOAD", "load"},
        {"TYPICAL", "typical_load"},
        {"SHARE", "share"},
        {"TYPICAL SHARE", "typical_share"},
        {"BOX'S LOAD", "device_load"},
        {"UNIT", "unit"},
        {"FUNCTION", "function"},
        {0},
    };
    struct request request = *query->request;
    struct query part = *query;
    struct series times = {0};
    if (!request.event)
        scan_roster(query->roster, &(struct scan){.span = add_span, .context = &times});
    request.event = request.event ? request.event : series_main_event(&times, NULL);
    part.request = &request;
    struct search search = {.event = request.event};
    units_read(&search.units, &part, false);
    search.boxes = must_allocate(search.units.count, sizeof(*search.boxes));
    search.values = must_allocate(search.units.count, sizeof(*search.values));
    struct buffer *uses = gather(&search);
    for (uint32_t i = 0; i < dictionary_count(&search.units.functions); i++) {
        if (search.judged >= PEERS_LEAST)
            judge_function(&search, i, BUFFER_ITEMS(&uses[i], struct use),
                           BUFFER_COUNT(&uses[i], struct use));
        buffer_free(&uses[i]);
    }
    json_t *rows = json_array();
    for (uint32_t i = 0; i < search.units.count; i++)
        json_array_append_new(rows, search.boxes[i].row);
    rows_rank(rows, 0, "score");
    query_write_ranked(query, rows, columns,
                       search.judged < PEERS_LEAST ? "It takes three boxes with samples to tell which is odd."
                                                   : "No box stands out.");
    free(uses);
    free(search.values);
    free(search.boxes);
    units_free(&search.units);
    series_free(&times);
}
