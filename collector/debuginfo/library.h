/* The collector's debug files, from --symbols and debuginfod, and what has been read from them. One serves
 * every thread, and remembers its answers from one query to the next. */
#pragma once

#include "collector/debuginfo/folder_index.h"
#include "collector/debuginfo/source_checksum.h"
#include "common/cursor.h"
#include "common/error.h"

struct library;

/* The setter of --symbols, for a buffer of folders. */
int library_add_folder(void *folders, const char *value, struct error *error);

/* A patient library makes its queries wait for every scan and download. The folders must outlast it. */
int library_open(struct library **library, const struct buffer *folders, bool patient, struct error *error);
void library_close(struct library *library);

/* Notices what has changed in the folders. Returns until when this query may wait for downloads. */
int64_t library_begin_query(struct library *library);

/* The files of one module, as they were when it was looked up. */
struct library_module {
    struct question question;
    struct debug_file names;
    struct debug_file shared;
    struct debug_file code;
    bool code_sought;
};

/* NULL if no file has names for it. The caller frees it. */
struct library_module *library_find(struct library *library, const WireModule *module, int64_t deadline_ns);

/* The frames at an offset, outermost first. Text is as the file has it, and lies in the caller's buffer. */
struct library_place {
    struct place_answer extent;
    size_t count; /* 0 if the offset has no name */
    struct library_frame {
        const char *name;
        const char *file;
        uint32_t line;
    } frames[PLACE_FRAMES_MAX];
    struct source_checksum
        checksums[PLACE_FRAMES_MAX]; /* of the frames' files; set only by library_locate_source */
};

void library_locate(struct library *library, const struct library_module *module, uint64_t offset,
                    struct buffer *buffer, struct library_place *place);

/* The same, with checksums, which are slow to find. */
void library_locate_source(struct library *library, const struct library_module *module, uint64_t offset,
                           struct buffer *buffer, struct library_place *place);

/* The code at the offset, or its first 64K, or none if no file has it. All of it lies in the buffer. */
struct cursor library_code(struct library *library, struct library_module *module, uint64_t offset,
                           uint64_t size, int64_t deadline_ns, struct buffer *buffer, const char **arch);

/* Where a source file of the module is on this machine. */
bool library_source(struct library *library, const struct library_module *module, const char *file,
                    int64_t deadline_ns, char path[PATH_MAX]);

/* The name itself if it is not a C++ or Rust one, or the library is NULL. */
const char *library_demangle(struct library *library, const char *name, struct buffer *buffer);
