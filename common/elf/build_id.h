/* The identity of a piece of code, by which the fleet shares its names. */
#pragma once

#include "common/wire.h"

#include "common/base.h"

struct build_id {
    uint8_t size; /* 0 if there is none */
    uint8_t bytes[WIRE_BUILD_ID_MAX];
};

/* Looks for a GNU build id among ELF notes, which are padded to `alignment`. */
bool build_id_from_notes(struct build_id *id, const uint8_t *notes, size_t size, size_t alignment);

/* For code without a build id: folds content into an id of 16 bytes. Start from an empty id. */
void build_id_derive(struct build_id *id, const void *content, size_t size);

bool build_id_equal(const struct build_id *a, const struct build_id *b);
