/* Reads names and source text from a program's BTF where it lies. libbpf's reader would copy and index it. */
#pragma once

#include "common/cursor.h"

/* Zero-initialised, it has nothing. */
struct btf_view {
    struct cursor types;
    struct cursor texts;
};

struct btf_view btf_view_over(const void *bytes, size_t size);

/* Each gives "" for what is not there. */
const char *btf_view_text(const struct btf_view *view, uint32_t offset);
const char *btf_view_type_name(const struct btf_view *view, uint32_t type_id);

/* What follows a type's common part. For a kind of a later kernel it is more than any file has. */
size_t btf_tail_bytes(uint32_t info);
