/* Gives frames their functions, for one query: from a debug file if there is one, else from a box's table.
 * Functions are numbered as they are met. */
#pragma once

#include "collector/debuginfo/library.h"
#include "collector/symbolise/symbol_cache.h"

/* What tells one function from another. Each adds to the one before. */
enum detail {
    DETAIL_NAMES,
    DETAIL_BUILDS,
    DETAIL_PLACES, /* each offset is a function of its own */
};

enum origin {
    ORIGIN_USER,
    ORIGIN_KERNEL,
    ORIGIN_BPF,
};

extern const char *const origin_names[3];

struct function {
    const char *name;    /* demangled; `module+0xoffset` if it has none */
    const char *label;   /* the name, with its file and line if the namer shows those */
    const char *module;  /* a file's name, "[kernel]" or "[bpf]" */
    const char *program; /* the symbol of the BPF program that it is of, or "" */
    const char *table;   /* the id of that program's table in hex, or "" */
    enum origin origin;
    bool named;
    bool inlined; /* into the function before it in a stack */
    /* From DETAIL_BUILDS on. A BPF program's build id is that of its table. */
    uint32_t module_number;
    WireBytes build_id;
    /* With DETAIL_PLACES. For a caller, these are of the call. */
    uint64_t offset;
    const char *file; /* "" if it is not known */
    uint32_t line;
};

struct named_module {
    int kind;                   /* a WIRE_MODULE */
    uint32_t name;              /* in the namer's texts */
    uint32_t first_code_offset; /* in the namer's */
    uint8_t code_offset_count;
    bool names_sought;            /* the next two are NULL until a frame is in it */
    struct cached_table *symbols; /* from a box, or NULL */
    struct library_module *files; /* or NULL */
    struct program_table *lines;  /* of a BPF program, once they are needed */
};

struct namer {
    /* These may be set before the first frame. */
    enum detail detail;
    bool shows_lines;
    const char *subject; /* if set, only BPF programs and functions of this name get more than their names */

    struct store *store;
    struct symbol_cache *cache;
    int64_t deadline_ns; /* for downloads */
    struct dictionary modules;
    struct buffer code_offsets; /* of uint32_t */
    struct dictionary places;
    struct buffer chains;
    struct dictionary functions;
    struct dictionary texts;
    struct buffer text;
    struct buffer answer;
    size_t module_bytes;
};

void namer_init(struct namer *namer, struct store *store, struct symbol_cache *cache);
void namer_free(struct namer *namer);

uint32_t namer_module(struct namer *namer, const WireModule *wire);
WireBytes namer_build_id(const struct namer *namer, uint32_t module);

/* A function, and then those that are inlined into it at one place. It lasts until the next is asked for. */
struct chain {
    const uint32_t *functions;
    size_t count; /* at least 1 */
};

/* A return address is named by the byte before it, since a call may be its function's last instruction. */
struct chain namer_frames(struct namer *namer, uint32_t module, uint64_t offset, bool is_return_address);

static inline uint32_t namer_function(struct namer *namer, uint32_t module, uint64_t offset,
                                      bool is_return_address)
{
    return namer_frames(namer, module, offset, is_return_address).functions[0];
}

/* Its text lasts until the next module or function is added. */
struct function namer_describe(const struct namer *namer, uint32_t function);

/* A set of enum kernel_mark. */
uint8_t namer_marks(const struct namer *namer, uint32_t function);

/* Whether it is the BPF program that a user has named, or is part of it. */
bool function_in_program(const struct function *function, const char *wanted);

/* Whether a user means this name, who may leave out a compiler's suffix, and a C++ function's parameters and
 * return type. */
bool function_name_matches(const char *name, const char *wanted);
