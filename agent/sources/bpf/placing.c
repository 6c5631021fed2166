#include "agent/sources/bpf/placing.h"

#include <stdio.h>
#include <unistd.h>

#include "common/text.h"

enum {
    SYMBOL_BYTES = sizeof(PROGRAM_PREFIX) + (size_t)2 * BPF_TAG_SIZE + PROGRAM_NAME_BYTES
};

const char *program_symbol_name(const char *symbol)
{
    return symbol + strnlen(symbol, strlen(PROGRAM_PREFIX) + (size_t)2 * BPF_TAG_SIZE + 1);
}

static void spell(char symbol[SYMBOL_BYTES], const uint8_t *tag, const char *name)
{
    char digits[2 * BPF_TAG_SIZE + 1];
    text_to_hex(digits, tag, BPF_TAG_SIZE);
    snprintf(symbol, SYMBOL_BYTES, PROGRAM_PREFIX "%s%s%.*s", digits, *name ? "_" : "",
             PROGRAM_NAME_BYTES - 1, name);
}

static struct kernel_piece *place(struct kernel_code *kernel, const char *program, const char *function,
                                  uint64_t start, uint32_t size)
{
    char name[2 * SYMBOL_BYTES];
    bool is_main = strcmp(program, function) == 0;
    snprintf(name, sizeof(name), "%.*s%s%.*s", is_main ? 0 : SYMBOL_BYTES - 1, program, is_main ? "" : "/",
             SYMBOL_BYTES - 1, function);
    return kernel_code_add(kernel, &(struct kernel_range){start, size, name}, WIRE_MODULE(KERNEL_FUNCTION));
}

void program_place_symbol(struct kernel_code *kernel, const char *program,
                          const struct ksymbol_record *function)
{
    place(kernel, program, function->name, function->start, function->size);
}

/* Old kernels give only the page in which the code starts, at a random offset. They leave an empty page after
 * it, so this cannot reach a neighbour. */
static uint32_t size_from_page(uint32_t code_bytes)
{
    return code_bytes + (uint32_t)getpagesize();
}

/* Programs of the same instructions share a tag. kallsyms has them in the order of their loads, and so of
 * their ids. */
static struct known_program *first_unplaced(const struct registry *registry, const char *symbol)
{
    struct known_program *first = NULL;
    FOR_EACH_PROGRAM (program, registry) {
        if (program->gone || program->start || !program->jited_bytes)
            continue;
        char prefix[SYMBOL_BYTES];
        spell(prefix, program->tag, "");
        if (text_after(symbol, prefix) && (!first || program->entry.key < first->entry.key))
            first = program;
    }
    return first;
}

void program_place_by_tag(struct kernel_code *kernel, const struct registry *registry,
                          const struct kallsyms_entry *symbol)
{
    const struct kernel_piece *placed = kernel_code_starting_at(kernel, symbol->address);
    if (!symbol->address || (placed && placed->program))
        return;
    struct known_program *program = first_unplaced(registry, symbol->name);
    if (!program)
        return;
    struct kernel_piece *piece =
        place(kernel, symbol->name, symbol->name, symbol->address, size_from_page(program->jited_bytes));
    if (!piece)
        return;
    program->start = symbol->address;
    piece->program = (uint32_t)program->entry.key;
    piece->since_ns = program->since_ns;
}

/* Without BTF, a ksymbol record may have given the name. Failing that, the kernel calls a subprogram F. */
static const char *name_of(struct kernel_code *kernel, const struct program_details *details,
                           uint32_t function)
{
    const char *name = program_details_function(details, function);
    const struct kernel_piece *known = kernel_code_starting_at(kernel, details->starts[function]);
    if (*name || !function)
        return *name ? name : details->name;
    const char *slash = known && !known->program ? strchr(known->code.name, '/') : NULL;
    return slash ? program_symbol_name(slash + 1) : "F";
}

void program_place(struct kernel_code *kernel, const struct program_details *details, int64_t since_ns)
{
    char program[SYMBOL_BYTES];
    char function[SYMBOL_BYTES];
    spell(program, details->info.tag, details->name);
    for (uint32_t i = 0, base = 0; i < details->function_count; base += details->sizes[i++]) {
        spell(function, details->tags ? details->tags + (size_t)i * BPF_TAG_SIZE : details->info.tag,
              name_of(kernel, details, i));
        uint32_t size = details->starts_rounded ? size_from_page(details->sizes[i]) : details->sizes[i];
        struct kernel_piece *piece = place(kernel, program, function, details->starts[i], size);
        if (!piece)
            continue;
        piece->code.id = details->table;
        piece->code.offer = details->fd < 0 ? WIRE_SOURCE(NO_SYMBOLS) : details->source;
        piece->base = base;
        piece->program = details->info.id;
        piece->since_ns = since_ns;
    }
}
