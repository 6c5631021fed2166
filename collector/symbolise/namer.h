/* Gives frames their functions, for one query. Functions are numbered as they are met. */
#pragma once

#include "collector/symbolise/symbol_cache.h"

struct function {
    const char *name; /* `module+0xoffset` if it has none */
    const char *module;
    bool in_kernel;
    const char *program; /* the symbol of the BPF program that it is of, or "" */
    /* Only where the namer tells places apart, and only in a program. */
    WireBytes table;
    uint64_t offset;
};

struct namer {
    struct store *store;
    struct symbol_cache *cache;
    struct dictionary modules;
    struct dictionary places;
    struct dictionary functions;
    struct buffer key;
    bool by_place; /* each place in a BPF program is a function of its own */
};

void namer_init(struct namer *namer, struct store *store, struct symbol_cache *cache);
void namer_free(struct namer *namer);
size_t namer_bytes(const struct namer *namer);

uint32_t namer_module(struct namer *namer, const WireModule *module);

/* A return address is named by the byte before it, since a call may be its function's last instruction. */
uint32_t namer_function(struct namer *namer, uint32_t module, uint64_t offset, bool is_return_address);

/* Its text lasts until the next function is added. */
struct function namer_describe(const struct namer *namer, uint32_t function);

/* A set of enum kernel_mark. */
uint8_t namer_marks(const struct namer *namer, uint32_t function);

/* Whether it is the BPF program that a user has named, or is part of it. */
bool function_in_program(const struct function *function, const char *wanted);
