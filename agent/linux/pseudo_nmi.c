#include "agent/linux/pseudo_nmi.h"

#include <fcntl.h>
#include <string.h>

#include "agent/linux/small_file.h"
#include "common/text.h"

/* The last mention counts. The kernel reads a truth from its first letters. */
static bool is_asked_for(void)
{
    bool asked = false;
    struct lines lines;
    lines_open(&lines, "/proc/cmdline");
    char *line = lines_next(&lines);
    for (const char *word; line && *(word = lines_word(&line));) {
        const char *value = text_after(word, "irqchip.gicv3_pseudo_nmi=");
        if (value)
            asked = (*value && strchr("1yYtT", *value)) || strcmp(value, "on") == 0;
    }
    lines_close(&lines);
    return asked;
}

/* A kernel that was built without it, or that has no GICv3, ignores the request. Only the line that the PMU's
 * driver logged at boot tells, and once that has left the log the request is all there is to go by. */
bool pseudo_nmi_serves_pmu(void)
{
    if (!is_asked_for())
        return false;
    struct lines log;
    if (lines_open(&log, "/dev/kmsg") == 0 && fcntl(log.fd, F_SETFL, O_NONBLOCK) < 0)
        lines_close(&log); /* it would wait for more at its end */
    const char *line;
    while ((line = lines_next(&log)) && !strstr(line, " PMU driver, "))
        continue;
    bool serves = !line || strstr(line, "using NMIs");
    lines_close(&log);
    return serves;
}
