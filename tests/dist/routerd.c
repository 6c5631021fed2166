/* Usage: routerd SECONDS
 * The stand-in for a firmware's daemon in docs/firmware.md. It forwards made-up packets for that much CPU
 * time. */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

static uint8_t packet[1500];

__attribute__((noinline)) static uint32_t checksum(void)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < sizeof(packet); i++)
        sum = sum * 31 + packet[i];
    return sum;
}

__attribute__((noinline)) static void forward_packet(void)
{
    packet[0] = (uint8_t)checksum();
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
    while ((double)clock() < seconds * CLOCKS_PER_SEC)
        for (int i = 0; i < 1000; i++)
            forward_packet();
    return 0;
}
