/* What the collector asks its reader, and what the reader answers. Both ends are the same program. On the
 * socket each message follows its size, a uint32_t. */
#pragma once

#include <sys/stat.h>

#include "common/elf/build_id.h"
#include "common/hash.h"

enum question_kind {
    ASK_FACTS, /* of a file; a struct file_facts and a package's u64 unit ids; empty if it is not sound ELF */
    ASK_PLACE, /* a struct place_answer, then for each frame from the outermost: u32 line, name, file, and a
                  struct source_checksum if that was asked for */
    ASK_CODE,  /* the architecture as `uname -m` prints it, then up to `size` bytes from the offset */
    ASK_DEMANGLED, /* of the text in place of a path */
};

enum {
    PLACE_FRAMES_MAX = 64,
    OTHER_IDS_MAX = 2,
    ANSWER_TEXT_MAX = 4095, /* a longer name or path is cut */
};

/* They follow a question, in this order. One that is not needed is NULL, and is sent as "". */
struct question_paths {
    const char *file;
    const char *shared;  /* the file into which dwz has moved some of the DWARF */
    const char *package; /* a .dwp */
};

struct question {
    uint64_t stamp; /* of each file; one that has changed gives an empty answer */
    uint64_t shared_stamp;
    uint64_t package_stamp;
    uint64_t offset;                              /* a frame's */
    uint32_t code_offsets[WIRE_CODE_OFFSETS_MAX]; /* each plus 1, or 0 */
    uint16_t kind;
    uint16_t module_kind;
    bool without_dwarf;
    bool with_checksums;
    uint16_t size;
};

/* A higher one is richer. */
enum file_grade {
    GRADE_NONE,
    GRADE_DYNSYM,
    GRADE_EMBEDDED, /* Go's own table, or .gnu_debugdata */
    GRADE_SYMTAB,
    GRADE_DWARF,
};

/* Of a WIRE_SOURCE. */
static inline enum file_grade grade_of_source(int source)
{
    if (source >= WIRE_SOURCE(KALLSYMS))
        return GRADE_SYMTAB;
    if (source >= WIRE_SOURCE(EMBEDDED))
        return GRADE_EMBEDDED;
    return source ? GRADE_DYNSYM : GRADE_NONE;
}

struct file_facts {
    struct build_id id;
    struct build_id other_ids[OTHER_IDS_MAX]; /* that boxes may derive for it */
    struct build_id shared_id;                /* of the file into which dwz has moved some of the DWARF */
    uint8_t grade;
    bool has_code;
    uint32_t unit_count;                          /* of a DWARF package */
    uint32_t code_offsets[WIRE_CODE_OFFSETS_MAX]; /* if it has code */
};

/* As frames' offsets. */
struct place_answer {
    uint64_t start; /* of the symbol, or of the piece of the function that the offset is in */
    uint64_t end;
    uint64_t same_until;   /* the frames are the same up to here */
    uint64_t missing_unit; /* the id of a unit that -gsplit-dwarf has left in another file, or 0 */
};

static inline uint64_t file_stamp(const struct stat *status)
{
    const int64_t facts[] = {(int64_t)status->st_dev, (int64_t)status->st_ino, status->st_size,
                             status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec,
                             status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec};
    return hash_bytes(0, facts, sizeof(facts)) | 1;
}
