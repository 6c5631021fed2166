#include "agent/attribute/kernel_code.h"

#include <unistd.h>

#include "agent/linux/files.h"
#include "common/clock.h"
#include "common/text.h"

enum {
    MEAN_NAME_BYTES = 56
};

/* How often an address that nothing explains may cause the lists to be read. */
#define REFRESH_GAP_NS NS_PER_S

static const struct code unplaced = {.name = "[kernel]", .kind = WIRE_MODULE(KERNEL_PLACEHOLDER)};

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

static void remove_at(struct kernel_code *kernel, uint32_t position)
{
    struct kernel_piece *piece = &kernel->pieces[position];
    heap_free((void *)piece->code.name);
    memmove(piece, piece + 1, (--kernel->count - position) * sizeof(*piece));
}

struct kernel_piece *kernel_code_starting_at(const struct kernel_code *kernel, uint64_t start)
{
    uint32_t position = count_up_to(kernel, start);
    return position && kernel->pieces[position - 1].start == start ? &kernel->pieces[position - 1] : NULL;
}

static void remove_starting_at(struct kernel_code *kernel, uint64_t start)
{
    const struct kernel_piece *piece = kernel_code_starting_at(kernel, start);
    if (piece)
        remove_at(kernel, (uint32_t)(piece - kernel->pieces));
}

void kernel_code_remove_generated(struct kernel_code *kernel, uint32_t program)
{
    for (uint32_t i = kernel->count; i-- > 0;)
        if (kernel->pieces[i].code.kind == WIRE_MODULE(KERNEL_FUNCTION) &&
            kernel->pieces[i].program == program)
            remove_at(kernel, i);
    kernel->trampolines_listed &= program != 0;
}

struct kernel_piece *kernel_code_add(struct kernel_code *kernel, const struct kernel_range *range,
                                     uint8_t kind)
{
    remove_starting_at(kernel, range->start);
    const char *name =
        kernel->count < kernel->capacity ? heap_copy_string(&kernel->names, range->name) : NULL;
    if (!name) {
        kernel->overflowed = true;
        return NULL;
    }
    uint32_t position = count_up_to(kernel, range->start);
    struct kernel_piece *piece = &kernel->pieces[position];
    memmove(piece + 1, piece, (kernel->count++ - position) * sizeof(*piece));
    *piece = (struct kernel_piece){
        .start = range->start, .size = range->size, .code = {.name = name, .kind = kind}};
    return piece;
}

static void add_module(void *kernel, const struct kernel_range *range)
{
    const struct kernel_piece *old = kernel_code_starting_at(kernel, range->start);
    bool sampled = old && old->sampled && strcmp(old->code.name, range->name) == 0;
    struct kernel_piece *piece = kernel_code_add(kernel, range, WIRE_MODULE(KERNEL_MODULE));
    if (piece) {
        piece->sampled = sampled;
        piece->listed = true;
    }
}

/* Only kallsyms has those that were made before the agent started, and one pass over it costs as much as
 * minutes of sampling. It has no sizes: they take at most a page. */
static void list_trampolines(struct kernel_code *kernel)
{
    struct lines lines;
    lines_open(&lines, "/proc/kallsyms");
    for (char *line; (line = lines_next(&lines));) {
        if (!strstr(line, "[bpf]"))
            continue;
        struct kallsyms_entry entry = kallsyms_parse(line);
        if (!text_after(entry.name, "bpf_prog_") && !kernel_code_starting_at(kernel, entry.address))
            kernel_code_add(kernel,
                            &(struct kernel_range){entry.address, (uint64_t)getpagesize(), entry.name},
                            WIRE_MODULE(KERNEL_FUNCTION));
    }
    lines_close(&lines);
    kernel->trampolines_listed = true;
}

static void refresh(struct kernel_code *kernel, int64_t now_ns)
{
    if (kernel->offline)
        return;
    for (uint32_t i = 0; i < kernel->count; i++)
        kernel->pieces[i].listed = false;
    kernel_modules_list(add_module, kernel);
    for (uint32_t i = kernel->count; i-- > 0;)
        if (kernel->pieces[i].code.kind == WIRE_MODULE(KERNEL_MODULE) && !kernel->pieces[i].listed)
            remove_at(kernel, i);
    if (kernel->poll.list)
        kernel->poll.list(kernel->poll.context);
    kernel->refreshed_ns = now_ns;
    kernel->sampled_pieces = false;
}

void kernel_code_start(struct kernel_code *kernel, bool has_ksymbol_records)
{
    struct kernel_range range = kernel_image_range();
    kernel->image = (struct kernel_piece){
        .start = range.start,
        .size = range.size,
        .code = {.name = range.name, .kind = WIRE_MODULE(KERNEL), .offer = WIRE_SOURCE(KALLSYMS)}};
    kernel_image_id(&kernel->image.code.id);
    kernel->trampolines_listed = !has_ksymbol_records; /* such a kernel has none */
    kernel_modules_list(add_module, kernel);
}

void kernel_code_start_offline(struct kernel_code *kernel)
{
    kernel->offline = true;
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
        remove_starting_at(kernel, ksymbol->start);
    else if (ksymbol->size && *ksymbol->name) /* an interpreted program has neither */
        kernel_code_add(kernel, &(struct kernel_range){ksymbol->start, ksymbol->size, ksymbol->name},
                        WIRE_MODULE(KERNEL_FUNCTION));
}

void kernel_code_tend(struct kernel_code *kernel, int64_t now_ns)
{
    if (kernel->sampled_pieces)
        refresh(kernel, now_ns);
}

static struct kernel_piece *piece_at(struct kernel_code *kernel, uint64_t address, int64_t time_ns)
{
    uint32_t position = count_up_to(kernel, address);
    struct kernel_piece *piece = position ? &kernel->pieces[position - 1] : NULL;
    if (piece && address - piece->start < piece->size)
        return time_ns >= piece->since_ns ? piece : NULL;
    return address - kernel->image.start < kernel->image.size ? &kernel->image : NULL;
}

static void identify_module(struct kernel_piece *piece)
{
    kernel_module_id(&piece->code.id, &(struct kernel_range){piece->start, piece->size, piece->code.name});
    piece->code.offer = WIRE_SOURCE(KALLSYMS);
}

/* False if an address could not be placed. */
static bool resolve(struct kernel_code *kernel, struct call_chain chain, int64_t time_ns,
                    struct frames *frames)
{
    bool whole = true;
    frames->count = 0;
    for (size_t i = 0; i < chain.count; i++) {
        uint64_t address = call_chain_at(chain, i);
        struct kernel_piece *piece = piece_at(kernel, address, time_ns);
        whole &= piece != NULL;
        if (piece && piece->code.kind == WIRE_MODULE(KERNEL_MODULE) && !piece->code.id.size &&
            !kernel->offline)
            identify_module(piece);
        if (piece && piece != &kernel->image) {
            kernel->sampled_pieces = piece->sampled = true;
            kernel->sampled_unsent |= piece->unsent;
        }
        if (piece)
            frames->at[frames->count++] = (struct frame){&piece->code, address - piece->start + piece->base};
        else if (!frames->count || frames->at[frames->count - 1].code != &unplaced)
            frames->at[frames->count++] = (struct frame){&unplaced, 0};
    }
    return whole;
}

void kernel_code_resolve(struct kernel_code *kernel, struct call_chain chain, int64_t time_ns,
                         struct frames *frames)
{
    if (!kernel->image.start && !kernel->offline) {
        frames->at[0] = (struct frame){&unplaced, 0};
        frames->count = chain.count > 0;
    } else if (!resolve(kernel, chain, time_ns, frames) && time_ns > kernel->refreshed_ns) {
        refresh(kernel, GREATER(monotonic_ns(), time_ns + REFRESH_GAP_NS));
        if (resolve(kernel, chain, time_ns, frames) || kernel->trampolines_listed || kernel->offline)
            return;
        list_trampolines(kernel);
        resolve(kernel, chain, time_ns, frames);
    }
}

const struct kernel_piece *kernel_code_find(const struct kernel_code *kernel, const struct build_id *id)
{
    if (kernel->offline)
        return NULL;
    if (kernel->image.start && build_id_equal(&kernel->image.code.id, id))
        return &kernel->image;
    for (struct kernel_piece *piece = kernel->pieces; piece < kernel->pieces + kernel->count; piece++) {
        if (piece->code.kind != WIRE_MODULE(KERNEL_MODULE) || !piece->sampled)
            continue;
        if (!piece->code.id.size) /* a refresh has come between the sample and the request */
            identify_module(piece);
        if (build_id_equal(&piece->code.id, id))
            return piece;
    }
    return NULL;
}
