/* The header in front of every batch: enough to identify, rank, count and check a batch without opening it.
 * docs/wire-format.md has the layout. */
#pragma once

#include "common/error.h"

#define BATCH_MAGIC "PFMT"

enum {
    BATCH_MAGIC_BYTES = 4,
    BATCH_CHECKED_FROM = 8, /* the checksum covers everything after itself */
    BATCH_VERSION_MAX = 2,
    BATCH_RUN_BYTES = 16,
    BATCH_DEVICE_MAX = 128,
    BATCH_FIXED_BYTES = 65, /* the header up to the device's name */
    BATCH_HEADER_MAX = BATCH_FIXED_BYTES + BATCH_DEVICE_MAX,
    BATCH_BODY_MAX = 1 << 20,
    BATCH_INFLATED_MAX = 8 << 20,
};

enum batch_class {
    BATCH_MEASUREMENTS,
    BATCH_EVENTS,
    BATCH_SYMBOLS,
    BATCH_PROGRAMS, /* tables of BPF programs, which cannot wait for a symbol table to end */
    BATCH_CLASSES,
};

enum batch_flag {
    BATCH_CLOSING = 1,   /* the run's last measurement batch */
    BATCH_TABLE_END = 2, /* a symbol table's last chunk */
    BATCH_INCIDENT = 4,  /* its samples outrank others in a spool */
};

struct batch_header {
    uint32_t checksum;
    bool has_streams; /* it has format version 2: several sampled events, or series */
    uint8_t class;
    uint16_t flags;
    uint32_t body_bytes;
    uint32_t inflated_bytes;
    uint8_t run[BATCH_RUN_BYTES];
    uint64_t sequence;    /* from 0, within the run and the class */
    uint32_t items;       /* samples, events or symbols */
    uint64_t items_total; /* in this batch and those before it in the sequence */
    uint64_t table_key;   /* symbol batches: see batch_table_key */
    char device[BATCH_DEVICE_MAX + 1];
};

static inline bool batch_is_table(const struct batch_header *header)
{
    return header->class == BATCH_SYMBOLS || header->class == BATCH_PROGRAMS;
}

size_t batch_header_bytes(const struct batch_header *header);

/* Of the header and the body. */
size_t batch_bytes(const struct batch_header *header);

/* Writes the header in front of a body that already stands at batch + batch_header_bytes(), and sets the
 * checksum in both. */
void batch_seal(struct batch_header *header, uint8_t *batch);

/* Reads a header and leaves the body unchecked. Fails with -ENODATA if more bytes are needed, -EFBIG past a
 * limit, -EPROTONOSUPPORT for a later version, and -EBADMSG for anything else. */
int batch_peek(struct batch_header *header, const uint8_t *bytes, size_t size, struct error *error);

/* As batch_peek, and also checks that the body is whole and matches the checksum. */
int batch_check(struct batch_header *header, const uint8_t *bytes, size_t size, struct error *error);

/* Identifies a symbol table in the headers of its chunks. */
uint64_t batch_table_key(const uint8_t *build_id, size_t size, unsigned source);
