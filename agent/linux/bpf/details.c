#include "agent/linux/bpf/details.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "common/text.h"

enum {
    /* Left free beside the BTF, for the table's writer: a bit for each byte of text. */
    MARKS_PER_BYTE = 8
};

static bool ask(int fd, struct bpf_prog_info *info)
{
    return bpf_obj_get_info_by_fd(fd, info, &(uint32_t){sizeof(*info)}) == 0;
}

bool program_info(struct bpf_prog_info *info, int fd)
{
    memset(info, 0, sizeof(*info));
    return ask(fd, info);
}

static void *pointer(uint64_t field)
{
    return (void *)(uintptr_t)field;
}

const char *program_details_function(const struct program_details *details, uint32_t function)
{
    return details->functions && function < details->info.nr_func_info
               ? btf_view_type_name(&details->btf, details->functions[function].type_id)
               : "";
}

/* Where addresses are hidden, the call succeeds and clears the pointers. */
static void take_functions(struct program_details *details, const struct bpf_prog_info *info)
{
    uint32_t count = info->nr_jited_ksyms;
    details->starts = pointer(info->jited_ksyms);
    details->sizes = pointer(info->jited_func_lens);
    details->tags = info->nr_prog_tags == count ? pointer(info->prog_tags) : NULL;
    details->functions =
        info->func_info_rec_size == sizeof(struct bpf_func_info) ? pointer(info->func_info) : NULL;
    if (count && count <= PROGRAM_FUNCTIONS_MAX && count == info->nr_jited_func_lens && details->starts &&
        details->sizes && details->starts[0] && details->sizes[0])
        details->function_count = count;

    /* The kernel's own name stops at 15 bytes. */
    const char *whole = program_details_function(details, 0);
    memcpy(details->name, details->info.name, sizeof(details->info.name));
    details->name[sizeof(details->info.name)] = '\0';
    if (*whole && text_after(whole, details->name))
        text_copy(details->name, sizeof(details->name), whole);
}

/* Turns addresses into offsets of half the size, in place. False if one lies in no function. */
static bool take_addresses(struct program_details *details, void *addresses, uint32_t count)
{
    uint32_t function = 0;
    uint32_t base = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t address;
        memcpy(&address, (uint64_t *)addresses + i, sizeof(address));
        /* A line that has no code of its own may lie at its function's very end. */
        while (function < details->function_count &&
               address - details->starts[function] > details->sizes[function])
            base += details->sizes[function++];
        if (function == details->function_count)
            return false;
        memcpy((uint32_t *)addresses + i, &(uint32_t){base + (uint32_t)(address - details->starts[function])},
               sizeof(uint32_t));
    }
    details->line_offsets = addresses;
    return true;
}

/* Each function begins with a line. Blinding constants (bpf_jit_harden) shifts the lines of subprograms. */
static bool lines_are_in_place(const struct program_details *details)
{
    uint32_t function = 0;
    uint32_t base = 0;
    uint32_t count = details->functions ? LESSER(details->function_count, details->info.nr_func_info) : 0;
    for (uint32_t i = 0; i < details->line_count && function < count; i++)
        if (details->lines[i].insn_off == details->functions[function].insn_off &&
            details->line_offsets[i] == base)
            base += details->sizes[function++];
    return function == count;
}

static void derive_text(struct build_id *id, const char *text)
{
    build_id_derive(id, text, strlen(text));
}

/* A tag covers only instructions, so the id is made from the source and its layout too. It leaves out the
 * code itself, whose addresses differ from one load to the next. A program whose lines are missing
 * has a table too, which says so. */
static void identify(struct program_details *details, bool with_code)
{
    details->line_count = lines_are_in_place(details) ? details->line_count : 0;
    details->lines_missing = details->info.nr_line_info && !details->line_count;
    if (!details->function_count || details->starts_rounded || (!details->info.nr_line_info && !with_code))
        return;
    struct build_id *id = &details->table;
    details->source = with_code ? WIRE_SOURCE(BPF_CODE) : WIRE_SOURCE(BPF_LINES);
    derive_text(id, details->name);
    if (details->lines_missing)
        derive_text(id, "lines missing");
    build_id_derive(id, details->info.tag, sizeof(details->info.tag));
    build_id_derive(id, &details->info.xlated_prog_len, sizeof(details->info.xlated_prog_len));
    build_id_derive(id, details->sizes, details->function_count * sizeof(*details->sizes));
    for (uint32_t i = 0; i < details->function_count; i++)
        derive_text(id, program_details_function(details, i));
    for (uint32_t i = 0; i < details->line_count; i++) {
        const struct bpf_line_info *line = &details->lines[i];
        const uint32_t place[] = {details->line_offsets[i], line->insn_off, line->line_col};
        build_id_derive(id, place, sizeof(place));
        derive_text(id, btf_view_text(&details->btf, line->line_off));
        if (!i || line->file_name_off != line[-1].file_name_off)
            derive_text(id, btf_view_text(&details->btf, line->file_name_off));
    }
}

static bool has_lines(const struct program_details *details)
{
    const struct bpf_prog_info *info = &details->info;
    return details->function_count && details->btf.texts.left && info->nr_line_info &&
           info->nr_line_info == info->nr_jited_line_info &&
           info->line_info_rec_size == sizeof(struct bpf_line_info) &&
           info->jited_line_info_rec_size == sizeof(uint64_t);
}

void program_details_adopt(struct program_details *details, const struct bpf_prog_info *info, const void *btf,
                           size_t btf_size)
{
    *details = (struct program_details){.fd = -1, .info = *info, .btf = btf_view_over(btf, btf_size)};
    take_functions(details, info);
    details->lines = pointer(info->line_info);
    if (has_lines(details) && details->lines && info->jited_line_info &&
        take_addresses(details, pointer(info->jited_line_info), info->nr_line_info))
        details->line_count = info->nr_line_info;
    identify(details, false);
}

static struct btf_view fetch_btf(uint32_t id, struct arena *scratch)
{
    struct btf_view view = {0};
    struct bpf_btf_info info;
    memset(&info, 0, sizeof(info));
    int fd = id ? bpf_btf_get_fd_by_id(id) : -1;
    if (fd < 0)
        return view;
    uint32_t size = bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}) == 0 ? info.btf_size : 0;
    void *bytes =
        size + size / MARKS_PER_BYTE + 32 < scratch->size - scratch->used ? arena_take(scratch, size) : NULL;
    memset(&info, 0, sizeof(info));
    info.btf = (uintptr_t)bytes;
    info.btf_size = size;
    if (bytes && bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}) == 0)
        view = btf_view_over(bytes, size);
    close(fd);
    return view;
}

static void fetch_functions(struct program_details *details, struct arena *scratch)
{
    const struct bpf_prog_info *counts = &details->info;
    struct bpf_prog_info info;
    memset(&info, 0, sizeof(info));
    info.nr_jited_ksyms = counts->nr_jited_ksyms;
    info.jited_ksyms = (uintptr_t)ARENA_ARRAY(scratch, uint64_t, info.nr_jited_ksyms);
    info.nr_jited_func_lens = counts->nr_jited_func_lens;
    info.jited_func_lens = (uintptr_t)ARENA_ARRAY(scratch, uint32_t, info.nr_jited_func_lens);
    info.nr_prog_tags = counts->nr_prog_tags;
    info.prog_tags =
        counts->nr_prog_tags ? (uintptr_t)arena_take(scratch, (size_t)info.nr_prog_tags * BPF_TAG_SIZE) : 0;
    info.nr_func_info = counts->nr_func_info;
    info.func_info_rec_size = counts->func_info_rec_size;
    info.func_info = counts->nr_func_info
                         ? (uintptr_t)arena_take(scratch, (size_t)info.nr_func_info * info.func_info_rec_size)
                         : 0;
    if (!ask(details->fd, &info))
        memset(&info, 0, sizeof(info));
    details->btf = fetch_btf(counts->btf_id, scratch);
    take_functions(details, &info);
    /* On kernels that give no tags, a header comes before the code, which therefore never starts a page. */
    details->starts_rounded =
        details->function_count && !details->tags && details->starts[0] % (uint64_t)getpagesize() == 0;
}

/* The addresses come first and are then halved, so that a line takes 20 bytes of scratch space, and not 24.
 */
static void fetch_lines(struct program_details *details, struct arena *scratch)
{
    size_t count = details->info.nr_line_info;
    size_t needed = count * (sizeof(uint32_t) + sizeof(struct bpf_line_info)) +
                    details->btf.texts.left / MARKS_PER_BYTE + 64;
    if (!has_lines(details) || needed > scratch->size - scratch->used)
        return;
    void *addresses = ARENA_ARRAY(scratch, uint32_t, count);
    struct bpf_line_info *lines = ARENA_ARRAY(scratch, struct bpf_line_info, count);
    struct bpf_prog_info info;
    memset(&info, 0, sizeof(info));
    info.nr_jited_line_info = (uint32_t)count;
    info.jited_line_info_rec_size = sizeof(uint64_t);
    info.jited_line_info = (uintptr_t)addresses;
    if (!ask(details->fd, &info) || !info.jited_line_info ||
        !take_addresses(details, addresses, (uint32_t)count))
        return;
    memset(&info, 0, sizeof(info));
    info.nr_line_info = (uint32_t)count;
    info.line_info_rec_size = sizeof(*lines);
    info.line_info = (uintptr_t)lines;
    details->lines = lines;
    details->line_count = ask(details->fd, &info) ? (uint32_t)count : 0;
}

bool program_details_fetch(struct program_details *details, int fd, struct arena *scratch, bool with_code)
{
    *details = (struct program_details){.fd = fd};
    scratch->used = 0;
    if (!program_info(&details->info, fd))
        return false;
    fetch_functions(details, scratch);
    fetch_lines(details, scratch);
    identify(details,
             with_code &&
                 GREATER(details->info.xlated_prog_len, details->info.jited_prog_len) + 16 <= scratch->size);
    return true;
}

WireBytes program_details_code(const struct program_details *details, bool jited, struct arena *scratch)
{
    uint32_t size = jited ? details->info.jited_prog_len : details->info.xlated_prog_len;
    scratch->used = 0;
    void *bytes = arena_take(scratch, size);
    struct bpf_prog_info info;
    memset(&info, 0, sizeof(info));
    *(jited ? &info.jited_prog_len : &info.xlated_prog_len) = size;
    *(jited ? &info.jited_prog_insns : &info.xlated_prog_insns) = (uintptr_t)bytes;
    bool given = bytes && ask(details->fd, &info) && (jited ? info.jited_prog_insns : info.xlated_prog_insns);
    return wire_bytes(bytes, given ? size : 0);
}
