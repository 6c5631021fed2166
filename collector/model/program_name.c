#include "collector/model/program_name.h"

#include <string.h>
#include <strings.h>

#include "common/text.h"

enum {
    TAG_DIGITS = 16,
    KERNEL_NAME_BYTES = 15,
};

struct program_name program_name_of(const char *symbol)
{
    struct program_name program = {.name = ""};
    const char *tag = text_after(symbol, "bpf_prog_");
    if (tag && strlen(tag) >= TAG_DIGITS) {
        memcpy(program.tag, tag, TAG_DIGITS);
        program.name = tag + TAG_DIGITS + (tag[TAG_DIGITS] == '_');
    }
    return program;
}

bool program_name_matches(struct program_name program, const char *wanted)
{
    struct program_name symbol = program_name_of(wanted);
    if (*symbol.tag)
        return strcmp(symbol.tag, program.tag) == 0 && strcmp(symbol.name, program.name) == 0;
    return *wanted &&
           (strcmp(program.name, wanted) == 0 || (program.table && strcasecmp(program.table, wanted) == 0) ||
            strcasecmp(program.tag, wanted) == 0 ||
            (strlen(wanted) == KERNEL_NAME_BYTES && text_after(program.name, wanted)));
}
