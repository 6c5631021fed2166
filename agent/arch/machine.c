#include "agent/arch/machine.h"

#include <fnmatch.h>

#if !defined(__x86_64__) && !defined(__AARCH64EL__) && !defined(__ARMEL__)
#error "agent/arch has no file for this architecture"
#endif

/* A 64-bit kernel calls itself armv8l to a program that asks to be shown a 32-bit one. */
static const struct {
    const char *pattern;
    const struct machine *machine;
} names[] = {
    {"x86_64", &machine_x86_64},  {"i[3-6]86", &machine_i386}, {"aarch64", &machine_aarch64},
    {"armv8l", &machine_aarch64}, {"armv*l", &machine_arm},
};

const struct machine *machine_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (fnmatch(names[i].pattern, name, 0) == 0)
            return names[i].machine;
    return NULL;
}

const struct machine *machine_of_elf(uint16_t elf_machine)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].machine->elf_machine == elf_machine)
            return names[i].machine;
    return NULL;
}
