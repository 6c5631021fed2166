/* Tells the kernel that its clock is synchronised, as a time daemon does. It is only for a guest. */
#include <stdio.h>
#include <sys/timex.h>

int main(void)
{
    struct timex clock = {.modes = ADJ_STATUS | ADJ_MAXERROR, .status = 0, .maxerror = 0};
    if (adjtimex(&clock) == TIME_OK)
        return 0;
    perror("clock_in_step");
    return 1;
}
