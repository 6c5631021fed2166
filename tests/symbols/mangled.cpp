// Spends its time in functions with the names of C++, and of both of Rust's manglings.
#include <ctime>

#define WORK __attribute__((noinline, used))
#define SPIN()                                                                                               \
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)                                        \
        for (int step = 0; step < 200000; step++)                                                            \
    __asm__ volatile("")

namespace net {
template <typename T> struct Queue {
    __attribute__((always_inline)) void wait(T) const { SPIN(); }
    WORK void push(const T &item) { wait(item); }
};

template <typename T> WORK int checksum(T *)
{
    SPIN();
    return 0;
}
}

void legacy() __asm__("_ZN4core3ptr42drop_in_place$LT$alloc..string..String$GT$17h3f2a9c0d41b7e658E");
void version_0() __asm__("_RNvNtCs1234_7mycrate6router7forward");
void broken() __asm__("_ZN3net999");

WORK void legacy() { SPIN(); }
WORK void version_0() { SPIN(); }
WORK void broken() { SPIN(); }

int main()
{
    char byte = 0;
    net::Queue<long>().push(1);
    legacy();
    version_0();
    broken();
    return net::checksum(&byte);
}
