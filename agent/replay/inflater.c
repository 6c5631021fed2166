#include "agent/replay/inflater.h"

#include <errno.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

enum {
    WINDOW_LOG_MAX = 31
};

int inflater_window(struct cursor start, uint64_t *window_bytes, struct error *error)
{
    ZSTD_frameHeader frame;
    if (ZSTD_getFrameHeader(&frame, start.at, start.left) != 0 || frame.windowSize >> WINDOW_LOG_MAX > 1)
        return error_set(
            error, ENOTSUP,
            "has records that are compressed with something other than zstd, which is not supported");
    *window_bytes = GREATER(frame.windowSize, KIB);
    return 0;
}

void inflater_init(struct inflater *inflater, struct arena *arena, uint64_t window_bytes)
{
    *inflater =
        (struct inflater){.workspace_bytes = window_bytes ? ZSTD_estimateDStreamSize(window_bytes) : 0};
    inflater->workspace = arena_take(arena, inflater->workspace_bytes);
}

long inflater_step(struct inflater *inflater, struct cursor *input, void *target, size_t capacity)
{
    if (!inflater->stream) {
        if (!(inflater->stream = ZSTD_initStaticDStream(inflater->workspace, inflater->workspace_bytes)))
            return -EBADMSG;
        ZSTD_DCtx_setParameter(inflater->stream, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
    }
    ZSTD_inBuffer in = {input->at, input->left, 0};
    ZSTD_outBuffer out = {target, capacity, 0};
    do { /* it stops at the end of each frame */
        if (ZSTD_isError(ZSTD_decompressStream(inflater->stream, &out, &in)))
            return -EBADMSG;
    } while (in.pos < in.size && out.pos < out.size);
    cursor_take(input, in.pos);
    return (long)out.pos;
}
