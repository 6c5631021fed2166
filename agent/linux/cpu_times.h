/* How the kernel says that each CPU has spent its time. */
#pragma once

#include <stdint.h>

enum cpu_column {
    CPU_IDLE = 3,
    CPU_IOWAIT,
    CPU_IRQ,
    CPU_SOFTIRQ,
    CPU_STEAL,
    CPU_COLUMNS,
};

enum {
    CPU_TICK_MS = 10
};

/* The ticks wrap. */
typedef void cpu_times_visitor(void *context, unsigned cpu, const uint32_t ticks[CPU_COLUMNS]);

/* Visits each CPU that is online. */
void cpu_times_visit(cpu_times_visitor *visit, void *context);
