/* Enters a BPF program's functions among the kernel's code, under the names that the wire gives them. */
#pragma once

#include "agent/linux/bpf/details.h"
#include "agent/pipeline/attribute/kernel_code.h"
#include "agent/sources/bpf/registry.h"

#define PROGRAM_PREFIX "bpf_prog_"

/* Samples from before since_ns are not the program's. */
void program_place(struct kernel_code *kernel, const struct program_details *details, int64_t since_ns);

/* For a function that is known by its ksymbol record alone. `program` is the symbol of the main function. */
void program_place_symbol(struct kernel_code *kernel, const char *program,
                          const struct ksymbol_record *function);

/* For a program whose address the kernel's list left out: places it at a symbol of kallsyms that has its tag.
 */
void program_place_by_tag(struct kernel_code *kernel, const struct registry *registry,
                          const struct kallsyms_entry *symbol);

/* The NAME of bpf_prog_TAG_NAME. */
const char *program_symbol_name(const char *symbol);
