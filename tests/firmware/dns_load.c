/* Usage: dns_load SECONDS
 * Asks the name server on loopback for that long, as a LAN would, and prints how many queries got an address
 * or a name, and how many a denial. */
#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>

enum {
    IN_FLIGHT = 8,
    ANSWER_COUNT_AT = 6,
};

/* Each is asked with a number below `names` between its two parts. */
static const struct question {
    const char *before;
    const char *after;
    int names;
    int type;
} questions[] = {
    {"host", ".lan", 200, ns_t_a},                  /* in the hosts file */
    {"", ".1.168.192.in-addr.arpa", 200, ns_t_ptr}, /* the same, by address */
    {"popular", ".example", 20, ns_t_a},            /* soon in the cache */
    {"rare", ".example", 1000000, ns_t_a},          /* forwarded, and then evicts another */
    {"unknown", ".lan", 1000, ns_t_aaaa},           /* denied */
};

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void ask(int server, unsigned *seed)
{
    const struct question *question =
        &questions[(size_t)rand_r(seed) % (sizeof(questions) / sizeof(*questions))];
    char name[64];
    unsigned char query[NS_PACKETSZ];
    snprintf(name, sizeof(name), "%s%d%s", question->before, rand_r(seed) % question->names, question->after);
    int size = res_mkquery(ns_o_query, name, ns_c_in, question->type, NULL, 0, NULL, query, sizeof(query));
    if (size < 0 || send(server, query, (size_t)size, 0) != size) {
        perror("dns_load: cannot ask");
        exit(1);
    }
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(NS_DEFAULTPORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct timeval patience = {.tv_sec = 2};
    int server = socket(AF_INET, SOCK_DGRAM, 0);
    if (argc != 2 || setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
        connect(server, (struct sockaddr *)&address, sizeof(address)) < 0)
        return 2;

    unsigned seed = 1;
    unsigned long answered = 0;
    unsigned long denied = 0;
    for (int i = 1; i < IN_FLIGHT; i++)
        ask(server, &seed);
    for (double until = now_seconds() + strtod(argv[1], NULL); now_seconds() < until;) {
        unsigned char reply[NS_PACKETSZ];
        ask(server, &seed);
        if (recv(server, reply, sizeof(reply), 0) < NS_HFIXEDSZ)
            continue;
        if (ns_get16(reply + ANSWER_COUNT_AT))
            answered++;
        else
            denied++;
    }
    printf("answered %lu denied %lu\n", answered, denied);
    return 0;
}
