#include "agent/sources/network/drop_trace.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/btf.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/linux/bpf/bare_program.h"
#include "agent/linux/bpf/count_drops.h"
#include "agent/linux/small_file.h"
#include "agent/sources/network/packets.h"
#include "common/text.h"

EMBED_FILE(count_drops_code, "build/generated/count_drops.bpf.bin");

#define FORMAT_PATH "/tracing/events/skb/kfree_skb/format"

enum {
    ENTRY_BYTES = 128, /* what the kernel takes for each, beside the counts */
    REASON_BYTES = 64,
};

size_t drop_trace_init(struct drop_trace *trace, struct arena *arena, uint32_t capacity)
{
    struct cpus possible = cpus_read("possible");
    *trace = (struct drop_trace){-1, -1, capacity, cpus_count(&possible),
                                 .btf = ARENA_ARRAY(arena, struct kernel_btf, 1)};
    return capacity * (ENTRY_BYTES + trace->possible_cpus * sizeof(uint64_t)) + 2 * (size_t)getpagesize();
}

static int32_t member_of(struct kernel_btf *btf, const char *type, const char *member)
{
    return kernel_btf_member(btf, kernel_btf_find(btf, BTF_KIND_STRUCT, type), member);
}

static void find_offsets(struct kernel_btf *btf, const struct machine *machine, uint64_t blanks[DROP_BLANKS])
{
    struct stat own = {0};
    stat("/proc/self/ns/net", &own);
    uint32_t device = kernel_btf_find(btf, BTF_KIND_STRUCT, "net_device");
    int32_t index = kernel_btf_member(btf, device, "ifindex");
    int32_t namespace = own.st_ino ? kernel_btf_member(btf, device, "nd_net") : 0;
    int32_t common = own.st_ino ? member_of(btf, "net", "ns") : 0;
    int32_t inode = own.st_ino ? member_of(btf, "ns_common", "inum") : 0;
    if (!machine || (index | namespace | common | inode) < 0)
        return;
    blanks[DROP_BLANK_WORD_BYTES] = machine->word_bytes;
    blanks[DROP_BLANK_INDEX_OFFSET] = (uint64_t)index;
    blanks[DROP_BLANK_NAMESPACE] = own.st_ino;
    blanks[DROP_BLANK_NAMESPACE_OFFSET] = (uint64_t) namespace;
    blanks[DROP_BLANK_INODE_OFFSET] = (uint64_t)common + (uint64_t)inode;
}

static int attach(uint64_t *blanks, uint32_t tracepoint_type, void *scratch)
{
    blanks[DROP_BLANK_IS_TYPED] = tracepoint_type;
    int fd = bare_program_load(
        &(struct bare_program){BARE_DROPS_NAME,
                               tracepoint_type ? BPF_PROG_TYPE_TRACING : BPF_PROG_TYPE_RAW_TRACEPOINT,
                               count_drops_code, count_drops_code_end, blanks, 1, tracepoint_type},
        scratch);
    int link_fd = fd < 0 ? -1 : bpf_raw_tracepoint_open(tracepoint_type ? NULL : "kfree_skb", fd);
    file_close(&fd);
    return link_fd;
}

/* False if one of them is past the 64 that the program knows of. */
static bool find_spared(const struct settings *settings, uint64_t *spared)
{
    struct cpus isolated = cpus_read("nohz_full");
    *spared = isolated.words[0] & ~settings->sampled.words[0];
    return cpus_end(&isolated) <= 64;
}

/* A compiler may have cut kfree_skb in two, and the tracepoint then gives the first half for the caller. */
static bool is_split(void)
{
    struct lines lines;
    bool found = false;
    lines_open(&lines, "/proc/kallsyms");
    for (char *line; !found && (line = lines_next(&lines));)
        found = strstr(line, " kfree_skb.part.");
    lines_close(&lines);
    return found;
}

/* Before Linux 5.17 the tracepoint has no reason, and refuses a program that reads one. */
bool drop_trace_start(struct drop_trace *trace, struct scene *scene)
{
    uint64_t blanks[DROP_BLANKS] = {0};
    trace->btf->fd = -1;
    if (!trace->possible_cpus || !find_spared(scene->settings, &blanks[DROP_BLANK_SPARED_CPUS]))
        return false;
    trace->map_fd = bare_map_create(BARE_DROPS_NAME, BPF_MAP_TYPE_PERCPU_HASH, sizeof(struct drop_place),
                                    sizeof(uint64_t), trace->capacity);
    void *zeros = memset(scene->scratch->block, 0, trace->possible_cpus * sizeof(uint64_t));
    if (trace->map_fd < 0 || bpf_map_update_elem(trace->map_fd, &(struct drop_place){0}, zeros, BPF_ANY) < 0)
        return false;
    blanks[DROP_BLANK_COUNTS] = (uint64_t)trace->map_fd;
    kernel_btf_open(trace->btf);
    find_offsets(trace->btf, machine_named(scene->names.machine), blanks);
    trace->reasons = kernel_btf_find(trace->btf, BTF_KIND_ENUM, "skb_drop_reason");
    blanks[DROP_BLANK_HAS_REASON] = trace->has_reasons = trace->reasons;
    if (trace->reasons &&
        kernel_btf_find(trace->btf, BTF_KIND_TYPEDEF, "btf_trace_kfree_skb")) /* at half the cost */
        trace->link_fd = attach(blanks, trace->btf->found_id, scene->scratch->block);
    for (int tries = trace->btf->types_end && !trace->reasons; tries < 3 && trace->link_fd < 0; tries++) {
        blanks[DROP_BLANK_HAS_REASON] = trace->has_reasons = tries == 0;
        blanks[DROP_BLANK_WALKS] = tries == 1 && is_split();
        if (tries == 2) /* reading the kernel's memory may be what is refused */
            blanks[DROP_BLANK_WORD_BYTES] = 0;
        trace->link_fd = attach(blanks, 0, scene->scratch->block);
    }
    scene_lacks(scene, LACKS_DROP_CPUS, trace->link_fd >= 0 && blanks[DROP_BLANK_SPARED_CPUS]);
    return trace->link_fd >= 0;
}

/* The tracepoint's format has a list of { NUMBER, "NAME" }. */
static bool find_in_format(struct file_window *window, uint32_t reason, char name[REASON_BYTES])
{
    char start[24];
    int size = snprintf(start, sizeof(start), "{ %u, \"", reason);
    int fd = open("/sys/kernel" FORMAT_PATH, O_RDONLY | O_CLOEXEC);
    fd = fd < 0 ? open("/sys/kernel/debug" FORMAT_PATH, O_RDONLY | O_CLOEXEC) : fd;
    window->size = 0;
    int64_t found = file_window_find(window, fd, 0, start, (size_t)size);
    if (found >= 0)
        file_window_text(window, fd, (uint64_t)(found + size), name, REASON_BYTES);
    name[strcspn(name, "\"")] = '\0';
    file_close(&fd);
    return found >= 0;
}

static const char *name_reason(struct drop_trace *trace, uint32_t reason, char name[REASON_BYTES])
{
    if (!trace->has_reasons)
        return "NOT_SPECIFIED";
    if (trace->reasons ? !kernel_btf_enumerator(trace->btf, trace->reasons, reason, name, REASON_BYTES)
                       : !find_in_format(&trace->btf->texts, reason, name))
        snprintf(name, REASON_BYTES, "reason_%u", reason);
    const char *rest = text_after(name, "SKB_DROP_REASON_");
    return rest ? rest : name;
}

static void name_code(struct scene *scene, uint64_t address, char *text, size_t capacity)
{
    struct frames frames;
    struct box *box = &scene->box->box;
    box->place_kernel(box, (struct call_chain){(const uint8_t *)&address, 1}, monotonic_ns(), &frames);
    const struct code *code = frames.at->code;
    if (!frames.count || !code->id.size ||
        (code->kind != WIRE_MODULE(KERNEL) && code->kind != WIRE_MODULE(KERNEL_MODULE)))
        return;
    char id[2 * sizeof(code->id.bytes) + 1];
    text_to_hex(id, code->id.bytes, code->id.size);
    snprintf(text, capacity, "%s %s %" PRIx64, code->name, id, frames.at->offset);
    profile_keep_module(&scene->pipeline->profile, code);
}

static void tell(struct drop_trace *trace, struct scene *scene, struct drop_tally *tally,
                 struct drop_place place, uint64_t count)
{
    char reason[REASON_BYTES] = "";
    char code[FIGURE_SUBJECT_BYTES] = "";
    const struct link *link = lru_find(&scene->packets->links, place.interface);
    const char *interface = place.interface == DROP_FOREIGN ? FIGURE_FOREIGN_INTERFACE
                            : link                          ? link->name
                                                            : "";
    if (place.address)
        name_code(scene, place.address, code, sizeof(code));
    drop_tally_tell(tally, count, place.address ? name_reason(trace, place.reason, reason) : FIGURE_OTHERS,
                    interface, code);
}

static uint64_t count_at(const struct drop_trace *trace, struct scene *scene, const struct drop_place *place)
{
    uint64_t *counts = (uint64_t *)(void *)scene->scratch->block;
    uint64_t total = 0;
    if (bpf_map_lookup_elem(trace->map_fd, place, counts) == 0)
        for (uint32_t cpu = 0; cpu < trace->possible_cpus; cpu++)
            total += counts[cpu];
    return total;
}

uint64_t drop_trace_total(const struct drop_trace *trace, struct scene *scene)
{
    struct drop_place place;
    uint64_t total = 0;
    for (uint32_t i = 0;
         i < trace->capacity && bpf_map_get_next_key(trace->map_fd, i ? &place : NULL, &place) == 0; i++)
        total += place.interface == DROP_FOREIGN ? 0 : count_at(trace, scene, &place);
    return total;
}

/* Interfaces come and go, so a crowded map is rid of the places that have been quiet since the last reading.
 */
void drop_trace_read(struct drop_trace *trace, struct scene *scene, struct drop_tally *tally)
{
    struct drop_place next;
    bool has_next = bpf_map_get_next_key(trace->map_fd, NULL, &next) == 0;
    for (uint32_t left = trace->capacity; has_next && left; left--) {
        const struct drop_place place = next;
        uint64_t key = hash_bytes(0, &place, sizeof(place));
        has_next = bpf_map_get_next_key(trace->map_fd, &place, &next) == 0;
        uint64_t rise = drop_tally_rise(tally, key, count_at(trace, scene, &place));
        if (rise && tally->sheet) {
            tell(trace, scene, tally, place, rise);
        } else if (place.address && tally->counts.count > trace->capacity / 2 &&
                   bpf_map_delete_elem(trace->map_fd, &place) == 0) {
            drop_tally_forget(tally, key);
        }
    }
}

void drop_trace_close(struct drop_trace *trace)
{
    file_close(&trace->link_fd);
    file_close(&trace->map_fd);
    file_close(&trace->btf->fd);
}
