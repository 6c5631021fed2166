/* Answers queries. The command line and the HTTP API both come here, so they give the same bytes. */
#pragma once

#include "collector/export/listing.h"
#include "collector/model/point_sums.h"
#include "collector/model/series.h"
#include "collector/query/kinds.h"
#include "collector/query/request.h"
#include "collector/store/books.h"
#include "collector/store/scan.h"
#include "collector/symbolise/symbol_cache.h"

#define QUERY_BYTES_MAX (512 * MIB)

enum {
    QUERY_NOTES_BYTES = 1024
};

/* What one thread needs to answer queries. Zero-initialised but for the store, it is ready. */
struct querier {
    struct store *store;
    struct unpacker unpacker;
    struct symbol_cache symbols;
    size_t kept_bytes; /* that earlier queries have left in these, at most, apart from loaded tables */
    /* Asked a few times a second while a query runs. May be NULL. */
    bool (*is_unwanted)(void *context);
    void *unwanted_context;
    /* What the last query has to say of its answer, in one line of ASCII. A table ends with that instead. */
    char notes[QUERY_NOTES_BYTES];
};

/* One query under way. The first failure stops it. */
struct query {
    struct querier *querier;
    const struct request *request;
    const struct roster *roster; /* of its selection, followed by that of its base if it has one */
    struct buffer *out;
    struct buffer *notes;
    int result;
    struct error *error;
};

/* Fails with -E2BIG if the answer would need too much memory, and with -ECANCELED once it is unwanted. Both
 * free the querier and the output. Otherwise it fails as the store does. */
int query_run(struct querier *querier, const struct query_kind *kind, const struct request *request,
              struct buffer *out, struct error *error);

/* Whether it keeps so much from earlier queries that it is better freed. */
bool querier_is_bloated(const struct querier *querier);

/* Closes the store too. Given another, it is ready again. */
void querier_free(struct querier *querier);

/* For the kinds. */

/* Adds a sentence to the notes. */
void query_note(struct query *query, const char *format, ...) PRINTF_LIKE(2);

/* Whether what was read reaches outside the range that was asked for. */
bool roster_is_widened(const struct roster *roster, struct extent covered);

/* If so, the first says that in the notes, and the second in a row. */
void query_note_covered(struct query *query, const char *subject, struct extent covered);
void query_mark_covered(const struct query *query, json_t *row, struct extent covered);

/* A step has about a batch of each device at least. The longer ones are multiples of the store's roll-ups. */
int64_t query_usual_step(const struct roster *roster);

/* Writes an array of rows in the request's format, as listing_write does, and releases it. */
void query_write_rows(struct query *query, json_t *rows, const struct column *columns, const char *if_empty);

/* The same for rows that rank, the first of them first. A table ends at the request's limit, and says so. */
void query_write_ranked(struct query *query, json_t *rows, const struct column *columns,
                        const char *if_empty);

void query_devices(struct query *query);
void query_profile(struct query *query);
void query_counters(struct query *query);
void query_series(struct query *query);
void query_packets(struct query *query);
void query_drops(struct query *query);
void query_processes(struct query *query);
void query_vitals(struct query *query);
void query_orders(struct query *query);
void query_events(struct query *query);
void query_annotate(struct query *query);
void query_health(struct query *query);
void query_modules(struct query *query);
void query_branches(struct query *query);
void query_labels(struct query *query);
void query_fleet(struct query *query);
void query_fleet_by_label(struct query *query);
void query_losses(struct query *query);
void query_timeline(struct query *query);
void query_flame(struct query *query);
void query_diff(struct query *query);
void query_verdict(struct query *query);
int query_verdict_status(const char *answer);
void query_outliers(struct query *query);

/* In Prometheus's format, after what the output already holds. */
void query_scrape(struct query *query);

/* The lines of that kind, as an array that the caller releases. */
json_t *query_counter_rows(struct query *query);

/* One line of `series`, but for its device. */
json_t *query_point_fields(const struct point_sums *sums, uint32_t number);

/* How far back from its end a fleet of so many devices is read for its loads. */
int64_t query_load_window_ns(const struct roster *roster);
json_t *query_load_fields(struct main_event load);

/* The fields that `health`, `fleet` and `losses` have in common. */
json_t *query_loss_fields(const struct health *health);
json_t *query_reason_fields(const struct reasons *reasons);
json_t *query_stream_fields(const struct health *health);

/* Samples of the event that the selected runs took in the range and that are not stored. */
int64_t query_samples_dropped(struct query *query, const char *event);
