#include "collector/debuginfo/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdio.h>

#include "common/elf/symbols.h"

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
    if (!rust_demangle_callback(unversioned, DMGL_NO_OPTS, append, &output)) {
        output.size = 0;
        if (!cplus_demangle_v3_callback(unversioned, DMGL_PARAMS | DMGL_ANSI, append, &output))
            return false;
    }
    const char *suffix = strrchr(name, '@');
    if (output.size && suffix && strcmp(suffix, ELF_STUB_SUFFIX) == 0)
        append(suffix, strlen(suffix), &output);
    return output.size;
}
