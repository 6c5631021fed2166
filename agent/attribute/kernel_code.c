#include "agent/attribute/kernel_code.h"

#include <unistd.h>

#include "agent/linux/files.h"
#include "common/clock.h"
#include "common/text.h"

enum {
    MEAN_NAME_BYTES = 56,
    KALLSYMS_BURST = 8,
};

/* How often an address that nothing explains may cause the lists to be read. */
#define REFRESH_GAP_NS NS_PER_S
/* One pass over kallsyms costs as much as minutes of sampling. After a burst, they are this far apart. */
#define KALLSYMS_GAP_NS (30 * NS_PER_S)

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
    struct kernel_piece before = {0};
    if (old && strcmp(old->code.name, range->name) == 0)
        before = *old;
    struct kernel_piece *piece = kernel_code_add(kernel, range, WIRE_MODULE(KERNEL_MODULE));
    if (!piece)
        return;
    piece->listed = true;
    piece->sampled = before.sampled;
    if (before.size == range->size) {
        piece->measured = before.measured;
        piece->code_size = before.code_size;
    }
}

/* The last piece that starts at or before the address, if its range covers that. */
static struct kernel_piece *piece_around(const struct kernel_code *kernel, uint64_t address)
{
    uint32_t position = count_up_to(kernel, address);
    struct kernel_piece *piece = position ? &kernel->pieces[position - 1] : NULL;
    return piece && address - piece->start < piece->size ? piece : NULL;
}

/* Nothing tells where the code that starts at the offset ends. It is given a page: the kernel leaves one
 * empty after a module's code, so that cannot reach a neighbour. */
static void extend_code(struct kernel_piece *module, uint64_t offset)
{
    uint64_t end = LESSER(offset + (uint64_t)getpagesize(), module->size);
    module->code_size = (uint32_t)GREATER(module->code_size, end);
}

static void take_symbol(struct kernel_code *kernel, const struct kallsyms_entry *symbol)
{
    struct kernel_piece *piece = piece_around(kernel, symbol->address);
    bool is_program = text_after(symbol->name, "bpf_prog_");
    bool is_trampoline = !is_program && strcmp(symbol->module, "bpf") == 0; /* or a dispatcher */
    if (piece && symbol->is_code && strcmp(symbol->module, piece->code.name) == 0) {
        extend_code(piece, symbol->address - piece->start);
    } else if (is_program && kernel->poll.place) {
        kernel->poll.place(kernel->poll.context, symbol);
    } else if (is_trampoline && !kernel->trampolines_listed &&
               !kernel_code_starting_at(kernel, symbol->address)) {
        const struct kernel_range at_most = {symbol->address, (uint64_t)getpagesize(), symbol->name};
        kernel_code_add(kernel, &at_most, WIRE_MODULE(KERNEL_FUNCTION));
    }
}

/* For all that only kallsyms tells: how far each module's code goes, the trampolines that were made before
 * the agent started, and before Linux 4.20 where programs are. */
static void read_kallsyms(struct kernel_code *kernel)
{
    struct lines lines;
    lines_open(&lines, "/proc/kallsyms");
    for (char *line; (line = lines_next(&lines));) {
        /* The image's own are not worth parsing. Old kernels put no [bpf] after a program. */
        if (!strchr(line, '[') && !strstr(line, " bpf_prog_"))
            continue;
        struct kallsyms_entry symbol = kallsyms_parse(line);
        take_symbol(kernel, &symbol);
    }
    lines_close(&lines);
    if (lines.failed)
        return;
    for (uint32_t i = 0; i < kernel->count; i++)
        kernel->pieces[i].measured = true;
    kernel->trampolines_listed = true;
}

static bool pay_for_kallsyms(struct kernel_code *kernel, int64_t now_ns)
{
    int64_t paid_ns = GREATER(kernel->kallsyms_paid_ns, now_ns) + KALLSYMS_GAP_NS;
    if (paid_ns - now_ns > KALLSYMS_BURST * KALLSYMS_GAP_NS)
        return false;
    kernel->kallsyms_paid_ns = paid_ns;
    return true;
}

void kernel_code_seek_programs(struct kernel_code *kernel)
{
    if (!kernel->programs_unplaced || kernel->programs_hidden || !kernel->image.start)
        return;
    kernel->programs_hidden = !kallsyms_has_bpf();
    if (kernel->programs_hidden || !pay_for_kallsyms(kernel, monotonic_ns()))
        return;
    read_kallsyms(kernel);
    kernel->programs_unplaced = false;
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
    kernel->programs_hidden = false; /* the sysctls may have changed */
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

static bool is_live_module(const struct kernel_code *kernel, const struct kernel_piece *piece)
{
    return piece && piece->code.kind == WIRE_MODULE(KERNEL_MODULE) && !kernel->offline;
}

static void identify_module(struct kernel_piece *piece)
{
    const struct kernel_range range = {piece->start, piece->size, piece->code.name};
    kernel_module_id(&piece->code.id, &range);
    extend_code(piece, kernel_module_late_code(&range));
    piece->code.offer = WIRE_SOURCE(KALLSYMS);
}

static struct kernel_piece *piece_at(struct kernel_code *kernel, uint64_t address, int64_t time_ns)
{
    struct kernel_piece *piece = piece_around(kernel, address);
    if (is_live_module(kernel, piece)) {
        if (!piece->code.id.size)
            identify_module(piece);
        if (address - piece->start >= piece->code_size)
            piece = NULL;
    }
    if (piece)
        return time_ns >= piece->since_ns ? piece : NULL;
    return address - kernel->image.start < kernel->image.size ? &kernel->image : NULL;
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

/* For a chain with an address that could not be placed. */
static bool kallsyms_may_help(const struct kernel_code *kernel, struct call_chain chain)
{
    for (size_t i = 0; i < chain.count; i++) {
        uint64_t address = call_chain_at(chain, i);
        const struct kernel_piece *piece = piece_around(kernel, address);
        if (is_live_module(kernel, piece) && !piece->measured && address - piece->start >= piece->code_size)
            return true;
    }
    return !kernel->trampolines_listed;
}

void kernel_code_resolve(struct kernel_code *kernel, struct call_chain chain, int64_t time_ns,
                         struct frames *frames)
{
    if (!kernel->image.start && !kernel->offline) {
        frames->at[0] = (struct frame){&unplaced, 0};
        frames->count = chain.count > 0;
        return;
    }
    /* Even if every address is known: a freed program's are soon given to the next. */
    if (kernel->poll.list && time_ns > kernel->polled_ns) {
        kernel->polled_ns = monotonic_ns();
        kernel->poll.list(kernel->poll.context);
    }
    if (resolve(kernel, chain, time_ns, frames) || kernel->offline)
        return;
    if (time_ns > kernel->refreshed_ns) {
        refresh(kernel, GREATER(monotonic_ns(), time_ns + REFRESH_GAP_NS));
        if (resolve(kernel, chain, time_ns, frames))
            return;
    }
    if (kallsyms_may_help(kernel, chain) && pay_for_kallsyms(kernel, monotonic_ns())) {
        read_kallsyms(kernel);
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
