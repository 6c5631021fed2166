#include "agent/box/kernel_listing.h"

#include <unistd.h>

#include "agent/linux/small_file.h"
#include "common/clock.h"
#include "common/text.h"

enum {
    KALLSYMS_BURST = 8
};

/* How often an address that nothing explains may cause the lists to be read. */
#define REFRESH_GAP_NS NS_PER_S
/* One pass over kallsyms costs as much as minutes of sampling. After a burst, they are this far apart. */
#define KALLSYMS_GAP_NS (30 * NS_PER_S)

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
    piece->reach = 0; /* until it has been identified again */
    piece->sampled = before.sampled;
    if (before.size == range->size) {
        piece->measured = before.measured;
        piece->code_size = before.code_size;
    }
}

/* Nothing tells where the code that starts at the offset ends. It is given a page: the kernel leaves one
 * empty after a module's code, so that cannot reach a neighbour. */
static void extend_code(struct kernel_piece *module, uint64_t offset)
{
    uint64_t end = LESSER(offset + (uint64_t)getpagesize(), module->size);
    module->code_size = (uint32_t)GREATER(module->code_size, end);
    module->reach = module->code.offer ? module->code_size : 0;
}

static void take_symbol(struct kernel_listing *listing, const struct kallsyms_entry *symbol)
{
    struct kernel_code *kernel = listing->code;
    struct kernel_piece *piece = kernel_code_around(kernel, symbol->address);
    bool is_program = text_after(symbol->name, "bpf_prog_");
    bool is_trampoline = !is_program && strcmp(symbol->module, "bpf") == 0; /* or a dispatcher */
    if (piece && symbol->is_code && strcmp(symbol->module, piece->code.name) == 0) {
        extend_code(piece, symbol->address - piece->start);
    } else if (is_program && listing->poll.place) {
        listing->poll.place(listing->poll.context, symbol);
    } else if (is_trampoline && !listing->trampolines_listed &&
               !kernel_code_starting_at(kernel, symbol->address)) {
        const struct kernel_range at_most = {symbol->address, (uint64_t)getpagesize(), symbol->name};
        kernel_code_add(kernel, &at_most, WIRE_MODULE(KERNEL_FUNCTION));
    }
}

/* For all that only kallsyms tells: how far each module's code goes, the trampolines that were made before
 * the agent started, and before Linux 4.20 where programs are. */
static void read_kallsyms(struct kernel_listing *listing)
{
    struct kernel_code *kernel = listing->code;
    struct lines lines;
    lines_open(&lines, "/proc/kallsyms");
    for (char *line; (line = lines_next(&lines));) {
        /* The image's own are not worth parsing. Old kernels put no [bpf] after a program. */
        if (!strchr(line, '[') && !strstr(line, " bpf_prog_"))
            continue;
        struct kallsyms_entry symbol = kallsyms_parse(line);
        take_symbol(listing, &symbol);
    }
    lines_close(&lines);
    if (lines.failed)
        return;
    for (uint32_t i = 0; i < kernel->count; i++)
        kernel->pieces[i].measured = true;
    listing->trampolines_listed = true;
}

static bool pay_for_kallsyms(struct kernel_listing *listing, int64_t now_ns)
{
    int64_t paid_ns = GREATER(listing->kallsyms_paid_ns, now_ns) + KALLSYMS_GAP_NS;
    if (paid_ns - now_ns > KALLSYMS_BURST * KALLSYMS_GAP_NS)
        return false;
    listing->kallsyms_paid_ns = paid_ns;
    return true;
}

void kernel_listing_seek_programs(struct kernel_listing *listing)
{
    struct kernel_code *kernel = listing->code;
    if (!listing->programs_unplaced || listing->programs_hidden || !kernel->image.start)
        return;
    listing->programs_hidden = !kallsyms_has_bpf();
    if (listing->programs_hidden || !pay_for_kallsyms(listing, monotonic_ns()))
        return;
    read_kallsyms(listing);
    listing->programs_unplaced = false;
}

static void refresh(struct kernel_listing *listing, int64_t now_ns)
{
    struct kernel_code *kernel = listing->code;
    for (uint32_t i = 0; i < kernel->count; i++)
        kernel->pieces[i].listed = false;
    kernel_modules_list(add_module, kernel);
    for (uint32_t i = kernel->count; i-- > 0;)
        if (kernel->pieces[i].code.kind == WIRE_MODULE(KERNEL_MODULE) && !kernel->pieces[i].listed)
            kernel_code_remove(kernel, &kernel->pieces[i]);
    listing->programs_hidden = false; /* the sysctls may have changed */
    listing->refreshed_ns = now_ns;
    kernel->sampled_pieces = false;
}

void kernel_listing_start(struct kernel_listing *listing, bool has_ksymbol_records)
{
    struct kernel_code *kernel = listing->code;
    struct kernel_range range = kernel_image_range();
    kernel->image = (struct kernel_piece){
        .start = range.start,
        .size = range.size,
        .code = {.name = range.name, .kind = WIRE_MODULE(KERNEL), .offer = WIRE_SOURCE(KALLSYMS)}};
    kernel_image_id(&kernel->image.code.id);
    listing->trampolines_listed = !has_ksymbol_records; /* such a kernel has none */
    kernel_modules_list(add_module, kernel);
}

void kernel_listing_tend(struct kernel_listing *listing, int64_t now_ns)
{
    if (listing->code->sampled_pieces)
        refresh(listing, now_ns);
}

static bool is_module(const struct kernel_piece *piece)
{
    return piece && piece->code.kind == WIRE_MODULE(KERNEL_MODULE);
}

static void identify_module(struct kernel_piece *piece)
{
    if (piece->code.offer)
        return;
    const struct kernel_range range = {piece->start, piece->size, piece->code.name};
    kernel_module_id(&piece->code.id, &range);
    piece->code.offer = WIRE_SOURCE(KALLSYMS);
    extend_code(piece, kernel_module_late_code(&range));
}

/* Identifies the modules around a chain's addresses. Returns whether kallsyms may place what they do not. */
static bool look_closer(struct kernel_listing *listing, struct call_chain chain)
{
    bool may_help = !listing->trampolines_listed;
    for (size_t i = 0; i < chain.count; i++) {
        uint64_t address = call_chain_at(chain, i);
        struct kernel_piece *piece = kernel_code_around(listing->code, address);
        if (!is_module(piece))
            continue;
        identify_module(piece);
        may_help |= !piece->measured && address - piece->start >= piece->reach;
    }
    return may_help;
}

void kernel_listing_resolve(struct kernel_listing *listing, struct call_chain chain, int64_t time_ns,
                            struct frames *frames)
{
    struct kernel_code *kernel = listing->code;
    if (!kernel->image.start) {
        frames->at[0] = (struct frame){&kernel_code_unplaced, 0};
        frames->count = chain.count > 0;
        return;
    }
    /* Even if every address is known: a freed program's are soon given to the next. */
    if (listing->poll.list && time_ns > listing->polled_ns) {
        listing->polled_ns = monotonic_ns();
        listing->poll.list(listing->poll.context);
    }
    if (kernel_code_resolve(kernel, chain, time_ns, frames))
        return;
    bool kallsyms_may_help = look_closer(listing, chain);
    if (kernel_code_resolve(kernel, chain, time_ns, frames))
        return;
    if (time_ns > listing->refreshed_ns) {
        refresh(listing, GREATER(monotonic_ns(), time_ns + REFRESH_GAP_NS));
        kallsyms_may_help = look_closer(listing, chain);
        if (kernel_code_resolve(kernel, chain, time_ns, frames))
            return;
    }
    if (kallsyms_may_help && pay_for_kallsyms(listing, monotonic_ns())) {
        read_kallsyms(listing);
        kernel_code_resolve(kernel, chain, time_ns, frames);
    }
}

bool kernel_listing_find(const struct kernel_listing *listing, const struct build_id *id,
                         struct kernel_range *range)
{
    const struct kernel_code *kernel = listing->code;
    *range = (struct kernel_range){kernel->image.start, kernel->image.size, ""};
    if (kernel->image.start && build_id_equal(&kernel->image.code.id, id))
        return true;
    for (struct kernel_piece *piece = kernel->pieces; piece < kernel->pieces + kernel->count; piece++) {
        if (!is_module(piece) || !piece->sampled)
            continue;
        identify_module(piece); /* a refresh may have come between the sample and the request */
        *range = (struct kernel_range){piece->start, piece->size, piece->code.name};
        if (build_id_equal(&piece->code.id, id))
            return true;
    }
    return false;
}
