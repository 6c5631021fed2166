#include "collector/clickhouse/client.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "collector/base/account.h"

#define ANSWER_BYTES_MAX (512 * MIB)
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
/* An insert must be on its shards, and a failure must show in the status, before the answer begins. */
#define SETTINGS "insert_distributed_sync=1&wait_end_of_query=1&max_query_size=16777216"

enum {
    CONNECT_TIMEOUT_S = 5,
    TIMEOUT_S = 120,
};

static char *url_part(CURLU *url, CURLUPart part)
{
    char *text = NULL;
    curl_url_get(url, part, &text, 0);
    return text;
}

static const char *take_database(struct clickhouse *store, const char *path)
{
    const char *name = path + strspn(path, "/");
    size_t size = strspn(name, NAME_LETTERS);
    if ((name[size] && strcmp(name + size, "/") != 0) || size >= sizeof(store->database) ||
        isdigit((uint8_t)*name))
        return "a path that is not a database's name, of letters, digits and _";
    if (size && *store->database &&
        (strlen(store->database) != size || memcmp(store->database, name, size) != 0))
        return "a database that differs from an earlier one's";
    if (size)
        snprintf(store->database, sizeof(store->database), "%.*s", (int)size, name);
    return NULL;
}

/* What is wrong with it, or NULL. */
static const char *add_server(struct clickhouse *store, CURLU *url, const char *text)
{
    if (strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0)
        return "no http:// or https:// in front";
    if (curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK)
        return "a form that cannot be read";
    if (strpbrk(text, "?#"))
        return "parameters, which belong in the user's profile on the server";
    if (store->server_count == CLICKHOUSE_SERVERS_MAX)
        return "256 others before it";
    char *path = url_part(url, CURLUPART_PATH);
    const char *fault = take_database(store, path ? path : "");
    curl_free(path);
    struct clickhouse_server *server = &store->servers[store->server_count++];
    curl_url_set(url, CURLUPART_PATH, "/", 0);
    server->url = url_part(url, CURLUPART_URL);
    curl_url_set(url, CURLUPART_USER, NULL, 0);
    curl_url_set(url, CURLUPART_PASSWORD, NULL, 0);
    server->name = url_part(url, CURLUPART_URL);
    return fault;
}

static size_t receive(char *bytes, size_t size, size_t count, void *answer)
{
    if (((struct buffer *)answer)->size > ANSWER_BYTES_MAX)
        return 0;
    return buffer_try_append(answer, bytes, size * count) ? size * count : 0;
}

/* curl asks about once a second, even while the server is silent. */
static int has_to_stop(void *unused, curl_off_t down_total, curl_off_t down, curl_off_t up_total,
                       curl_off_t up)
{
    (void)unused, (void)down_total, (void)down, (void)up_total, (void)up;
    return !account_allows(0);
}

int clickhouse_connect(struct clickhouse *store, const char *urls, struct error *error)
{
    struct buffer list = {0};
    const char *fault = NULL;
    char *rest;
    buffer_print(&list, "%s", urls);
    for (char *text = strtok_r((char *)buffer_text(&list), ", \t", &rest); text && !fault;
         text = strtok_r(NULL, ", \t", &rest)) {
        CURLU *url = curl_url();
        fault = add_server(store, url, text);
        curl_url_cleanup(url);
    }
    buffer_free(&list);
    if (fault || !store->server_count) /* the text may hold a password, so it is not quoted */
        return error_set(error, EINVAL, "--clickhouse: a URL has %s; write one like http://db1:8123/perfmote",
                         fault ? fault : "nothing in it");
    if (!*store->database)
        strcpy(store->database, "perfmote"); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy) */
    store->curl = curl_easy_init();
    curl_easy_setopt(store->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(store->curl, CURLOPT_PROXY, "");
    curl_easy_setopt(store->curl, CURLOPT_NETRC, (long)CURL_NETRC_OPTIONAL);
    curl_easy_setopt(store->curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(store->curl, CURLOPT_TIMEOUT, (long)TIMEOUT_S);
    curl_easy_setopt(store->curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(store->curl, CURLOPT_XFERINFOFUNCTION, has_to_stop);
    curl_easy_setopt(store->curl, CURLOPT_NOPROGRESS, 0L);
    return 0;
}

void clickhouse_disconnect(struct clickhouse *store)
{
    curl_easy_cleanup(store->curl);
    for (size_t i = 0; i < store->server_count; i++) {
        curl_free(store->servers[i].url);
        curl_free(store->servers[i].name);
    }
}

/* Every byte that is not a letter or a digit is escaped, so no text can end its literal. */
static void print_literal(struct buffer *sql, WireBytes bytes)
{
    buffer_append(sql, "'", 1);
    for (size_t i = 0; i < bytes.len; i++) {
        uint8_t byte = bytes.data[i];
        const char escape[] = {'\\', 'x', "0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
        if (byte && strchr(NAME_LETTERS, byte))
            buffer_append(sql, &byte, 1);
        else
            buffer_append(sql, escape, sizeof(escape));
    }
    buffer_append(sql, "'", 1);
}

static void print_values(const struct clickhouse *store, struct buffer *sql, const char *format,
                         va_list values)
{
    for (const char *at = format; *at; at++) {
        if (*at == '@')
            buffer_print(sql, "%s", store->clustered ? "" : "_local");
        else if (*at == '#')
            buffer_print(sql, "%s", store->database);
        else if (*at != '?')
            buffer_append(sql, at, 1);
        else if (*++at == 'i')
            buffer_print(sql, "%lld", (long long)va_arg(values, int64_t));
        else if (*at == 'u')
            buffer_print(sql, "%llu", (unsigned long long)va_arg(values, uint64_t));
        else if (*at == 's')
            buffer_print(sql, "%s", va_arg(values, const char *));
        else
            print_literal(sql,
                          *at == 't' ? wire_text(va_arg(values, const char *)) : va_arg(values, WireBytes));
    }
}

void clickhouse_print(const struct clickhouse *store, struct buffer *sql, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_values(store, sql, format, values);
    va_end(values);
}

static CURLcode post_to(struct clickhouse *store, const char *query, const struct buffer *body,
                        struct buffer *answer)
{
    struct buffer url = {0};
    buffer_print(&url, "%s?" SETTINGS "&default_format=RowBinary%s%s", store->servers[store->current].url,
                 query ? "&query=" : "", query ? query : "");
    answer->size = 0;
    curl_easy_setopt(store->curl, CURLOPT_URL, buffer_text(&url));
    curl_easy_setopt(store->curl, CURLOPT_POSTFIELDS, body->bytes);
    curl_easy_setopt(store->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->size);
    curl_easy_setopt(store->curl, CURLOPT_WRITEDATA, answer);
    buffer_free(&url);
    account_hold();
    CURLcode code = curl_easy_perform(store->curl);
    account_resume();
    return code;
}

/* Every statement may be run twice, so one that got no answer goes to the next server. */
static void post(struct clickhouse *store, const char *query, const struct buffer *body,
                 struct buffer *answer)
{
    CURLcode code = CURLE_OK;
    long status = 0;
    for (size_t tries = store->pinned ? 1 : store->server_count; tries && !store->base.failed; tries--) {
        code = post_to(store, query, body, answer);
        if (code == CURLE_OK || code == CURLE_WRITE_ERROR || tries == 1)
            break;
        store->current = (store->current + 1) % store->server_count;
    }
    const char *name = store->servers[store->current].name;
    curl_easy_getinfo(store->curl, CURLINFO_RESPONSE_CODE, &status);
    if (code == CURLE_WRITE_ERROR) {
        store_fail(&store->base,
                   "ClickHouse's answer is larger than 512M; ask for fewer devices or a shorter range");
    } else if (code != CURLE_OK) {
        store_fail(&store->base,
                   "cannot reach ClickHouse at %s: %s. See that it runs, and that this is its HTTP port",
                   name, curl_easy_strerror(code));
    } else if (status != 200) {
        struct buffer said = {0};
        buffer_escape(&said, buffer_text(answer), LESSER(strcspn(buffer_text(answer), "\n"), 400), "");
        store_fail(&store->base, "ClickHouse at %s answered %ld: %s", name, status, buffer_text(&said));
        buffer_free(&said);
    }
    if (store->base.failed)
        answer->size = 0;
}

struct cursor clickhouse_query(struct clickhouse *store, struct buffer *answer, const char *format, ...)
{
    struct buffer sql = {0};
    struct buffer ignored = {0};
    va_list values;
    va_start(values, format);
    print_values(store, &sql, format, values);
    va_end(values);
    post(store, NULL, &sql, answer ? answer : &ignored);
    buffer_free(&sql);
    buffer_free(&ignored);
    return answer ? cursor_over(answer->bytes, answer->size) : cursor_over(NULL, 0);
}

static void insert(struct clickhouse *store, const char *format, const char *table, struct buffer *rows)
{
    struct buffer sql = {0};
    struct buffer answer = {0};
    clickhouse_print(store, &sql, format, table);
    char *query = curl_easy_escape(store->curl, buffer_text(&sql), 0);
    if (rows->size)
        post(store, query, rows, &answer);
    rows->size = 0;
    curl_free(query);
    buffer_free(&sql);
    buffer_free(&answer);
}

void clickhouse_insert(struct clickhouse *store, const char *table, struct buffer *rows)
{
    insert(store, "INSERT INTO #.?s@ FORMAT RowBinary", table, rows);
}

void clickhouse_insert_here(struct clickhouse *store, const char *table_and_columns, struct buffer *rows)
{
    insert(store, "INSERT INTO #.?s FORMAT RowBinary", table_and_columns, rows);
}

bool clickhouse_more(struct clickhouse *store, const struct cursor *rows)
{
    if (rows->failed)
        store_fail(&store->base,
                   "what answers at %s does not give ClickHouse's rows, or other tables have "
                   "this collector's names; check --clickhouse",
                   store->servers[store->current].name);
    return rows->left && !store->base.failed;
}

uint64_t row_length(struct cursor *rows)
{
    uint64_t length = 0;
    for (unsigned shift = 0, byte = 0x80; byte & 0x80 && shift < 64; shift += 7) {
        byte = cursor_u8(rows);
        length |= (uint64_t)(byte & 0x7f) << shift;
    }
    if (length > rows->left) /* each item takes a byte at least */
        cursor_take(rows, length);
    return rows->failed ? 0 : length;
}

WireBytes row_bytes(struct cursor *rows)
{
    size_t size = row_length(rows);
    return wire_bytes(cursor_take(rows, size), size);
}

const char *row_text(struct cursor *rows, struct buffer *text)
{
    WireBytes bytes = row_bytes(rows);
    text->size = 0;
    buffer_append(text, bytes.data, bytes.len);
    return buffer_text(text);
}

void row_put_length(struct buffer *rows, uint64_t length)
{
    for (; length >= 0x80; length >>= 7)
        ROW_PUT(rows, uint8_t, length | 0x80);
    ROW_PUT(rows, uint8_t, length);
}

void row_put_bytes(struct buffer *rows, WireBytes bytes)
{
    row_put_length(rows, bytes.len);
    buffer_append(rows, bytes.data, bytes.len);
}
