#include "agent/unwind/machine.h"

#include <elf.h>
#include <string.h>

enum meaning {
    FRAMELESS,
    ONE_PUSH,
    TRAMPOLINE,
};

/* Instructions as they lie in memory, in little-endian words. */
struct idiom {
    uint32_t words[IDIOM_BYTES / 4];
    uint32_t masks[IDIOM_BYTES / 4];
    uint16_t starts; /* a bit for each offset in it at which the meaning holds */
    uint8_t meaning;
};

#define ALL UINT32_MAX

/* clang-format off */
static const struct idiom x86_idioms[] = {
    {{0x0fc0c748, 0x0f000000, 0x05}, {ALL, ALL, 0xff}, 1 | 1 << 7, TRAMPOLINE}, /* mov $15,%rax; syscall */
    {{0x25ff}, {0xffff}, 1, FRAMELESS},                                         /* jmp *slot(%rip) */
    {{0x25fff2}, {0xffffff}, 1, FRAMELESS},                                     /* the same, with bnd */
    {{0xfa1e0ff3, 0x25ff}, {ALL, 0xffff}, 1, FRAMELESS},                        /* each after endbr64 */
    {{0xfa1e0ff3, 0x25fff2}, {ALL, 0xffffff}, 1, FRAMELESS},
    {{0x25ff, 0x680000, 0xe9000000}, {0xffff, 0xff0000, 0xff000000}, 1 << 6, FRAMELESS}, /* a stub's lazy half */
    {{0x25ff, 0x680000, 0xe9000000}, {0xffff, 0xff0000, 0xff000000}, 1 << 11, ONE_PUSH},
    {{0xc3}, {0xff}, 1, FRAMELESS},                                             /* ret */
    {{0xe5894855}, {ALL}, 1, FRAMELESS},                                        /* push %rbp; mov %rsp,%rbp */
    {{0xe5894855}, {ALL}, 1 << 1, ONE_PUSH},
};

static const struct idiom arm_idioms[] = {
    {{0xd2801168, 0xd4000001}, {ALL, ALL}, 0x11, TRAMPOLINE},                   /* mov x8,#139; svc #0 */
    /* adrp x16; ldr x17,[x16]; add x16,x16; br x17 */
    {{0x90000010, 0xf9400211, 0x91000210, 0xd61f0220}, {0x9f00001f, 0xffc003ff, 0xffc003ff, ALL}, 0x1111, FRAMELESS},
    {{0xd65f03c0}, {ALL}, 1, FRAMELESS},                                        /* ret */
    {{0xd65f0bff}, {0xfffffbff}, 1, FRAMELESS},                                 /* retaa, retab */
    {{0xd503233f}, {0xffffff3f}, 1, FRAMELESS},                                 /* paciasp, autiasp and key B's */
    {{0xd503245f}, {ALL}, 1, FRAMELESS},                                        /* bti c */
    {{0xa9a07bfd}, {0xffe07fff}, 1, FRAMELESS},                                 /* stp x29,x30,[sp,#-n]! */
};

#define NONE REGISTER_NONE
static const uint8_t x86_from_perf[] = {
    0, 3, 2, 1, 4, 5, 6, 7, 16, NONE, NONE, NONE, NONE, NONE, NONE, NONE, 8, 9, 10, 11, 12, 13, 14, 15,
};
static const uint8_t x86_from_signal[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16};
/* clang-format on */

static const struct machine x86 = {
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .sampled_registers = 0xff01ff,
    .from_perf = x86_from_perf,
    .pc = 16,
    .sp = 7,
    .followed = {16, 6, 3},
    .signal_offset = 40, /* ucontext's flags, link and stack */
    .from_signal = x86_from_signal,
    .idioms = x86_idioms,
    .idiom_count = COUNT_OF(x86_idioms),
};

static const struct machine arm = {
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .sampled_registers = (UINT64_C(1) << 33) - 1,
    .pc = 32,
    .sp = 31,
    .followed = {30, 29, 19},
    .has_link_register = true,
    .signal_offset = 128 + 176 + 8, /* siginfo, ucontext up to its sigcontext, the fault's address */
    .idioms = arm_idioms,
    .idiom_count = COUNT_OF(arm_idioms),
};

const struct machine *machine_named(const char *name)
{
    return strcmp(name, x86.name) == 0 ? &x86 : strcmp(name, arm.name) == 0 ? &arm : NULL;
}

const struct machine *machine_own(void)
{
#ifdef __aarch64__
    return &arm;
#else
    return &x86;
#endif
}

void machine_frameless_row(const struct machine *machine, uint64_t pushed, struct unwind_row *row)
{
    bool in_register = machine->has_link_register;
    *row = (struct unwind_row){.cfa = rule_make(RULE_VALUE, machine->sp, pushed + (in_register ? 0 : 8)),
                               .flags = in_register ? ROW_SIGNED : 0};
    if (!in_register)
        row->followed[FOLLOWED_RETURN] = (struct rule){RULE_SAVED, REGISTER_CFA, -8};
}

static bool matches(const struct idiom *idiom, const uint8_t *code)
{
    uint32_t words[COUNT_OF(idiom->words)];
    uint32_t differences = 0;
    memcpy(words, code, sizeof(words));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        differences |= (words[i] & idiom->masks[i]) ^ idiom->words[i];
    return !differences;
}

bool machine_recognise(const struct machine *machine, const uint8_t code[2 * IDIOM_BYTES], bool interrupted,
                       struct unwind_row *row)
{
    for (const struct idiom *idiom = machine->idioms; idiom < machine->idioms + machine->idiom_count;
         idiom++) {
        unsigned starts = interrupted ? idiom->starts : idiom->meaning == TRAMPOLINE;
        for (; starts; starts &= starts - 1) {
            if (!matches(idiom, code + IDIOM_BYTES - __builtin_ctz(starts)))
                continue;
            machine_frameless_row(machine, idiom->meaning == ONE_PUSH ? 8 : 0, row);
            row->kind = idiom->meaning == TRAMPOLINE ? ROW_SIGNAL : ROW_RULES;
            return true;
        }
    }
    return false;
}
