#include "common/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"

static const char *program = "perfmote";

void log_set_program(const char *name)
{
    program = name;
}

void log_line(const char *level, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    char line[1280];
    size_t size = (size_t)snprintf(line, sizeof(line), "%s: %s", program, level);
    size += text_escape(line + size, sizeof(line) - size, message, strlen(message), "");
    line[size++] = '\n';
    /* One write, so that lines from several processes do not interleave. A log that fails has no one to tell.
     */
    if (write(STDERR_FILENO, line, size) < 0)
        return;
}
