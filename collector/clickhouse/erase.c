/* Deletes from ClickHouse for good, on each server by itself. A server keeps the text of a deletion in a
 * file, so rows are chosen by digests and never by name. */
#include <gnutls/crypto.h>
#include <unistd.h>

#include "collector/clickhouse/client.h"
#include "collector/store/erasure.h"
#include "common/text.h"

#define DIGEST_OF(expression) "lower(substring(hex(SHA256(" expression ")), 1, 24))"
#define RUN_DIGEST DIGEST_OF("concat(run, device)")

enum {
    DIGEST_BYTES = 12,
    ITEMS_AT_ONCE = 4000,
    POLLS = 5000,
    POLL_US = 100000,
};

/* Lists of SQL literals, none of them longer than a server's default limit on a statement. Zero-initialised,
 * it is empty. */
struct digests {
    struct buffer text; /* with a zero between lists */
    size_t count;
};

static void add_digest(struct digests *digests, const WireBytes parts[3], uint64_t spell_key)
{
    struct buffer bytes = {0};
    uint8_t digest[32];
    char digits[2 * DIGEST_BYTES + 1];
    for (size_t i = 0; i < 3; i++)
        buffer_append(&bytes, parts[i].data, parts[i].len);
    gnutls_hash_fast(GNUTLS_DIG_SHA256, bytes.bytes, bytes.size, digest);
    text_to_hex(digits, digest, DIGEST_BYTES);
    if (digests->count)
        buffer_append(&digests->text, digests->count % ITEMS_AT_ONCE ? "," : "", 1);
    buffer_print(&digests->text, "'%s%.0llu'", digits, (unsigned long long)spell_key);
    digests->count++;
    buffer_free(&bytes);
}

static void await_mutations(struct clickhouse *store, const char *table)
{
    for (int polls = 0; clickhouse_is_mutating(store, table); polls++) {
        if (polls == POLLS)
            store_fail(&store->base,
                       "%s is still deleting in the background; run this again once it has finished",
                       store->servers[store->current].name);
        usleep(POLL_US);
    }
}

static void delete_rows(struct clickhouse *store, const char *table, const char *expression,
                        struct digests *digests, bool leaves_marks)
{
    struct buffer goes = {0};
    const char *lists = buffer_text(&digests->text);
    store->pinned = true;
    for (const char *list = lists; list < lists + digests->text.size; list += strlen(list) + 1) {
        goes.size = 0;
        buffer_print(&goes, "%s IN (%s)", expression, list);
        for (store->current = 0; store->current < store->server_count; store->current++) {
            if (leaves_marks)
                clickhouse_leave_marks(store, buffer_text(&goes));
            clickhouse_query(store, NULL, "ALTER TABLE #.?s_local DELETE WHERE ?s", table,
                             buffer_text(&goes));
            await_mutations(store, table);
        }
    }
    store->pinned = false;
    store->current = 0;
    buffer_free(&goes);
}

static void copy_disowned(struct clickhouse *store, const WireBytes table[3])
{
    struct buffer answer = {0};
    struct buffer scratch = {0};
    struct cursor rows =
        clickhouse_query(store, &answer,
                         "SELECT class, first, position, source, digest, symbols, expected, body FROM "
                         "#.chunks@ FINAL WHERE run = ?b AND device = ?b AND build_id = ?b",
                         table[0], table[1], table[2]);
    while (clickhouse_more(store, &rows)) {
        const struct sender sender = {ERASURE_DEVICE, table[0], .class = cursor_u8(&rows)};
        struct table_chunk chunk = clickhouse_read_chunk(&rows, table[2]);
        chunk.body = erasure_disown(chunk.body, &scratch);
        if (chunk.body.len)
            clickhouse_add_chunk(&store->base, &sender, &chunk);
    }
    buffer_free(&answer);
    buffer_free(&scratch);
}

/* The sender of a table that was copied from a folder is only in its chunks' headers. */
static void erase_tables(struct clickhouse *store, const struct erasure *erasure)
{
    struct buffer answer = {0};
    struct digests tables = {0};
    struct cursor rows = clickhouse_query(store, &answer,
                                          "SELECT run, device, build_id, any(substring(body, 1, ?i)) FROM "
                                          "#.chunks@ WHERE device != ?t GROUP BY run, device, build_id",
                                          (int64_t)BATCH_HEADER_MAX, ERASURE_DEVICE);
    while (clickhouse_more(store, &rows)) {
        WireBytes table[3];
        for (size_t i = 0; i < COUNT_OF(table); i++)
            table[i] = row_bytes(&rows);
        if (!erasure_has_sender(erasure, row_bytes(&rows)))
            continue;
        add_digest(&tables, table, 0);
        if (!erasure->drops_tables)
            copy_disowned(store, table);
    }
    clickhouse_end_write(&store->base, true);
    delete_rows(store, "chunks", DIGEST_OF("concat(run, device, build_id)"), &tables, false);
    buffer_free(&tables.text);
    buffer_free(&answer);
}

/* Spells go last, so that a deletion that is cut short finds the rest when it is run again. */
void clickhouse_erase(struct store *base, const struct erasure *erasure)
{
    struct clickhouse *store = clickhouse_of(base);
    struct digests hosts = {0};
    struct digests runs = {0};
    struct digests spells = {0};
    for (uint32_t i = 0; i < dictionary_count(&erasure->hosts); i++)
        add_digest(&hosts, (WireBytes[3]){wire_text(dictionary_key(&erasure->hosts, i))}, 0);
    FOR_EACH_ERASED (part, erasure)
        if (!dictionary_has(&erasure->hosts, part->host, strlen(part->host) + 1))
            add_digest(part->spell_key ? &spells : &runs,
                       (WireBytes[3]){wire_bytes(part->run, sizeof(part->run)), wire_text(part->host)},
                       part->spell_key);
    erase_tables(store, erasure);
    delete_rows(store, "batches", "concat(" RUN_DIGEST ", toString(" CLICKHOUSE_SPELL_KEY "))", &spells,
                true);
    delete_rows(store, "hours", "concat(" RUN_DIGEST ", toString(" CLICKHOUSE_SPELL_KEY "))", &spells, false);
    delete_rows(store, "spells", "concat(" RUN_DIGEST ", toString(spell))", &spells, false);
    static const char *const tables[] = {"batches", "hours", "spells"};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        delete_rows(store, tables[i], RUN_DIGEST, &runs, false);
        delete_rows(store, tables[i], DIGEST_OF("device"), &hosts, false);
    }
    buffer_free(&hosts.text);
    buffer_free(&runs.text);
    buffer_free(&spells.text);
}
