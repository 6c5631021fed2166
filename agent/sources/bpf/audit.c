#include "agent/sources/bpf/audit.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "agent/linux/bpf/listing.h"
#include "common/clock.h"
#include "common/text.h"

/* A program's load time is taken before it is verified, and its record written after. */
#define VERIFYING_NS (10 * NS_PER_S)

void audit_init(struct audit *audit, struct arena *arena, uint32_t capacity, struct live_box *box,
                struct audit_hooks hooks)
{
    *audit = (struct audit){.box = box, .hooks = hooks};
    registry_init(&audit->registry, arena, capacity);
    audit->actor = ARENA_ARRAY(arena, struct actor, 1);
}

static void emit(const struct audit *audit, uint8_t kind, int64_t time_ns, int64_t window_ns,
                 const WireBpfEvent *event)
{
    audit->hooks.events.emit(audit->hooks.events.context,
                             &(struct audit_event){.kind = kind,
                                                   .time_ns = time_ns,
                                                   .window_ns = window_ns,
                                                   .subject = WIRE_SUBJECT(bpf, (WireBpfEvent *)event)});
}

void audit_catch(struct audit *audit, uint32_t id)
{
    if (audit->caught_count == AUDIT_CAUGHT_MAX)
        return;
    audit->caught[audit->caught_count].id = id;
    audit->caught[audit->caught_count++].fd = bpf_prog_get_fd_by_id(id);
}

void audit_let_go(struct audit *audit)
{
    while (audit->caught_count)
        if (audit->caught[--audit->caught_count].fd >= 0)
            close(audit->caught[audit->caught_count].fd);
}

static int take_hold(struct audit *audit, uint32_t id)
{
    for (size_t i = 0; i < audit->caught_count; i++) {
        if (audit->caught[i].id != id)
            continue;
        int fd = audit->caught[i].fd;
        audit->caught[i] = audit->caught[--audit->caught_count];
        return fd;
    }
    return bpf_prog_get_fd_by_id(id);
}

/* The thread's own entry, or else the one that has waited longest, emptied. */
static struct pending_symbols *pending_of(struct audit *audit, uint32_t tid)
{
    struct pending_symbols *oldest = audit->pending;
    for (struct pending_symbols *pending = audit->pending; pending < audit->pending + AUDIT_PENDING_MAX;
         pending++) {
        if (pending->count && pending->tid == tid)
            return pending;
        oldest = pending->time_ns < oldest->time_ns ? pending : oldest;
    }
    *oldest = (struct pending_symbols){.tid = tid};
    return oldest;
}

static void follow_symbol(struct audit *audit, const struct record *record)
{
    const struct ksymbol_record *symbol = &record->ksymbol;
    if (!text_after(symbol->name, PROGRAM_PREFIX))
        return;
    struct pending_symbols *pending = pending_of(audit, record->tid);
    pending->time_ns = record->time_ns;
    if (!pending->count++) {
        pending->start = symbol->start;
        text_copy(pending->symbol, sizeof(pending->symbol), symbol->name);
    } else if (!symbol->removed) {
        program_place_symbol(audit->box->kernel.code, pending->symbol, symbol);
    }
}

static WireBpfEvent enter(struct audit *audit, const struct program_details *details, int64_t since_ns)
{
    const struct bpf_prog_info *info = &details->info;
    struct known_program *program = registry_add(&audit->registry, info->id, info->tag, details->name);
    program->type = (uint8_t)info->type;
    program->start = details->function_count ? details->starts[0] : 0;
    program->since_ns = since_ns;
    program->jited_bytes = info->jited_prog_len;
    program->listed = true;
    program_place(audit->box->kernel.code, details, since_ns);
    if (!audit->has_records && program->jited_bytes && !program->start)
        audit->box->kernel.programs_unplaced = true;

    WireBpfEvent event = registry_describe(&audit->registry, info->id);
    event.translated_bytes = info->xlated_prog_len;
    event.jited_bytes = info->jited_prog_len;
    event.functions = GREATER(info->nr_jited_ksyms, info->nr_func_info);
    event.lines = info->nr_line_info;
    event.table = wire_bytes(details->table.bytes, details->table.size);
    event.uid = info->created_by_uid;
    event.missing = details->lines_missing ? WIRE_MISSING(LINES) : 0;
    return event;
}

static void report_load(struct audit *audit, const struct record *record, WireBpfEvent event)
{
    uint32_t uid = event.uid;
    actor_describe(audit->actor, audit->box, record, &event);
    actor_name(audit->box, record, &event);
    if (!(event.missing & WIRE_MISSING(DETAILS))) { /* the kernel has kept the user */
        event.uid = uid;
        event.missing &= ~(uint32_t)WIRE_MISSING(USER);
    }
    emit(audit, WIRE_EVENT(BPF_LOAD), (int64_t)record->time_ns, 0, &event);
}

/* A listing may have found the program first. It is then only placed again, as its ksymbols have undone that.
 */
static void follow_load(struct audit *audit, const struct record *record,
                        const struct pending_symbols *symbols)
{
    const struct bpf_record *load = &record->bpf;
    const struct known_program *known = registry_find(&audit->registry, load->id);
    bool reported = known && memcmp(known->tag, load->tag, sizeof(load->tag)) == 0;
    const char *name = program_symbol_name(symbols->symbol);
    struct program_details details;
    int fd = take_hold(audit, load->id);
    bool detailed = fd >= 0 && program_details_fetch(&details, fd, audit->scratch, audit->with_code);
    if (detailed) {
        details.loader_pid = record->pid;
        if (!details.btf.texts.left && text_after(name, details.name))
            text_copy(details.name, sizeof(details.name), name);
        WireBpfEvent event = enter(audit, &details, 0);
        if (!reported)
            report_load(audit, record, event);
    } else if (!reported) {
        registry_add(&audit->registry, load->id, load->tag, name)->start = symbols->start;
        WireBpfEvent event = registry_describe(&audit->registry, load->id);
        event.missing = WIRE_MISSING(DETAILS);
        report_load(audit, record, event);
    }
    audit->hooks.loaded(audit->hooks.context, detailed ? &details : NULL, true);
    if (fd >= 0)
        close(fd);
}

/* Some kernels from 5.15 to 6.1 clear the id before they write the record. */
static uint32_t unloaded_id(const struct audit *audit, const struct bpf_record *unload, uint64_t start)
{
    if (unload->id)
        return unload->id;
    FOR_EACH_PROGRAM (program, &audit->registry)
        if (!program->gone && (!start || !program->start || program->start == start) &&
            memcmp(program->tag, unload->tag, sizeof(unload->tag)) == 0)
            return (uint32_t)program->entry.key;
    return 0;
}

static void follow_unload(struct audit *audit, const struct record *record,
                          const struct pending_symbols *symbols)
{
    uint32_t id = unloaded_id(audit, &record->bpf, symbols->start);
    struct known_program *known = registry_find(&audit->registry, id);
    if (known && known->gone)
        return;
    audit->hooks.unloading(audit->hooks.context, id, (int64_t)record->time_ns);
    WireBpfEvent event = registry_describe(&audit->registry, id);
    event.tag = wire_bytes(record->bpf.tag, sizeof(record->bpf.tag));
    if (known)
        known->gone = true;
    else
        event.name = wire_text(program_symbol_name(symbols->symbol));
    if (record->pid == (uint32_t)getpid()) /* the agent was only the last to let go */
        event.missing = WIRE_MISSING(PROCESS);
    else
        actor_name(audit->box, record, &event);
    emit(audit, WIRE_EVENT(BPF_UNLOAD), (int64_t)record->time_ns, 0, &event);
}

/* From when the samples at a found program's addresses are surely its own. `alone` says that no other program
 * has gone since the last listing. */
static int64_t found_since_ns(const struct audit *audit, const struct bpf_prog_info *info, int64_t now_ns,
                              int64_t age_ns, bool alone)
{
    if (audit->has_records) /* some were lost, so there may have been any number of others */
        return now_ns;
    if (info->load_time)
        return now_ns - age_ns;
    return alone ? audit->whole_ns : now_ns;
}

static void report_found(struct audit *audit, int fd, int64_t now_ns, bool alone)
{
    struct program_details details;
    if (!program_details_fetch(&details, fd, audit->scratch, audit->with_code))
        return;
    /* Before Linux 4.15 the kernel keeps neither the time nor the user, and leaves both 0. */
    int64_t loaded_ns = (int64_t)details.info.load_time;
    int64_t age_ns = loaded_ns ? GREATER(clock_ns(CLOCK_BOOTTIME) - loaded_ns, 0) : 0;
    bool forgotten =
        audit->registry.overflowed && audit->whole_ns && now_ns - age_ns < audit->whole_ns - VERIFYING_NS;
    if (forgotten)
        return;
    WireBpfEvent event = enter(audit, &details, found_since_ns(audit, &details.info, now_ns, age_ns, alone));
    event.preexisting = !audit->whole_ns;
    event.reconciled = audit->whole_ns;
    event.loaded_ago_ns = (uint64_t)age_ns;
    event.missing |= WIRE_MISSING(PROCESS) | WIRE_MISSING(CGROUP);
    if (!loaded_ns)
        event.missing |= WIRE_MISSING(USER) | WIRE_MISSING(LOAD_TIME);
    emit(audit, WIRE_EVENT(BPF_LOAD), now_ns, audit->whole_ns ? now_ns - audit->whole_ns : 0, &event);
    audit->hooks.loaded(audit->hooks.context, &details, false);
}

static void report_vanished(struct audit *audit, struct known_program *program, int64_t now_ns)
{
    uint32_t id = (uint32_t)program->entry.key;
    audit->hooks.unloading(audit->hooks.context, id, now_ns);
    program->gone = program->lingers = true;
    WireBpfEvent event = registry_describe(&audit->registry, id);
    event.reconciled = true;
    event.missing = WIRE_MISSING(PROCESS);
    emit(audit, WIRE_EVENT(BPF_UNLOAD), now_ns, now_ns - audit->whole_ns, &event);
}

static void remove_lingering_code(struct audit *audit)
{
    FOR_EACH_PROGRAM (program, &audit->registry) {
        if (program->lingers)
            kernel_code_remove_generated(audit->box->kernel.code, (uint32_t)program->entry.key);
        program->lingers = false;
    }
}

/* Ids are given out in order, so one that is skipped was a program that came and went unseen. */
static void report_newcomers(struct audit *audit, int64_t now_ns, bool alone)
{
    /* A program that the registry has had to forget must not be found again by every listing. */
    bool skips_old = !audit->has_records && audit->registry.overflowed;
    for (uint32_t id = skips_old ? audit->newest_id : 0; bpf_prog_get_next_id(id, &id) == 0;) {
        alone &= id <= audit->newest_id + 1;
        audit->newest_id = GREATER(audit->newest_id, id);
        int fd = registry_find(&audit->registry, id) ? -1 : bpf_prog_get_fd_by_id(id);
        if (fd < 0)
            continue;
        remove_lingering_code(audit); /* it may have their addresses */
        report_found(audit, fd, now_ns, alone);
        close(fd);
    }
}

/* Without records, a listing comes before the samples that led up to it. A program that has vanished
 * therefore keeps its addresses until the next one. */
void audit_reconcile(struct audit *audit)
{
    int64_t now_ns = monotonic_ns();
    if (!bpf_programs_listable())
        return;
    remove_lingering_code(audit);
    FOR_EACH_PROGRAM (program, &audit->registry)
        program->listed = false;
    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
        struct known_program *known = registry_find(&audit->registry, id);
        if (known)
            known->listed = true;
    }
    /* First, so that their addresses and their room are free for the rest. */
    bool any_vanished = false;
    FOR_EACH_PROGRAM (program, &audit->registry) {
        if (program->listed || program->gone)
            continue;
        report_vanished(audit, program, now_ns);
        any_vanished = true;
    }
    if (audit->has_records)
        remove_lingering_code(audit);
    report_newcomers(audit, now_ns, !any_vanished);
    kernel_listing_seek_programs(&audit->box->kernel); /* now: by its first sample, one may have gone */
    audit->whole_ns = now_ns;
}

static void poll_list(void *audit)
{
    audit_reconcile(audit);
}

static void poll_place(void *context, const struct kallsyms_entry *symbol)
{
    struct audit *audit = context;
    program_place_by_tag(audit->box->kernel.code, &audit->registry, symbol);
}

void audit_start(struct audit *audit, struct arena *scratch, bool with_code, bool has_records)
{
    audit->scratch = scratch;
    audit->with_code = with_code;
    audit->has_records = has_records;
    if (!has_records)
        audit->box->kernel.poll = (struct program_poll){poll_list, poll_place, audit};
    audit_reconcile(audit);
    audit->whole_ns = monotonic_ns();
}

/* A full ring is seen at once, and the kernel's own word of the loss comes only with the next record. */
static void follow_loss(struct audit *audit, const struct record *record)
{
    bool marked = audit->gap_marked && record->kind == RECORD_LOST;
    audit->gap_marked = record->kind == RECORD_GAP;
    memset(audit->pending, 0, sizeof(audit->pending));
    kernel_code_remove_generated(audit->box->kernel.code, 0);
    audit->box->kernel.trampolines_listed = false;
    int64_t now_ns = monotonic_ns();
    if (!marked)
        emit(audit, WIRE_EVENT(BPF_GAP), now_ns, now_ns - audit->whole_ns,
             &(WireBpfEvent)WIRE_INIT(BPF_EVENT));
    audit_reconcile(audit);
}

void audit_follow(struct audit *audit, const struct record *record)
{
    if (record->kind == RECORD_KSYMBOL) {
        follow_symbol(audit, record);
    } else if (record->kind == RECORD_BPF) {
        struct pending_symbols *symbols = pending_of(audit, record->tid);
        (record->bpf.unloaded ? follow_unload : follow_load)(audit, record, symbols);
        *symbols = (struct pending_symbols){0};
        audit->whole_ns = GREATER(audit->whole_ns, (int64_t)record->time_ns);
    } else if (record->kind == RECORD_GAP || record->kind == RECORD_LOST ||
               record->kind == RECORD_MALFORMED) {
        follow_loss(audit, record);
    }
}
