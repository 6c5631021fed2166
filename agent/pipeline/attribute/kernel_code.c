#include "agent/pipeline/attribute/kernel_code.h"

enum {
    MEAN_NAME_BYTES = 56
};

const struct code kernel_code_unplaced = {.name = "[kernel]", .kind = WIRE_MODULE(KERNEL_PLACEHOLDER)};

void kernel_code_init(struct kernel_code *kernel, struct arena *arena, uint32_t capacity)
{
    *kernel = (struct kernel_code){.pieces = ARENA_ARRAY(arena, struct kernel_piece, capacity),
                                   .capacity = capacity};
    heap_init(&kernel->names, arena, capacity * MEAN_NAME_BYTES);
}

/* How many pieces start at or before the address. */
static uint32_t count_up_to(const struct kernel_code *kernel, uint64_t address)
{
    uint32_t low = 0;
    for (uint32_t high = kernel->count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (kernel->pieces[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void kernel_code_remove(struct kernel_code *kernel, struct kernel_piece *piece)
{
    if (!piece)
        return;
    heap_free((void *)piece->code.name);
    memmove(piece, piece + 1, (--kernel->count - (size_t)(piece - kernel->pieces)) * sizeof(*piece));
}

struct kernel_piece *kernel_code_starting_at(const struct kernel_code *kernel, uint64_t start)
{
    uint32_t position = count_up_to(kernel, start);
    return position && kernel->pieces[position - 1].start == start ? &kernel->pieces[position - 1] : NULL;
}

void kernel_code_remove_generated(struct kernel_code *kernel, uint32_t program)
{
    for (uint32_t i = kernel->count; i-- > 0;)
        if (kernel->pieces[i].code.kind == WIRE_MODULE(KERNEL_FUNCTION) &&
            kernel->pieces[i].program == program)
            kernel_code_remove(kernel, &kernel->pieces[i]);
}

struct kernel_piece *kernel_code_add(struct kernel_code *kernel, const struct kernel_range *range,
                                     uint8_t kind)
{
    kernel_code_remove(kernel, kernel_code_starting_at(kernel, range->start));
    const char *name =
        kernel->count < kernel->capacity ? heap_copy_string(&kernel->names, range->name) : NULL;
    if (!name) {
        kernel->overflowed = true;
        return NULL;
    }
    uint32_t position = count_up_to(kernel, range->start);
    struct kernel_piece *piece = &kernel->pieces[position];
    memmove(piece + 1, piece, (kernel->count++ - position) * sizeof(*piece));
    *piece = (struct kernel_piece){.start = range->start,
                                   .size = range->size,
                                   .reach = range->size,
                                   .code = {.name = name, .kind = kind}};
    return piece;
}

struct kernel_piece *kernel_code_around(const struct kernel_code *kernel, uint64_t address)
{
    uint32_t position = count_up_to(kernel, address);
    struct kernel_piece *piece = position ? &kernel->pieces[position - 1] : NULL;
    return piece && address - piece->start < piece->size ? piece : NULL;
}

void kernel_code_place(struct kernel_code *kernel, uint64_t start, uint64_t size, const struct code *code)
{
    struct kernel_piece *piece = &kernel->image;
    if (code->kind == WIRE_MODULE(KERNEL))
        *piece = (struct kernel_piece){
            .start = start, .size = size, .code = {.name = "[kernel]", .kind = code->kind}};
    else if (!(piece = kernel_code_add(kernel, &(struct kernel_range){start, size, code->name}, code->kind)))
        return;
    piece->code.id = code->id;
    piece->code.offer = code->offer;
}

void kernel_code_follow(struct kernel_code *kernel, const struct record *record)
{
    const struct ksymbol_record *ksymbol = &record->ksymbol;
    if (ksymbol->removed)
        kernel_code_remove(kernel, kernel_code_starting_at(kernel, ksymbol->start));
    else if (ksymbol->size && *ksymbol->name) /* an interpreted program has neither */
        kernel_code_add(kernel, &(struct kernel_range){ksymbol->start, ksymbol->size, ksymbol->name},
                        WIRE_MODULE(KERNEL_FUNCTION));
}

static struct kernel_piece *piece_at(struct kernel_code *kernel, uint64_t address, int64_t time_ns)
{
    struct kernel_piece *piece = kernel_code_around(kernel, address);
    if (piece && address - piece->start < piece->reach)
        return time_ns >= piece->since_ns ? piece : NULL;
    return address - kernel->image.start < kernel->image.size ? &kernel->image : NULL;
}

bool kernel_code_resolve(struct kernel_code *kernel, struct call_chain chain, int64_t time_ns,
                         struct frames *frames)
{
    bool whole = true;
    frames->count = 0;
    for (size_t i = 0; i < chain.count; i++) {
        uint64_t address = call_chain_at(chain, i) & ~kernel->thumb_bit;
        struct kernel_piece *piece = piece_at(kernel, address, time_ns);
        whole &= piece != NULL;
        if (piece && piece != &kernel->image) {
            kernel->sampled_pieces = piece->sampled = true;
            kernel->sampled_unsent |= piece->unsent;
        }
        if (piece)
            frames->at[frames->count++] = (struct frame){&piece->code, address - piece->start + piece->base};
        else if (!frames->count || frames->at[frames->count - 1].code != &kernel_code_unplaced)
            frames->at[frames->count++] = (struct frame){&kernel_code_unplaced, 0};
    }
    return whole;
}
