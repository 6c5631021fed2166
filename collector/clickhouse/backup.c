/* Copies ClickHouse's store into a folder's: the finest rows that it has, its marks, and its tables. */
#include <stdlib.h>

#include "collector/clickhouse/client.h"
#include "common/clock.h"

#define PICKED_BYTES_MAX (16 * MIB)

enum {
    PICKS_MAX = 2000
};

struct copying {
    struct store *store;
    struct store *target;
    int64_t newest_ns;
    /* Of the run in hand. */
    int64_t run_id;
    struct run run;
    struct sender sender;
    struct buffer texts[2];
    struct dictionary spells; /* the number of each one's description, by its key */
    struct dictionary descriptions;
    struct buffer picks;
    struct buffer coverage; /* of each pick, after its size */
    struct cursor next_coverage;
    int64_t picked_bytes;
};

static void copy_row(void *context, const struct row *row, WireBytes body)
{
    struct copying *copying = context;
    struct sender sender = copying->sender;
    const uint32_t *description = dictionary_find(&copying->spells, &row->spell_key, sizeof(row->spell_key));
    WireBytes coverage = row_bytes(&copying->next_coverage);
    bool has_body = row->spell_key && row->stretch.first >= 0;
    if (has_body && !description) /* it came after the backup began */
        return;
    sender.description = has_body ? dictionary_key(&copying->descriptions, *description) : NULL;
    for (WireBytes rest = body;
         has_body && store_unpack(copying->store, sender.host, &row->stretch, &rest, unpack) && rest.len;)
        continue;
    copying->newest_ns = GREATER(copying->newest_ns, row->stretch.dated_ns);
    if (!copying->store->failed)
        database_add(copying->target, &sender, &row->stretch, coverage, body);
}

static void copy_picks(struct copying *copying)
{
    copying->next_coverage = cursor_over(copying->coverage.bytes, copying->coverage.size);
    if (copying->picks.size)
        clickhouse_bodies(copying->store, copying->sender.class, BUFFER_ITEMS(&copying->picks, struct row),
                          BUFFER_COUNT(&copying->picks, struct row), copy_row, copying);
    copying->picks.size = copying->coverage.size = 0;
    copying->picked_bytes = 0;
}

static void pick(void *context, const struct row *row, WireBytes coverage)
{
    struct copying *copying = context;
    *BUFFER_PUSH(&copying->picks, struct row) = *row;
    row_put_bytes(&copying->coverage, coverage);
    copying->picked_bytes += row->stretch.bytes;
    if (BUFFER_COUNT(&copying->picks, struct row) == PICKS_MAX ||
        copying->picked_bytes > (int64_t)PICKED_BYTES_MAX)
        copy_picks(copying);
}

/* Each run is a write of its own, which keeps the target's log short. */
static void copy_run(struct copying *copying)
{
    const struct window all_time = {&copying->run, INT64_MIN, INT64_MAX};
    if (!copying->run.host)
        return;
    copying->target->backend->begin_write(copying->target);
    for (copying->sender.class = 0; copying->sender.class < BATCH_CLASSES && !copying->target->failed;
         copying->sender.class ++) {
        const struct reach finest = {
            .class = copying->sender.class, .with_marks = true, .from_ns = INT64_MIN, .to_ns = INT64_MAX};
        clickhouse_rows(copying->store, &all_time, 1, &finest, pick, copying);
        copy_picks(copying);
    }
    copying->target->backend->end_write(copying->target, true);
    dictionary_free(&copying->spells);
    dictionary_free(&copying->descriptions);
}

static const char *keep_text(struct buffer *kept, const char *text)
{
    kept->size = 0;
    buffer_print(kept, "%s", text);
    return buffer_text(kept);
}

static void take_spell(void *context, const struct found_spell *found)
{
    struct copying *copying = context;
    struct run *run = &copying->run;
    if (!run->host || found->run_id != copying->run_id) {
        copy_run(copying);
        copying->run_id = found->run_id;
        copying->sender = found->sender;
        *run = (struct run){.host = keep_text(&copying->texts[0], found->sender.host)};
        memcpy(run->uid, found->sender.run.data, LESSER(found->sender.run.len, sizeof(run->uid)));
        copying->sender.host = run->host;
        copying->sender.run = wire_bytes(run->uid, sizeof(run->uid));
        copying->sender.hardware = keep_text(&copying->texts[1], found->sender.hardware);
    }
    uint32_t description = dictionary_add_text(&copying->descriptions, found->sender.description);
    *(uint32_t *)dictionary_entry(&copying->spells, &found->spell.key, sizeof(found->spell.key), NULL) =
        description;
}

static void copy_table(struct copying *copying, WireBytes build_id)
{
    struct clickhouse *store = clickhouse_of(copying->store);
    struct buffer answer = {0};
    struct cursor rows = clickhouse_query(store, &answer,
                                          "SELECT device, run, class, first, position, source, digest, "
                                          "symbols, expected, body FROM #.chunks@ FINAL WHERE build_id = ?b",
                                          build_id);
    copying->target->backend->begin_write(copying->target);
    while (clickhouse_more(store, &rows)) {
        struct sender sender = {.host = row_text(&rows, &copying->texts[0])};
        sender.run = row_bytes(&rows);
        sender.class = cursor_u8(&rows);
        struct table_chunk chunk = clickhouse_read_chunk(&rows, build_id);
        database_add_chunk(copying->target, &sender, &chunk, copying->newest_ns);
    }
    copying->target->backend->end_write(copying->target, true);
    buffer_free(&answer);
}

int store_copy_from_clickhouse(struct store *store, struct store *target, struct error *error)
{
    struct copying copying = {store, target, .spells.value_size = sizeof(uint32_t)};
    struct buffer answer = {0};
    store_begin_read(store);
    clickhouse_spells(store, NULL, INT64_MIN, take_spell, &copying);
    copy_run(&copying);
    struct cursor ids =
        clickhouse_query(clickhouse_of(store), &answer, "SELECT DISTINCT build_id FROM #.chunks@");
    while (!target->failed && clickhouse_more(clickhouse_of(store), &ids))
        copy_table(&copying, row_bytes(&ids));
    struct buffer *buffers[] = {&answer, &copying.texts[0], &copying.texts[1], &copying.picks,
                                &copying.coverage};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    int result = store_end_read(store, error);
    return result < 0 ? result : store_result(target, error);
}
