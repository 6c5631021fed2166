/* Usage: hog COUNTERS COMMAND...
 * Pins that many of CPU 0's counters, as another tool might, for as long as the command runs. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct perf_event_attr attr = {.size = sizeof(attr), .config = PERF_COUNT_HW_INSTRUCTIONS, .pinned = 1};
    for (long count = argc > 2 ? strtol(argv[1], NULL, 10) : 0; count > 0; count--) {
        if (syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0) < 0) {
            perror("hog");
            return 1;
        }
    }
    return argc > 2 ? execvp(argv[2], argv + 2) : 2;
}
