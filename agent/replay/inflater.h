/* Undoes `perf record -z`. All of a capture's compressed records are one zstd stream, and may be cut
 * anywhere. */
#pragma once

#include "common/arena.h"
#include "common/cursor.h"
#include "common/error.h"

struct inflater {
    void *workspace;
    size_t workspace_bytes;
    struct ZSTD_DCtx_s *stream;
};

/* The window that the stream's first bytes ask for. An error is the rest of a sentence about the file. */
int inflater_window(struct cursor start, uint64_t *window_bytes, struct error *error);

void inflater_init(struct inflater *inflater, struct arena *arena, uint64_t window_bytes);

/* Takes from the input, and returns how much it wrote, or -EBADMSG. Call it until it writes less than
 * it may. */
long inflater_step(struct inflater *inflater, struct cursor *input, void *target, size_t capacity);
