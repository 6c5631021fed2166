/* Opens the symbols of code that attribution has seen. */
#pragma once

#include "agent/attribute/attributor.h"
#include "agent/names/symbol_reader.h"

/* False if they can no longer be read. A file's offer is then withdrawn. */
static inline bool symbol_source_open(struct symbol_reader *reader, struct attributor *attributor,
                                      const struct build_id *id)
{
    const struct kernel_piece *piece = kernel_code_find(&attributor->kernel, id);
    if (piece) {
        const char *module = piece->code.kind == WIRE_MODULE(KERNEL) ? "" : piece->code.name;
        return symbol_reader_open_kernel(reader, &(struct kernel_range){piece->start, piece->size, module});
    }
    symbol_reader_open_elf(reader, modules_open(&attributor->modules, id), id);
    modules_withdraw(&attributor->modules, id, reader->source);
    return reader->source;
}
