#include "collector/debuginfo/source_files.h"

#include <gnutls/crypto.h>
#include <stdio.h>
#include <stdlib.h>

#include "collector/base/account.h"
#include "common/text.h"

#define SOURCE_BYTES_MAX (32 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool is_within(const char *folder, size_t folder_size, const char *tail, char path[PATH_MAX])
{
    char joined[PATH_MAX];
    char real_folder[PATH_MAX];
    struct stat status;
    if (snprintf(joined, sizeof(joined), "%.*s/%s", (int)folder_size, folder, tail) >= (int)sizeof(joined) ||
        stat(joined, &status) < 0 || !S_ISREG(status.st_mode) || !realpath(joined, path))
        return false;
    joined[folder_size + 1] = '\0';
    const char *rest = realpath(joined, real_folder) ? text_after(path, real_folder) : NULL;
    return rest && (*rest == '/' || !real_folder[1]);
}

static bool find_tail(const struct folder_index *index, const struct debug_file *debug_file, const char *tail,
                      char path[PATH_MAX])
{
    const char *near = debug_file->path;
    for (size_t size = strlen(near); debug_file->root_size && size >= debug_file->root_size; size--)
        if (near[size] == '/' && is_within(near, size, tail, path))
            return true;
    for (size_t i = 0; i < index->folder_count; i++)
        if (is_within(index->folders[i], strlen(index->folders[i]), tail, path))
            return true;
    return false;
}

bool source_file_find(const struct folder_index *index, const struct debug_file *debug_file, const char *file,
                      char path[PATH_MAX])
{
    for (const char *tail = file; *(tail += strspn(tail, "/")); tail += strcspn(tail, "/"))
        if (find_tail(index, debug_file, tail, path))
            return true;
    return false;
}

void source_text_load(struct source_text *source, const char *path)
{
    struct stat status;
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    account_hold();
    if (fstat(fileno(file), &status) == 0 && (size_t)status.st_size <= SOURCE_BYTES_MAX)
        source->text.size =
            fread(buffer_extend(&source->text, (size_t)status.st_size), 1, (size_t)status.st_size, file);
    fclose(file);
    account_resume();
    const char *text = buffer_text(&source->text);
    source->checksum.is_known =
        gnutls_hash_fast(GNUTLS_DIG_MD5, text, source->text.size, source->checksum.md5) == 0;
    for (size_t at = text_after(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
         at < source->text.size;) {
        *BUFFER_PUSH(&source->starts, size_t) = at;
        const char *end = memchr(text + at, '\n', source->text.size - at);
        at = end ? (size_t)(end - text) + 1 : source->text.size;
    }
}

void source_text_free(struct source_text *source)
{
    buffer_free(&source->text);
    buffer_free(&source->starts);
}

WireBytes source_text_line(const struct source_text *source, uint32_t line)
{
    if (!line || line > BUFFER_COUNT(&source->starts, size_t))
        return wire_bytes(NULL, 0);
    const char *text = (const char *)source->text.bytes + BUFFER_ITEMS(&source->starts, size_t)[line - 1];
    return wire_bytes(text, LESSER(strcspn(text, "\r\n"), ANSWER_TEXT_MAX));
}
