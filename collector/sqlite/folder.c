#include "collector/sqlite/folder.h"

#include <string.h>
#include <sys/stat.h>

void folder_make(const char *folder)
{
    struct buffer path = {0};
    for (const char *at = folder; *at; at++) {
        buffer_append(&path, at, 1);
        if (at[1] == '/' || !at[1])
            mkdir(buffer_text(&path), 0750);
    }
    buffer_free(&path);
}

/* SQLite would read a name that starts with "file:" as a URI. */
const char *folder_path(struct buffer *path, const char *folder, const char *name)
{
    buffer_print(path, "%s%s/%s", strncmp(folder, "file:", 5) == 0 ? "./" : "", folder, name);
    return buffer_text(path);
}
