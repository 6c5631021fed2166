/* Reads one table of symbols at a time, in bounded steps. A step that is pending fails its table. */
#pragma once

#include "agent/files/files.h"
#include "agent/files/symbols/symbol_reader.h"

/* There is one for each worker, since any may hang with its own. */
struct symbol_stream {
    _Atomic bool taken;
    uint64_t subject;
    struct symbol_reader reader;
};

/* Both return the table's WIRE_SOURCE, or NO_SYMBOLS. The first tries the module's file, unless that is NULL,
 * and then any with that build id that is still open. */
uint8_t files_open_symbols(struct files *files, const struct module *module, const struct build_id *id);
uint8_t files_open_kernel_symbols(struct files *files, const struct kernel_range *range);

/* A step ends after so many symbols, or once their names, with a zero each, have taken so many bytes. */
struct symbol_step {
    size_t count;
    size_t name_bytes;
    void (*visit)(void *context, const struct symbol *symbol);
    void *context;
};

/* Does at most a millisecond's work. Returns SYMBOLS_ENDED, SYMBOLS_FAILED, or less if there is more. */
enum symbol_result files_read_symbols(struct files *files, struct symbol_step step);

/* As symbol_reader_packed and symbol_reader_code_offsets. */
ssize_t files_read_packed_symbols(struct files *files, uint8_t *bytes, size_t capacity);
size_t files_code_offsets(const struct files *files, uint64_t offsets[ELF_SEGMENTS_MAX]);

void files_close_symbols(struct files *files);
