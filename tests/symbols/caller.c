/* Calls a library through each kind of stub. Taking a function's address moves its stub to .plt.got. */
#include <stdlib.h>
#include <string.h>

static volatile long sink;

long exported(long number, const char *text);

long exported(long number, const char *text)
{
    sink = (long)&atol;
    return labs(number) + (long)strlen(text) + atol(text);
}

int main(int argc, char **argv)
{
    sink = exported(argc, argv[0]);
    return 0;
}
