#include "agent/replay/programs.h"

#include "agent/replay/table_run.h"
#include "agent/sources/bpf/bpf_table.h"
#include "agent/sources/bpf/placing.h"

enum {
    HEADS_WINDOW_BYTES = 1024,
    PART_BYTES_MAX = 64 << 20, /* the kernel takes no BTF of more than 16M */
    ALIGNMENT_SLACK_BYTES = 256,
};

/* Their bits in an entry's set of arrays. */
enum array {
    JITED_KSYMS = 3,
    JITED_FUNC_LENS,
    FUNC_INFO,
    LINE_INFO,
    JITED_LINE_INFO,
    PROG_TAGS,
};

/* In a program's entry, the info's pointers are offsets in its data. */
struct entry {
    uint32_t id;
    uint64_t arrays;
    struct bpf_prog_info info;
    struct file_range data;
};

static bool next_entry(struct section *list, enum feature feature, struct entry *entry)
{
    *entry = (struct entry){0};
    uint32_t first = section_u32(list); /* a BTF's id, or the size of a program's info */
    entry->data.size = section_u32(list);
    if (feature == FEATURE_BPF_PROG_INFO) {
        entry->arrays = section_u64(list);
        section_read(list, &entry->info, LESSER(first, sizeof(entry->info)));
        section_skip(list, first - LESSER(first, sizeof(entry->info)));
    }
    entry->id = feature == FEATURE_BPF_PROG_INFO ? entry->info.id : first;
    entry->data.offset = list->at;
    section_skip(list, entry->data.size);
    return !list->failed && entry->data.size <= PART_BYTES_MAX;
}

static struct section open_list(const struct perf_file *file, struct window *window, enum feature feature)
{
    struct section list = input_section(&file->input, window, file->features[feature]);
    section_u32(&list); /* how many */
    return list;
}

static size_t largest(const struct perf_file *file, struct window *window, enum feature feature)
{
    size_t most = 0;
    struct entry entry;
    for (struct section list = open_list(file, window, feature); next_entry(&list, feature, &entry);)
        most = GREATER(most, entry.data.size);
    return most;
}

size_t captured_programs_measure(const struct perf_file *file, struct window *window)
{
    size_t btf_bytes = largest(file, window, FEATURE_BPF_BTF);
    return largest(file, window, FEATURE_BPF_PROG_INFO) + btf_bytes + btf_bytes / 8 + ALIGNMENT_SLACK_BYTES;
}

void captured_programs_init(struct captured_programs *programs, struct arena *arena,
                            const struct perf_file *file)
{
    *programs = (struct captured_programs){
        .file = file, .window.capacity = HEADS_WINDOW_BYTES, .scratch.size = file->program_bytes};
    programs->window.bytes = arena_take(arena, HEADS_WINDOW_BYTES);
    programs->scratch.block = arena_take(arena, file->program_bytes);
}

static bool find(struct captured_programs *programs, enum feature feature, uint32_t id, struct entry *entry)
{
    struct list_place *last = feature == FEATURE_BPF_BTF ? &programs->btf : &programs->program;
    struct section list = open_list(programs->file, &programs->window, feature);
    if (last->at && last->id <= id)
        list.at = last->at;
    for (uint64_t at = list.at; next_entry(&list, feature, entry) && entry->id <= id; at = list.at) {
        *last = (struct list_place){at, entry->id};
        if (entry->id == id)
            return true;
    }
    return false;
}

/* NULL if it is not all there. */
static const void *fetch(struct captured_programs *programs, struct file_range data, uint64_t offset,
                         uint64_t size)
{
    if (!size || offset > data.size || size > data.size - offset)
        return NULL;
    struct window copy = {.bytes = arena_take(&programs->scratch, size), .capacity = (uint32_t)size};
    return copy.bytes ? window_fill(&copy, programs->file->input.fd, data.offset + offset, size,
                                    data.offset + data.size)
                      : NULL;
}

static void fetch_arrays(struct captured_programs *programs, struct entry *entry)
{
    struct bpf_prog_info *info = &entry->info;
    const struct {
        __u64 *field;
        uint64_t count;
        uint32_t item_bytes;
    } arrays[] = {
        {&info->jited_ksyms, info->nr_jited_ksyms, sizeof(uint64_t)},
        {&info->jited_func_lens, info->nr_jited_func_lens, sizeof(uint32_t)},
        {&info->func_info, info->nr_func_info, info->func_info_rec_size},
        {&info->line_info, info->nr_line_info, info->line_info_rec_size},
        {&info->jited_line_info, info->nr_jited_line_info, info->jited_line_info_rec_size},
        {&info->prog_tags, info->nr_prog_tags, BPF_TAG_SIZE},
    };
    _Static_assert(COUNT_OF(arrays) == PROG_TAGS - JITED_KSYMS + 1, "one for each bit, in order");
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        bool kept = entry->arrays >> (JITED_KSYMS + i) & 1;
        *arrays[i].field = kept ? (uintptr_t)fetch(programs, entry->data, *arrays[i].field,
                                                   arrays[i].count * arrays[i].item_bytes)
                                : 0;
    }
}

void captured_programs_load(struct captured_programs *programs, uint32_t id, struct kernel_code *kernel,
                            struct sealer *sealer, const struct written_tables *written)
{
    struct entry program;
    struct entry btf;
    if (!find(programs, FEATURE_BPF_PROG_INFO, id, &program))
        return;
    programs->scratch.used = 0;
    fetch_arrays(programs, &program);
    const void *btf_bytes = program.info.btf_id && find(programs, FEATURE_BPF_BTF, program.info.btf_id, &btf)
                                ? fetch(programs, btf.data, 0, btf.data.size)
                                : NULL;
    struct program_details details;
    program_details_adopt(&details, &program.info, btf_bytes, btf_bytes ? btf.data.size : 0);
    program_place(kernel, &details, 0);

    uint64_t key = batch_table_key(details.table.bytes, details.table.size, details.source);
    if (!details.source || written_tables_has(written, key))
        return;
    /* The id leaves out where texts lie in the BTF, and the batches do not. */
    struct run_place place = table_run_enter(sealer, hash_word(key, id));
    bpf_table_seal(sealer, &details, programs->file->arch, &programs->scratch, 0);
    table_run_leave(sealer, place);
}
