#include "collector/debuginfo/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdio.h>

struct output {
    char *text;
    size_t size;
    jmp_buf full;
};

/* A name's length can double with every few bytes, and the demangler has no other way to be stopped. */
static void append(const char *text, size_t size, void *context)
{
    struct output *output = context;
    if (size > ANSWER_TEXT_MAX - output->size)
        longjmp(output->full, 1);
    *(char *)mempcpy(output->text + output->size, text, size) = '\0';
    output->size += size;
}

/* Rust's older mangling is also valid as C++, so Rust's comes first. */
bool demangle(const char *name, char plain[ANSWER_TEXT_MAX + 1])
{
    char unversioned[4 * ANSWER_TEXT_MAX];
    snprintf(unversioned, sizeof(unversioned), "%.*s", (int)strcspn(name, "@"), name);
    struct output output = {.text = plain};
    if (setjmp(output.full))
        return false;
    if (rust_demangle_callback(unversioned, DMGL_NO_OPTS, append, &output))
        return output.size;
    output.size = 0;
    return cplus_demangle_v3_callback(unversioned, DMGL_PARAMS | DMGL_ANSI, append, &output) && output.size;
}
