#include "collector/base/whole_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/text_file.h"

#define BYTES_MAX (64 * MIB)

static int read_bytes(const char *path, struct buffer *bytes, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return error_set(error, EIO, "cannot read %s: %m", path);
    char block[4096];
    for (size_t size; bytes->size <= BYTES_MAX && (size = fread(block, 1, sizeof(block), file));)
        buffer_append(bytes, block, size);
    int result = ferror(file) ? error_set(error, EIO, "cannot read %s: %m", path) : 0;
    fclose(file);
    if (bytes->size > BYTES_MAX)
        return error_set(error, EFBIG, "%s is larger than the limit of %zuM; is it the right file?", path,
                         BYTES_MAX / MIB);
    return result;
}

int whole_file_text(const char *path, struct buffer *text, struct error *error)
{
    struct buffer bytes = {0};
    int result = read_bytes(path, &bytes, error);
    char *out = buffer_extend(text, 2 * bytes.size + 1);
    if (result == 0 && !text_file_decode(out, (const uint8_t *)buffer_text(&bytes), bytes.size))
        result = error_set(error, EINVAL,
                           "%s is not text: it has a zero byte. Is it the right file? A certificate or key "
                           "must be in PEM form",
                           path);
    text->size = strlen(out);
    buffer_free(&bytes);
    return result;
}
