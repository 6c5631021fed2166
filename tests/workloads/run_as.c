/* Usage: run_as UID CAPABILITIES PROGRAM ARGUMENT...
 * Runs a program as that user, with only those capabilities: their numbers, with commas. It stands in for
 * util-linux's setpriv, which the boards lack. */
#include <linux/capability.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int become(uid_t uid, uint64_t kept)
{
    for (int bit = 0; bit < 64; bit++)
        if (!(kept >> bit & 1))
            prctl(PR_CAPBSET_DROP, bit, 0, 0, 0);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    uint32_t low = (uint32_t)kept;
    uint32_t high = (uint32_t)(kept >> 32);
    struct __user_cap_data_struct halves[2] = {{low, low, low}, {high, high, high}};
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 || setgid(uid) < 0 || setuid(uid) < 0 ||
        syscall(SYS_capset, &header, halves) < 0)
        return -1;
    for (int bit = 0; bit < 64; bit++)
        if (kept >> bit & 1)
            prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, bit, 0, 0); /* an old kernel may not know it */
    return 0;
}

int main(int argc, char **argv)
{
    uint64_t kept = 0;
    for (char *number = argc > 3 ? strtok(argv[2], ",") : NULL; number; number = strtok(NULL, ","))
        kept |= UINT64_C(1) << strtoul(number, NULL, 10);
    if (argc > 3 && become((uid_t)strtoul(argv[1], NULL, 10), kept) == 0)
        execvp(argv[3], argv + 3);
    perror("run_as");
    return 2;
}
