/* Usage: datagrams ADDRESS COUNT PER_SECOND
 * Sends small UDP packets: of each ten, one to port 9001, one with a TTL of 1, and eight to port 9000. A rate
 * of 0 is as fast as it can. It prints the nanoseconds that each took. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"

enum {
    BURST = 20
};

int main(int argc, char **argv)
{
    struct sockaddr_in to = {.sin_family = AF_INET};
    if (argc != 4 || inet_pton(AF_INET, argv[1], &to.sin_addr) != 1)
        return 2;
    int64_t count = strtol(argv[2], NULL, 10);
    int64_t rate = strtol(argv[3], NULL, 10);
    int usual = socket(AF_INET, SOCK_DGRAM, 0);
    int expiring = socket(AF_INET, SOCK_DGRAM, 0);
    setsockopt(expiring, IPPROTO_IP, IP_TTL, &(int){1}, sizeof(int));
    const char payload[64] = "a packet's own bytes";
    int64_t start_ns = monotonic_ns();
    for (int64_t sent = 0; sent < count; sent++) {
        to.sin_port = htons(sent % 10 ? 9000 : 9001);
        sendto(sent % 10 == 1 ? expiring : usual, payload, sizeof(payload), 0, (struct sockaddr *)&to,
               sizeof(to));
        int64_t due_ns = rate ? start_ns + sent * NS_PER_S / rate : 0;
        if (rate && sent % BURST == 0)
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                            &(struct timespec){due_ns / NS_PER_S, (long)(due_ns % NS_PER_S)}, NULL);
    }
    printf("%.1f\n", (double)(monotonic_ns() - start_ns) / (double)count);
    return 0;
}
