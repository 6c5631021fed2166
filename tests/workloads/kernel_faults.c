/* Usage: kernel_faults COUNT
 * Has the kernel take that many page faults, which little else on a machine does. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/utsname.h>

int main(int argc, char **argv)
{
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0; count > 0; count--)
        if (uname(page) < 0 || madvise(page, 4096, MADV_DONTNEED) < 0)
            return 1;
    return 0;
}
