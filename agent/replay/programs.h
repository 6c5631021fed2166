/* The BPF programs whose details perf kept in a capture's header: their whole names, and their tables of
 * lines. */
#pragma once

#include "agent/pipeline/attribute/kernel_code.h"
#include "agent/pipeline/encode/written_tables.h"
#include "agent/replay/perf_file.h"

struct captured_programs {
    const struct perf_file *file;
    struct window window;
    struct arena scratch;
    /* Both lists are sorted by id, and loads come in that order, so a search goes on from the last one. */
    struct list_place {
        uint64_t at;
        uint32_t id;
    } program, btf;
};

/* The scratch space that the largest program and the largest BTF need. */
size_t captured_programs_measure(const struct perf_file *file, struct window *window);

void captured_programs_init(struct captured_programs *programs, struct arena *arena,
                            const struct perf_file *file);

/* At the record of a program's load: places its functions, and seals its table unless that has
 * been written. */
void captured_programs_load(struct captured_programs *programs, uint32_t id, struct kernel_code *kernel,
                            struct sealer *sealer, const struct written_tables *written);
