/* Where an ELF file's segments are loaded. Boxes send file offsets, and compilers want addresses. */
#pragma once

#include "collector/base/buffer.h"
#include "common/error.h"

struct binary_layout {
    size_t count;
    struct binary_segment {
        uint64_t offset;
        uint64_t address;
        uint64_t size;
    } at[16];
};

/* A flag's setter, for OFFSET:ADDRESS:SIZE in hex, with commas between segments. */
int binary_layout_parse(void *field, const char *text, struct error *error);

/* False for an offset in no segment. */
bool binary_layout_address(const struct binary_layout *layout, uint64_t offset, uint64_t *address);

/* Appends a file's layout in that form, and what picks its module: its build id, or its name if it
 * has none. */
int binary_layout_read(const char *path, struct buffer *layout, struct buffer *module, struct error *error);
