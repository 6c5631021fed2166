/* Walks the blocks of a PEM file with a few kilobytes of memory, however large the file is. */
#pragma once

#include "common/base.h"

enum {
    PEM_BLOCK_BYTES = 4096
};

struct pem_block {
    char label[64]; /* such as CERTIFICATE; "" for a file that is DER */
    uint8_t der[PEM_BLOCK_BYTES];
    size_t size;
    bool damaged; /* cut short, too large, or not base64 */
};

/* Returns false to end the walk. */
typedef bool pem_visitor(void *context, const struct pem_block *block);

/* Reads from the start, and leaves the descriptor's position alone. Returns a negative errno. */
int pem_walk(int fd, pem_visitor *visit, void *context);
