#include "common/batch.h"

#include <errno.h>
#include <zlib.h>

#include "common/cursor.h"
#include "common/hash.h"

size_t batch_header_bytes(const struct batch_header *header)
{
    return BATCH_FIXED_BYTES + strlen(header->device);
}

size_t batch_bytes(const struct batch_header *header)
{
    return batch_header_bytes(header) + header->body_bytes;
}

static uint32_t checksum_of(const struct batch_header *header, const uint8_t *batch)
{
    return (uint32_t)crc32(0, batch + BATCH_CHECKED_FROM,
                           (unsigned)(batch_bytes(header) - BATCH_CHECKED_FROM));
}

void batch_seal(struct batch_header *header, uint8_t *batch)
{
    uint8_t *at = mempcpy(batch, BATCH_MAGIC, BATCH_MAGIC_BYTES) + sizeof(header->checksum);
    *at++ = 1 + header->has_streams;
    *at++ = header->class;
    at = mempcpy(at, &header->flags, sizeof(header->flags));
    at = mempcpy(at, &header->body_bytes, sizeof(header->body_bytes));
    at = mempcpy(at, &header->inflated_bytes, sizeof(header->inflated_bytes));
    at = mempcpy(at, &header->items, sizeof(header->items));
    at = mempcpy(at, header->run, sizeof(header->run));
    at = mempcpy(at, &header->sequence, sizeof(header->sequence));
    at = mempcpy(at, &header->items_total, sizeof(header->items_total));
    at = mempcpy(at, &header->table_key, sizeof(header->table_key));
    *at = (uint8_t)strlen(header->device);
    memcpy(at + 1, header->device, *at);
    header->checksum = checksum_of(header, batch);
    memcpy(batch + BATCH_MAGIC_BYTES, &header->checksum, sizeof(header->checksum));
}

static int check_fields(const struct batch_header *header, struct error *error)
{
    if (header->body_bytes > BATCH_BODY_MAX)
        return error_set(error, EFBIG, "the batch is too large: its body has %u bytes, and the limit is %d",
                         header->body_bytes, BATCH_BODY_MAX);
    if (header->inflated_bytes > BATCH_INFLATED_MAX)
        return error_set(error, EFBIG, "the batch inflates to %u bytes, and the limit is %d",
                         header->inflated_bytes, BATCH_INFLATED_MAX);
    if (header->class >= BATCH_CLASSES)
        return error_set(error, EBADMSG, "the batch has the unknown class %u; upgrade the collector",
                         header->class);
    if (header->items > header->items_total || header->items_total >> 48 || header->sequence >> 48)
        return error_set(error, EBADMSG, "the batch is malformed: its sequence or totals cannot be true");
    return 0;
}

int batch_peek(struct batch_header *header, const uint8_t *bytes, size_t size, struct error *error)
{
    *header = (struct batch_header){0};
    if (size && memcmp(bytes, BATCH_MAGIC, LESSER(size, BATCH_MAGIC_BYTES)) != 0)
        return error_set(error, EBADMSG, "not a perfmote batch: it does not start with " BATCH_MAGIC);
    struct cursor cursor = cursor_over(bytes, size);
    cursor_take(&cursor, BATCH_MAGIC_BYTES);
    header->checksum = cursor_u32(&cursor);
    uint8_t version = cursor_u8(&cursor);
    if (!cursor.failed && (!version || version > BATCH_VERSION_MAX))
        return error_set(
            error, EPROTONOSUPPORT,
            "the batch has format version %u, and this program reads up to version %d; upgrade it", version,
            BATCH_VERSION_MAX);
    header->has_streams = version > 1;
    header->class = cursor_u8(&cursor);
    header->flags = cursor_u16(&cursor);
    header->body_bytes = cursor_u32(&cursor);
    header->inflated_bytes = cursor_u32(&cursor);
    header->items = cursor_u32(&cursor);
    cursor_read(&cursor, header->run, sizeof(header->run));
    header->sequence = cursor_u64(&cursor);
    header->items_total = cursor_u64(&cursor);
    header->table_key = cursor_u64(&cursor);
    uint8_t device_size = cursor_u8(&cursor);
    cursor_read(&cursor, header->device, LESSER(device_size, BATCH_DEVICE_MAX));
    if (cursor.failed)
        return error_set(error, ENODATA, "the batch is truncated: it ends inside its header, after %zu bytes",
                         size);
    if (!device_size || strlen(header->device) != device_size)
        return error_set(error, EBADMSG,
                         "the batch is malformed: a device's name has 1 to %d bytes, none zero",
                         BATCH_DEVICE_MAX);
    return check_fields(header, error);
}

int batch_check(struct batch_header *header, const uint8_t *bytes, size_t size, struct error *error)
{
    int result = batch_peek(header, bytes, size, error);
    if (result < 0)
        return result;
    if (size < batch_bytes(header))
        return error_set(error, ENODATA, "the batch is truncated: %zu of its %zu bytes are there", size,
                         batch_bytes(header));
    if (checksum_of(header, bytes) != header->checksum)
        return error_set(error, EBADMSG, "the batch is damaged: its checksum does not match");
    return 0;
}

uint64_t batch_table_key(const uint8_t *build_id, size_t size, unsigned source)
{
    return hash_bytes(source, build_id, size);
}
