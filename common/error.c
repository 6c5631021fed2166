#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/text.h"

void error_write(struct error *error, const char *format, ...)
{
    int saved = errno;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof(error->text), format, arguments);
    va_end(arguments);
    errno = saved;
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof(error->text), format, arguments);
    va_end(arguments);
    text_append(error->text, sizeof(error->text), "%s", cause.text);
}
