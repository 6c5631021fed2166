/* One BPF program's functions, lines and code, as its agent sent them. */
#pragma once

#include "collector/base/dictionary.h"
#include "collector/ingest/unpack.h"
#include "collector/store/store.h"

/* Text is a number in the table's `texts`. */
struct program_function {
    uint32_t name;
    uint32_t instruction;
    uint64_t offset;
    uint64_t end;
};

/* A stretch of code that comes from one place in the source. Together they cover the program, in order. */
struct program_span {
    uint32_t function;
    uint32_t file; /* with `source` and `line`, 0 where there is no line information */
    uint32_t source;
    uint32_t line;
    uint32_t column;
    uint32_t instruction;
    uint32_t instruction_end;
    uint64_t offset;
    uint64_t end;
};

struct program_table {
    struct dictionary texts; /* number 0 is "" */
    uint32_t name;
    uint32_t tag;
    uint32_t arch;
    bool lines_missing; /* the program has lines, and its box could not send them */

    struct buffer functions;
    struct buffer spans;
    struct buffer translated;
    struct buffer jited;
};

/* False if the store has no such table, or none that is sound and under 256M. Free it either way. */
bool program_table_load(struct program_table *table, struct store *store, struct unpacker *unpacker,
                        WireBytes id);
void program_table_free(struct program_table *table);

/* NULL for an offset outside the program. */
const struct program_span *program_table_span_at(const struct program_table *table, uint64_t offset);

static inline const char *program_table_text(const struct program_table *table, uint32_t text)
{
    return dictionary_key(&table->texts, text);
}
