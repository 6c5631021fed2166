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
    int result = read_bytes(path, text, error);
    char *bytes = (char *)buffer_text(text);
    if (result == 0 && (result = text_file_tidy(bytes, text->size, path, error)) < 0)
        error_prefix(error, "tokens are text, and a certificate or key must be in PEM form: ");
    text->size = strlen(bytes);
    return result;
}
