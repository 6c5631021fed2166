#include "agent/arch/machine.h"

const struct machine *machine_named(const char *name)
{
    static const struct machine *const machines[] = {&machine_x86_64, &machine_aarch64};
    for (size_t i = 0; i < COUNT_OF(machines); i++)
        if (strcmp(name, machines[i]->name) == 0)
            return machines[i];
    return NULL;
}

const struct machine *machine_own(void)
{
#if defined(__aarch64__)
    return &machine_aarch64;
#elif defined(__x86_64__)
    return &machine_x86_64;
#else
#error "agent/arch has no file for this architecture"
#endif
}
