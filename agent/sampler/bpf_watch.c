#include "agent/sampler/bpf_watch.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>

#include "agent/linux/files.h"
#include "agent/linux/netlink.h"

enum {
    IN_TRANSIT_MAX = 4 /* tables that the courier has yet to take; more would crowd out events */
};

void bpf_watch_probe(struct limitations *limitations)
{
    int fd = netlink_open(0);
    limitations_add(limitations, LACKS_NETLINK, fd < 0);
    file_close(&fd);

    limitations_add(limitations, LACKS_BPF_JIT, !file_number("/proc/sys/net/core/bpf_jit_enable", 1));
    limitations_add(limitations, LACKS_BPF_KALLSYMS, !kallsyms_has_bpf());
}

static bool courier_keeps_up(const struct bpf_watch *watch)
{
    const struct courier_link *link = watch->link;
    return link->batches_sent[BATCH_PROGRAMS] <=
               link->ledger->classes[BATCH_PROGRAMS].batches_received + IN_TRANSIT_MAX &&
           courier_link_has_room(link);
}

/* The table comes last, as it uses up the details. A listing, unlike a record, can wait for the courier. */
static void loaded(void *context, const struct program_details *details, bool is_new)
{
    struct bpf_watch *watch = context;
    interfaces_expect(&watch->interfaces, details ? details->info.type : 0);
    if (!details)
        return;

    program_counting_consider(&watch->counters->programs, details, is_new);
    program_tables_offer(&watch->tables, details,
                         is_new ? courier_keeps_up(watch) : courier_link_has_room(watch->link));
}

/* An attachment holds its program, so any that is still on the books has ended without a word. */
static void unloading(void *context, uint32_t id, int64_t time_ns)
{
    struct interfaces *interfaces = &((struct bpf_watch *)context)->interfaces;
    interfaces->attachments.time_ns = time_ns;
    interfaces->attachments.window_ns = GREATER(time_ns - interfaces->swept_ns, 0);
    attachments_end(&interfaces->attachments, 0, id);
}

void bpf_watch_init(struct bpf_watch *watch, struct arena *arena, const struct budget *budget,
                    struct pipeline *pipeline, struct counters *counters)
{
    *watch = (struct bpf_watch){.interfaces = {.listen_fd = -1, .ask_fd = -1},
                                .pipeline = pipeline,
                                .counters = counters,
                                .budget = budget};
    struct event_sink events = {pipeline_take_event, pipeline};
    audit_init(&watch->audit, arena, budget->bpf.programs, &pipeline->attributor,
               (struct audit_hooks){events, loaded, unloading, watch});
    attachments_init(&watch->interfaces.attachments, arena, budget->bpf.programs / 2, &watch->audit.registry,
                     events);
    program_tables_init(&watch->tables, arena, budget->bpf.programs, &pipeline->attributor.kernel,
                        &pipeline->encoder);
}

/* If not, the pass over kallsyms that would look for them can be spared. */
static bool may_have_trampolines(const struct registry *registry, struct limitations limitations)
{
    const uint64_t types = UINT64_C(1) << BPF_PROG_TYPE_TRACING | UINT64_C(1) << BPF_PROG_TYPE_STRUCT_OPS |
                           UINT64_C(1) << BPF_PROG_TYPE_EXT | UINT64_C(1) << BPF_PROG_TYPE_LSM |
                           UINT64_C(1) << BPF_PROG_TYPE_XDP;
    bool may = registry->overflowed || limitations_has(limitations, LACKS_BPF_LISTING);
    FOR_EACH_PROGRAM (program, registry)
        may |= types >> program->type % 64 & 1;
    return may && !limitations_has(limitations, LACKS_BPF_KALLSYMS);
}

int bpf_watch_start(struct bpf_watch *watch, const struct courier_link *link, bool with_code, int epoll_fd,
                    struct error *error)
{
    if (arena_map(&watch->scratch, watch->budget->parts[BUDGET_SCRATCH]) < 0)
        return error_set(error, errno, "cannot allocate the scratch space: %m. Lower --memory");
    watch->link = link;
    watch->tables.scratch = &watch->scratch;
    watch->tables.with_code = with_code;

    struct limitations *limitations = &watch->pipeline->encoder.device.limitations;
    bool has_records = !limitations_has(*limitations, LACKS_KSYMBOL_RECORDS);
    audit_start(&watch->audit, &watch->scratch, with_code, has_records);
    watch->pipeline->attributor.kernel.trampolines_listed |=
        !may_have_trampolines(&watch->audit.registry, *limitations);
    bool listening = interfaces_start(&watch->interfaces, &watch->scratch) &&
                     epoll_ctl(epoll_fd, EPOLL_CTL_ADD, watch->interfaces.listen_fd,
                               &(struct epoll_event){.events = EPOLLIN}) == 0;
    limitations_add(limitations, LACKS_NETLINK, !listening);
    return 0;
}

void bpf_watch_stop(struct bpf_watch *watch)
{
    interfaces_stop(&watch->interfaces);
    arena_unmap(&watch->scratch);
}

static void catch_program(void *audit, uint32_t id)
{
    audit_catch(audit, id);
}

bool bpf_watch_catch(struct bpf_watch *watch, struct ring_merge *merge)
{
    bool unread = ring_merge_peek_loads(merge, catch_program, &watch->audit);
    watch->must_listen |= unread;
    return unread;
}

bool bpf_watch_hears(struct bpf_watch *watch)
{
    watch->must_listen |=
        poll(&(struct pollfd){.fd = watch->interfaces.listen_fd, .events = POLLIN}, 1, 0) > 0;
    return watch->must_listen;
}

bool bpf_watch_expects(const struct bpf_watch *watch)
{
    return watch->interfaces.eager_ns > watch->interfaces.swept_ns ||
           watch->pipeline->attributor.kernel.sampled_unsent;
}

void bpf_watch_end_round(struct bpf_watch *watch, bool thorough)
{
    audit_let_go(&watch->audit);
    if (thorough && !watch->audit.has_records)
        audit_reconcile(&watch->audit);
    if (watch->must_listen || thorough)
        interfaces_listen(&watch->interfaces);
    watch->must_listen = false;
    interfaces_tend(&watch->interfaces, thorough);
    if (courier_keeps_up(watch))
        program_tables_send_sampled(&watch->tables);
    limitations_add(&watch->pipeline->encoder.device.limitations, LACKS_TABLE_ROOM,
                    watch->audit.registry.overflowed || watch->interfaces.attachments.overflowed);
}
