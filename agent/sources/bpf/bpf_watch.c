#include "agent/sources/bpf/bpf_watch.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "agent/linux/bpf/bare_program.h"
#include "agent/linux/netlink.h"
#include "agent/linux/small_file.h"
#include "agent/sources/counters/counters.h"
#include "agent/sources/samples/samples.h"

static void probe(struct limitations *limitations)
{
    int fd = netlink_open(0);
    limitations_add(limitations, LACKS_NETLINK, fd < 0);
    file_close(&fd);

    limitations_add(limitations, LACKS_BPF_JIT, !file_number("/proc/sys/net/core/bpf_jit_enable", 1));
    limitations_add(limitations, LACKS_BPF_KALLSYMS, !kallsyms_has_bpf());
}

static struct sealer *admit_table(const struct bpf_watch *watch, bool in_storm)
{
    struct sink *sink = watch->scene->pipeline->sink;
    return sink->admit_table ? sink->admit_table(sink, in_storm) : NULL;
}

/* The table comes last, as it uses up the details. A listing, unlike a record, can wait for the courier. */
static void loaded(void *context, const struct program_details *details, bool is_new)
{
    struct bpf_watch *watch = context;
    interfaces_expect(&watch->interfaces, details ? details->info.type : 0);
    if (!details)
        return;

    program_counting_consider(&watch->scene->counters->programs, details, is_new);
    program_tables_offer(&watch->tables, details, admit_table(watch, is_new));
}

/* An attachment holds its program, so any that is still on the books has ended without a word. */
static void unloading(void *context, uint32_t id, int64_t time_ns)
{
    struct interfaces *interfaces = &((struct bpf_watch *)context)->interfaces;
    interfaces->attachments.time_ns = time_ns;
    interfaces->attachments.window_ns = GREATER(time_ns - interfaces->swept_ns, 0);
    attachments_end(&interfaces->attachments, 0, id);
}

static void follow(void *audit, const struct record *record)
{
    audit_follow(audit, record);
}

/* It holds one BPF program's line information. What the smallest budgets cannot spare, the default one can:
 * enough for 100,000 instructions that each have a line. */
static size_t scratch_bytes(const struct settings *settings)
{
    size_t beyond = settings->memory_bytes - LESSER(3 * MIB - 128 * KIB, settings->memory_bytes);
    /* A router's 4M is better spent on unwinding. */
    size_t spared = beyond - LESSER(MIB, beyond);
    size_t share = LESSER(beyond * 2 / 5, spared / 2);
    return round_up(LESSER(48 * KIB + share, 32 * MIB), (size_t)getpagesize());
}

static void allocate(void *state, struct scene *scene, struct arena *arena, struct allotment *allotment)
{
    struct bpf_watch *watch = state;
    struct event_sink events = {pipeline_take_event, scene->pipeline};
    uint32_t programs = allotment_note(allotment, "bpf_programs", 32 + 64 * allotment->scale);
    *watch = (struct bpf_watch){.scene = scene, .interfaces = {.listen_fd = -1, .ask_fd = -1}};
    audit_init(&watch->audit, arena, programs, scene->box,
               (struct audit_hooks){events, loaded, unloading, watch});
    attachments_init(&watch->interfaces.attachments, arena, programs / 2, &watch->audit.registry, events);
    program_tables_init(&watch->tables, arena, programs, scene->box->kernel.code);
    allotment_enter(allotment, BUDGET_BPF, arena);
    watch->scratch.size = scratch_bytes(scene->settings);
    watch->scratch.block = arena_take(arena, watch->scratch.size);
    allotment_enter(allotment, BUDGET_SCRATCH, arena);
    scene->scratch = watch->tables.scratch = &watch->scratch;
    watch->tables.arch = scene->names.machine;
    watch->tables.with_code = scene->settings->bpf_code;
    scene->samples->audit = follow;
    scene->samples->audit_context = &watch->audit;
}

/* If not, the pass over kallsyms that would look for them can be spared. */
static bool may_have_trampolines(const struct registry *registry, struct limitations limitations)
{
    const uint64_t types = UINT64_C(1) << BPF_PROG_TYPE_TRACING | UINT64_C(1) << BPF_PROG_TYPE_STRUCT_OPS |
                           UINT64_C(1) << BPF_PROG_TYPE_EXT | UINT64_C(1) << BPF_PROG_TYPE_LSM |
                           UINT64_C(1) << BPF_PROG_TYPE_XDP;
    bool may = registry->overflowed || limitations_has(limitations, LACKS_BPF_LISTING);
    FOR_EACH_PROGRAM (program, registry)
        may |= types >> program->type % 64 & 1 && strcmp(program->name, BARE_DROPS_NAME) != 0;
    return may && !limitations_has(limitations, LACKS_BPF_KALLSYMS);
}

static void survey(void *state)
{
    struct bpf_watch *watch = state;
    struct scene *scene = watch->scene;
    struct limitations limitations = scene->pipeline->books.limitations;
    audit_start(&watch->audit, &watch->scratch, scene->settings->bpf_code,
                !limitations_has(limitations, LACKS_KSYMBOL_RECORDS));
    scene->box->kernel.trampolines_listed |= !may_have_trampolines(&watch->audit.registry, limitations);
    bool listening = interfaces_start(&watch->interfaces, &watch->scratch) &&
                     epoll_ctl(scene->epoll_fd, EPOLL_CTL_ADD, watch->interfaces.listen_fd, SOURCE_WAKE) == 0;
    scene_lacks(scene, LACKS_NETLINK, !listening);
}

static void catch_program(void *audit, uint32_t id)
{
    audit_catch(audit, id);
}

/* It holds the programs that have just been loaded at once, before their owners can close them. */
static bool wants_round(void *state)
{
    struct bpf_watch *watch = state;
    watch->must_listen |=
        ring_merge_peek_loads(&watch->scene->samples->rings.merge, catch_program, &watch->audit) ||
        poll(&(struct pollfd){.fd = watch->interfaces.listen_fd, .events = POLLIN}, 1, 0) > 0;
    return watch->must_listen;
}

/* An attachment that gives no word of itself may be about to happen, or a table may be waiting. */
static int64_t round_ns(const void *state)
{
    const struct bpf_watch *watch = state;
    bool expects =
        watch->interfaces.eager_ns > watch->interfaces.swept_ns || watch->tables.kernel->sampled_unsent;
    return expects ? NS_PER_S : INT64_MAX;
}

static void tend(void *state, int64_t now_ns, bool thorough)
{
    (void)now_ns;
    struct bpf_watch *watch = state;
    audit_let_go(&watch->audit);
    if (thorough && !watch->audit.has_records)
        audit_reconcile(&watch->audit);
    attachments_report_owed(&watch->interfaces.attachments);
    if (watch->must_listen || thorough)
        interfaces_listen(&watch->interfaces);
    watch->must_listen = false;
    if (watch->scene->ending)
        watch->interfaces.rested_ns = 0;
    interfaces_tend(&watch->interfaces, thorough);
    if (watch->scene->ending)
        attachments_report_owed(&watch->interfaces.attachments);
    struct sealer *sealer = admit_table(watch, true);
    if (sealer)
        program_tables_send_sampled(&watch->tables, sealer);
    scene_lacks(watch->scene, LACKS_TABLE_ROOM,
                watch->audit.registry.overflowed || watch->interfaces.attachments.overflowed);
}

static void close_sockets(void *state)
{
    interfaces_stop(&((struct bpf_watch *)state)->interfaces);
}

const struct source bpf_source = {.allocate = allocate,
                                  .probe = probe,
                                  .survey = survey,
                                  .wants_round = wants_round,
                                  .round_ns = round_ns,
                                  .tend = tend,
                                  .close = close_sockets};
