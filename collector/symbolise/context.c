#include "collector/symbolise/context.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"

const char *const context_names[CONTEXTS] = {"task", "softirq", "irq", "unknown"};

/* From x86-64 and Arm kernels since 4.14. The first match counts. */
static const struct {
    const char *pattern;
    unsigned marks;
} functions[] = {
    {"handle_softirqs", MARK_SOFTIRQ},
    {"*__do_softirq", MARK_SOFTIRQ},
    {"do_softirq", MARK_SOFTIRQ},
    {"do_softirq_own_stack", MARK_SOFTIRQ},
    {"run_ksoftirqd", MARK_SOFTIRQ},
    {"net_[rt]x_action", MARK_SOFTIRQ},

    {"asm_common_interrupt", MARK_IRQ | MARK_ENTRY},
    {"asm_spurious_interrupt", MARK_IRQ | MARK_ENTRY},
    {"asm_sysvec_*", MARK_IRQ | MARK_ENTRY},
    {"asm_exc_nmi", MARK_IRQ | MARK_ENTRY},
    {"asm_exc_*", MARK_ENTRY},
    {"asm_fred_entrypoint_*", MARK_ENTRY},
    {"fred_extint", MARK_IRQ},
    {"sysvec_*", MARK_IRQ},
    /* The stubs before 5.8. Since then the first is called by a stub, whose name holds at either byte. */
    {"common_interrupt", MARK_IRQ | MARK_ENTRY},
    {"ret_from_intr", MARK_IRQ | MARK_ENTRY},
    {"apic_timer_interrupt", MARK_IRQ | MARK_ENTRY},
    {"reschedule_interrupt", MARK_IRQ | MARK_ENTRY},
    {"call_function*_interrupt", MARK_IRQ | MARK_ENTRY},
    {"page_fault", MARK_ENTRY},
    {"async_page_fault", MARK_ENTRY},
    {"do_IRQ", MARK_IRQ},
    {"smp_*_interrupt", MARK_IRQ},

    /* ARM64's stubs also do the return to user space, so only the handlers below them mean an interrupt. */
    {"el1h_64_[if][ri]q", MARK_IRQ | MARK_ENTRY},
    {"el1h_64_sync", MARK_ENTRY},
    {"el1_irq", MARK_IRQ | MARK_ENTRY},
    {"el1_sync", MARK_ENTRY},
    {"el1_[di]a", MARK_ENTRY},
    {"el0_irq_naked", MARK_IRQ},
    {"__irq_svc", MARK_IRQ | MARK_ENTRY}, /* 32-bit Arm's */
    {"__irq_usr", MARK_IRQ},
    {"__[dp]abt_svc", MARK_ENTRY},
    {"generic_handle_arch_irq", MARK_IRQ},
    {"do_interrupt_handler", MARK_IRQ},
    {"gic_handle_irq", MARK_IRQ},
    {"*handle_domain_irq", MARK_IRQ},
    {"handle_IPI", MARK_IRQ},
    {"handle_irq_event*", MARK_IRQ},
    {"irq_exit", MARK_IRQ},
    {"*irq_exit_rcu", MARK_IRQ},

    {"do_idle", MARK_IDLE},
    {"cpu_startup_entry", MARK_IDLE},
    /* Where the kernel cannot walk its stack, the leaf is all that there is. */
    {"default_idle*", MARK_IDLE},
    {"arch_cpu_idle", MARK_IDLE},
    {"cpu_do_idle", MARK_IDLE},
    {"cpuidle_enter_state", MARK_IDLE},
    {"*_safe_halt", MARK_IDLE},
    {"intel_idle*", MARK_IDLE},
    {"mwait_idle*", MARK_IDLE},
    {"poll_idle", MARK_IDLE},
};

bool context_is_planted(const char *function)
{
    return function && text_list_has("ret_fast_syscall __ret_fast_syscall __sys_trace_return", ' ', function);
}

unsigned context_marks(const char *function)
{
    char name[64]; /* without what the compiler added, as in do_softirq.part.0 */
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(function, "."), function);
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (fnmatch(functions[i].pattern, name, 0) == 0)
            return functions[i].marks | MARK_NAMED;
    return MARK_NAMED;
}

struct stack_context context_of(const uint8_t *marks, size_t count)
{
    unsigned seen = 0;
    for (size_t i = count; i-- > 0; seen |= marks[i])
        if (marks[i] & (MARK_SOFTIRQ | MARK_IRQ))
            return (struct stack_context){marks[i] & MARK_SOFTIRQ ? CONTEXT_SOFTIRQ : CONTEXT_IRQ, false};
    return (struct stack_context){count && !(seen & MARK_NAMED) ? CONTEXT_UNKNOWN : CONTEXT_TASK,
                                  seen & MARK_IDLE};
}
