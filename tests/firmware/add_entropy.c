/* Usage: add_entropy <SEED
 * Gives the kernel a seed and credits it, as a firmware's init does. Before Linux 5.4 a quiet box otherwise
 * takes minutes to gather enough for TLS. */
#include <fcntl.h>
#include <linux/random.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    SEED_BYTES = 64
};

int main(void)
{
    struct {
        int entropy_bits;
        int size;
        char bytes[SEED_BYTES];
    } seed = {8 * SEED_BYTES, SEED_BYTES, {0}};
    if (read(STDIN_FILENO, seed.bytes, SEED_BYTES) == SEED_BYTES &&
        ioctl(open("/dev/urandom", O_WRONLY), RNDADDENTROPY, &seed) == 0)
        return 0;
    perror("add_entropy");
    return 1;
}
