/* What a server, or whatever stands in its place, may answer: to the parser alone, and through the uplink, in
 * pieces, from a connection that is faked here. */
#include <errno.h>

#include "agent/courier/uplink.h"
#include "tests/fuzz/fuzz.h"

#define TOKEN "token-0123456789"

static const uint8_t *unread;
static size_t unread_size;
static size_t piece_size;
static bool paused;

void connection_init(struct connection *connection, const struct route *route)
{
    *connection = (struct connection){.route = route};
}

int connection_open(struct connection *connection, uint8_t *scratch, size_t capacity, struct error *error)
{
    (void)connection, (void)scratch, (void)capacity, (void)error;
    return 0;
}

void connection_close(struct connection *connection)
{
    (void)connection;
}

struct pollfd connection_poll(const struct connection *connection)
{
    return (struct pollfd){.fd = connection->fd};
}

int connection_unsent_bytes(const struct connection *connection)
{
    (void)connection;
    return 0;
}

ssize_t connection_send(struct connection *connection, const void *bytes, size_t size, size_t following,
                        struct error *error)
{
    (void)following;
    (void)connection, (void)bytes, (void)error;
    return (ssize_t)size;
}

ssize_t connection_receive(struct connection *connection, void *bytes, size_t capacity, struct error *error)
{
    (void)connection;
    paused = !paused;
    if (paused)
        return -EAGAIN;
    size_t size = LESSER(LESSER(capacity, piece_size), unread_size);
    memcpy(bytes, unread, size);
    unread += size;
    unread_size -= size;
    return size ? (ssize_t)size : error_set(error, ECONNRESET, "closed");
}

static void parse(const uint8_t *bytes, size_t size, bool ended)
{
    struct http_answer answer;
    int status;
    uint8_t *copy = malloc(size + !size);
    FUZZ_REQUIRE(copy);
    enum http_progress progress = http_answer_parse(&answer, memcpy(copy, bytes, size), size, ended);
    FUZZ_REQUIRE(!ended || progress != HTTP_INCOMPLETE);
    if (progress == HTTP_COMPLETE) {
        FUZZ_REQUIRE(answer.body >= copy && answer.body_size <= (size_t)(copy + size - answer.body));
        FUZZ_REQUIRE(answer.status >= 200 && answer.status <= 999 && !(ended && answer.keep_alive));
        FUZZ_REQUIRE(http_answer_status(&status, bytes, size) == HTTP_COMPLETE && status == answer.status);
    }
    free(copy);
}

static void post(const uint8_t *bytes, size_t size)
{
    static const struct route route = {.token = TOKEN};
    static _Alignas(16) uint8_t block[32 * 1024];
    struct uplink uplink;
    struct http_answer answer;
    struct error error;
    enum uplink_progress progress;
    unread = bytes;
    unread_size = size;
    piece_size = 1 + size / (1 + size % 7);
    uplink_init(&uplink, &(struct arena){.block = block, .size = sizeof(block)}, &route);
    do
        progress = uplink_post(&uplink, block, 1, &answer, &error);
    while (progress == UPLINK_WAITING);
    if (progress == UPLINK_FAILED)
        FUZZ_REQUIRE(!strstr(error.text, TOKEN));
    else if (answer.status / 100 != 2)
        FUZZ_REQUIRE(!memmem(answer.body, answer.body_size, TOKEN, strlen(TOKEN)));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    parse(bytes, size, false);
    parse(bytes, size, true);
    post(bytes, size);
    return 0;
}
