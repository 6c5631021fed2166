#include "collector/decode/unpack.h"

#include <errno.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "collector/base/account.h"
#include "collector/decode/validate.h"
#include "common/cursor.h"

/* Decoding draws from a block that is never freed piecemeal, so its size also bounds the time that a hostile
 * body can cost. A body that does not fit is tried again in a larger block, which is not kept past the next
 * batch if it is very large. */
#define DECODED_BYTES_KEPT (8 * MIB)
#define DECODED_BYTES_MAX (128 * MIB)

struct decoding {
    struct arena *arena;
    bool lacked_room;
};

static void *take(void *context, size_t size)
{
    struct decoding *decoding = context;
    void *memory = arena_take(decoding->arena, size);
    decoding->lacked_room |= !memory;
    return memory;
}

static void keep(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static int inflate_body(struct unpacker *unpacker, const struct batch_header *header, const uint8_t *body,
                        struct error *error)
{
    unpacker->inflated.size = 0;
    void *target = buffer_extend(&unpacker->inflated, header->inflated_bytes);
    size_t size =
        ZSTD_decompressDCtx(unpacker->inflater, target, header->inflated_bytes, body, header->body_bytes);
    if (ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall)
        return error_set(error, EFBIG,
                         "the batch inflates past the %u bytes that its header states (the limit is %d)",
                         header->inflated_bytes, BATCH_INFLATED_MAX);
    if (ZSTD_isError(size))
        return error_set(error, EBADMSG, "the batch is malformed: its body is not zstd (%s)",
                         ZSTD_getErrorName(size));
    if (size != header->inflated_bytes)
        return error_set(error, EBADMSG,
                         "the batch is malformed: it inflates to %zu bytes, and its header states %u", size,
                         header->inflated_bytes);
    return 0;
}

static void replace_block(struct arena *arena, size_t size)
{
    free(arena->block);
    *arena = (struct arena){0};
    *arena = (struct arena){.block = account_allocate(size, false), .size = size};
}

static const WireBatch *decode(struct unpacker *unpacker)
{
    struct arena *arena = &unpacker->arena;
    if (!arena->size || arena->size > DECODED_BYTES_KEPT)
        replace_block(arena, UNPACKER_BYTES_LEAST);
    for (;; replace_block(arena, 4 * arena->size)) {
        struct decoding decoding = {.arena = arena};
        arena->used = 0;
        const WireBatch *body = perfmote__v1__batch__unpack(
            &(ProtobufCAllocator){take, keep, &decoding}, unpacker->inflated.size, unpacker->inflated.bytes);
        if (body || !decoding.lacked_room || arena->size >= DECODED_BYTES_MAX)
            return body;
    }
}

static uint64_t take_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0, byte = 0x80; byte & 0x80 && shift < 64; shift += 7)
        value |= (uint64_t)((byte = cursor_u8(cursor)) & 0x7f) << shift;
    return value;
}

/* Decoding the profile is most of what a batch costs. Returns whether there was one, before any field that is
 * no message. */
static bool cut_profile_out(struct buffer *encoded)
{
    uint32_t number =
        protobuf_c_message_descriptor_get_field_by_name(&perfmote__v1__batch__descriptor, "profile")->id;
    for (struct cursor rest = cursor_over(encoded->bytes, encoded->size); rest.left;) {
        size_t start = encoded->size - rest.left;
        uint64_t tag = take_varint(&rest);
        cursor_take(&rest, take_varint(&rest));
        if (rest.failed || tag % 8 != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
            break;
        if (tag / 8 != number)
            continue;
        memmove(encoded->bytes + start, encoded->bytes + encoded->size - rest.left, rest.left);
        encoded->size = start + rest.left;
        return true;
    }
    return false;
}

static int open_batch(struct unpacker *unpacker, const uint8_t *bytes, size_t size, bool without_profile,
                      struct unpacked *batch, struct error *error)
{
    account_check();
    if (!unpacker->inflater)
        unpacker->inflater = ZSTD_createDCtx();
    int result = batch_check(&batch->header, bytes, size, error);
    if (result == 0)
        result = inflate_body(unpacker, &batch->header, bytes + batch_header_bytes(&batch->header), error);
    if (result < 0)
        return result;
    struct batch_header checked = batch->header;
    if (without_profile && cut_profile_out(&unpacker->inflated))
        checked.items = 0;
    batch->body = decode(unpacker);
    const char *fault = batch->body ? validate_batch(&checked, batch->body)
                                    : "its body is not a perfmote.v1.Batch, or decodes to more than 128M";
    return fault ? error_set(error, EBADMSG, "the batch is malformed: %s", fault) : 0;
}

int unpack(struct unpacker *unpacker, const uint8_t *bytes, size_t size, struct unpacked *batch,
           struct error *error)
{
    return open_batch(unpacker, bytes, size, false, batch, error);
}

int unpack_without_profile(struct unpacker *unpacker, const uint8_t *bytes, size_t size,
                           struct unpacked *batch, struct error *error)
{
    return open_batch(unpacker, bytes, size, true, batch, error);
}

void unpacker_free(struct unpacker *unpacker)
{
    ZSTD_freeDCtx(unpacker->inflater);
    buffer_free(&unpacker->inflated);
    free(unpacker->arena.block);
    *unpacker = (struct unpacker){0};
}
