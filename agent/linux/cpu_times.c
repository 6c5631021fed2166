#include "agent/linux/cpu_times.h"

#include <stdlib.h>
#include <string.h>

#include "agent/linux/small_file.h"
#include "common/text.h"

void cpu_times_visit(cpu_times_visitor *visit, void *context)
{
    struct lines lines;
    lines_open(&lines, "/proc/stat");
    lines_next(&lines); /* the sum */
    for (char *line; (line = lines_next(&lines)) && text_after(line, "cpu");) {
        unsigned cpu = (unsigned)strtoul(line + strlen("cpu"), &line, 10);
        uint32_t ticks[CPU_COLUMNS];
        for (size_t i = 0; i < CPU_COLUMNS; i++)
            ticks[i] = (uint32_t)strtoull(line, &line, 10);
        visit(context, cpu, ticks);
    }
    lines_close(&lines);
}
