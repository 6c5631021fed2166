/* The log: one line a message on standard error. Control characters are escaped, so a message may quote
 * text from anywhere. */
#pragma once

#include "common/base.h"

void log_set_program(const char *name);

/* From here on lines go to /dev/log. Errors, and whatever it does not take, still go to standard error. */
void log_use_syslog(void);

void log_line(const char *level, const char *format, ...) PRINTF_LIKE(2);

#define log_info(...) log_line("", __VA_ARGS__)
#define log_warning(...) log_line("warning: ", __VA_ARGS__)
#define log_error(...) log_line("error: ", __VA_ARGS__)
