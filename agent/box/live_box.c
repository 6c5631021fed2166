#include "agent/box/live_box.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "agent/box/copied_code.h"
#include "agent/box/process_name.h"
#include "agent/files/symbol_job.h"
#include "agent/linux/bpf/listing.h"
#include "agent/linux/procfs.h"

/* A deleted file that is held keeps its disk space, so an outage must not keep it for ever. */
#define HOLD_MAX_NS (600 * NS_PER_S)
#define TICK_NS (10 * NS_PER_MS) /* by which a file's time may lag */

enum {
    KTHREADD_PID = 2,
    /* A line of /proc/PID/maps takes the kernel a microsecond or two. */
    LINES_BURST = 65536,
    LINES_PER_SECOND = 1000,
};

static struct live_box *live_of(struct box *box)
{
    return (struct live_box *)box;
}

/* That of tasks of another width than the agent's. It is the same in all, and a short one may be gone by now,
 * so the first copy is kept. */
static int open_other_vdso(const struct file_user *user)
{
    static _Atomic int kept = -1;
    int fd = kept;
    for (size_t i = 0; fd < 0 && i <= COUNT_OF(user->relatives); i++)
        if ((fd = procfs_copy_vdso(i ? user->relatives[i - 1] : user->tid, sizeof(void *) == 8)) >= 0)
            kept = fd;
    return fd < 0 ? fd : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static bool open_module(const void *context, const struct module *module, int64_t used_ns,
                        struct mapped_file *file)
{
    (void)context;
    if (module->key.inode)
        return mapped_file_open(file, &module->key, &module->user, used_ns);
    bool is_narrow = module->key.device;
    int fd = is_narrow == (sizeof(void *) == 4) ? elf_file_open_vdso() : open_other_vdso(&module->user);
    *file = (struct mapped_file){.fd = fd, .by_path = true, .on_root_fs = true};
    return file->fd >= 0;
}

const struct file_opener live_box_opener = {open_module, NULL};

struct task_capacity live_box_tasks(uint32_t processes)
{
    return (struct task_capacity){processes, 2 * processes, 8 * processes,
                                  .weight_max = LESSER(2 * processes, 1024)};
}

void live_box_probe(struct limitations *limitations)
{
    limitations_add(limitations, LACKS_KERNEL_ADDRESSES, !kernel_image_range().start);
    limitations_add(limitations, LACKS_BPF_LISTING, !bpf_programs_listable());
    limitations_add(limitations, LACKS_CGROUP_MOUNT, !cgroups_mounted_whole());
    limitations_add(limitations, LACKS_PROCESS_ACCESS, !procfs_sees_other_users());
    limitations_add(limitations, LACKS_HOST_PIDS, !procfs_sees_host_pids());
}

static int64_t read_clock(const struct box *box)
{
    (void)box;
    return monotonic_ns();
}

static struct thread *thread_with_cgroup(struct live_box *live, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
    struct thread *thread = tasks_thread(live->reader.tasks, pid, tid);
    cgroups_poll(&live->cgroups, &live->reader, thread, pid, (int64_t)time_ns);
    return thread;
}

static void follow(struct box *box, const struct record *record)
{
    struct live_box *live = live_of(box);
    struct tasks *tasks = live->reader.tasks;
    bool is_fork = record->kind == RECORD_FORK;
    if (is_fork && live->cgroups.polled && record->parent.tid) /* for the child to inherit */
        thread_with_cgroup(live, record->parent.pid, record->parent.tid, record->time_ns);
    attributor_follow(live->attributor, record);
    if (is_fork && record->parent.pid == KTHREADD_PID) {
        /* Newer kernels name their own threads as they make them, and write no record of it. */
        struct thread *child = lru_find(&tasks->threads, record->tid);
        tasks_forget_thread(tasks, child && strcmp(child->comm, "kthreadd") == 0 ? child : NULL);
    } else if (record->kind == RECORD_CGROUP) {
        cgroups_follow(&live->cgroups, record);
    } else if (record->kind == RECORD_GAP || record->kind == RECORD_LOST ||
               record->kind == RECORD_MALFORMED) {
        tasks_note_gap(tasks);
        live->cgroups.must_sweep = true;
    }
}

static void read_thread(struct box *box, struct thread *thread, uint32_t pid)
{
    proc_reading_thread(&live_of(box)->reader, thread, pid);
}

static void read_process(struct box *box, struct process *process, uint32_t tid)
{
    proc_reading_process(&live_of(box)->reader, process, tid);
}

static bool name_task(struct box *box, const struct record *record, struct attributed_sample *sample)
{
    struct live_box *live = live_of(box);
    const struct thread *thread = NULL;
    if (record_is_exiting(record)) {
        sample->comm = "[exiting]";
    } else if (!record->tid) {
        sample->comm = live->host_pids ? "swapper" : "[outside]";
    } else {
        thread = thread_with_cgroup(live, record->pid, record->tid, record->time_ns);
        sample->comm = thread->named ? thread->comm : "[unknown]";
    }
    sample->cgroup = record->sample.is_made_up && !live->cgroups.polled
                         ? ""
                         : cgroups_path(&live->cgroups, record, thread);
    return !thread || thread->named;
}

static void name_process(struct box *box, const struct record *record, struct process *process)
{
    struct live_box *live = live_of(box);
    char name[PROCESS_NAME_BYTES];
    memcpy(name, process->name, sizeof(name));
    process_name_read(live->files, record->pid, name);
    if (!(proc_reader_fates(&live->reader, record->pid, record->tid) & TASK_REPLACED))
        memcpy(process->name, name, sizeof(name));
    process->name_is_whole = true;
}

static void fetch_mapping(struct box *box, const struct record *record, uint64_t address)
{
    struct live_box *live = live_of(box);
    live->reader.tasks->overflowed |=
        !proc_reading_fetch(&live->reader, live->attributor->process, record->tid, address);
}

static void examine_copy(struct box *box, const struct record *record, uint64_t address)
{
    struct live_box *live = live_of(box);
    copied_code_recognise(&live->reader, live->attributor->process, record->tid, &live->attributor->search,
                          address);
}

/* A file is looked at once a round, for each thread that may lead to it. */
static void identify(struct box *box, const struct record *record, struct module *module)
{
    struct live_box *live = live_of(box);
    uint32_t round = live->reader.tasks->round;
    bool tried = module->round == round && module->user.tid == record->tid && module->state == MODULE_UNREAD;
    module->user = tasks_user(live->reader.tasks, record->pid, record->tid);
    if (module->remapped && module->state == MODULE_READ && module->round != round) {
        module->round = round;
        if (files_changed(live->files, module))
            module_forget_content(module);
    }
    module->remapped = false;
    if (!module->key.inode && strcmp(module->key.path, "[vdso]") != 0) /* no other such page is a file */
        module->state = MODULE_READ;
    if (module->state == MODULE_READ || tried)
        return;
    live->reader.novel_round = module->round = round;
    int64_t used_ns = clock_ns(CLOCK_REALTIME) - (monotonic_ns() - (int64_t)record->time_ns);
    enum file_answer answer = files_identify(live->files, module, used_ns);
    module->state = answer == FILE_READY     ? MODULE_READ
                    : answer == FILE_PENDING ? MODULE_PENDING
                                             : MODULE_UNREAD;
}

static int64_t date_jit_map(const struct stat *status)
{
    int64_t wall_ns = clock_ns(CLOCK_REALTIME);
    int64_t written_s = LESSER(GREATER(status->st_mtim.tv_sec, 0), wall_ns / NS_PER_S + 1);
    return monotonic_ns() - (wall_ns - (written_s * NS_PER_S + status->st_mtim.tv_nsec)) + TICK_NS;
}

/* A process's map is looked for once a round. If its id is about to be another's, so may the map be. */
static struct jit_process *find_jit_map(struct box *box, const struct record *record)
{
    struct live_box *live = live_of(box);
    struct attributor *attributor = live->attributor;
    struct process *process = attributor->process;
    uint32_t round = attributor->tasks.round;
    struct jit_owner owner = {.pid = record->pid, .born_ns = process->born_ns};
    struct jit_process *map = jit_names_current(&attributor->jit, &owner, round);
    if (map || process->mapless_round == round)
        return map;
    process->mapless_round = round;
    owner.user = tasks_user(&attributor->tasks, record->pid, record->tid);
    if (proc_reader_fates(&live->reader, record->pid, record->tid) & TASK_REPLACED)
        return NULL;
    return jit_names_refresh(&attributor->jit, &owner, round, date_jit_map);
}

static const uint8_t *read_stack(struct box *box, const struct record *record, uint64_t address)
{
    struct live_box *live = live_of(box);
    return stack_rest_word(live->rest, live->files, record, live->reader.tasks->round, address);
}

static void place_kernel(struct box *box, struct call_chain chain, int64_t time_ns, struct frames *frames)
{
    kernel_listing_resolve(&live_of(box)->kernel, chain, time_ns, frames);
}

void live_box_init(struct live_box *live, struct arena *arena, uint32_t cgroups,
                   struct attributor *attributor, struct files *files, struct event_sink events)
{
    *live = (struct live_box){
        .box = {"[vdso] [vectors] [sigpage]", read_clock, follow, read_thread, read_process, name_task,
                name_process, fetch_mapping, examine_copy, identify, find_jit_map, read_stack, place_kernel},
        .attributor = attributor,
        .files = files,
        .reader = {&attributor->tasks, files, .lines = allowance_full(LINES_BURST, LINES_PER_SECOND),
                   .novel_round = 1},
        .kernel.code = &attributor->kernel,
        .rest = ARENA_ARRAY(arena, struct stack_rest, files->tables.capacity > 0),
        .host_pids = true,
    };
    cgroups_init(&live->cgroups, arena, cgroups, events);
}

void live_box_start(struct live_box *live, struct limitations limitations)
{
    struct stat root;
    live->files->root_device = stat("/", &root) == 0 ? root.st_dev : 0;
    live->host_pids = !limitations_has(limitations, LACKS_HOST_PIDS);
    kernel_listing_start(&live->kernel, !limitations_has(limitations, LACKS_KSYMBOL_RECORDS));
    cgroups_start(&live->cgroups, !limitations_has(limitations, LACKS_CGROUP_SAMPLES), monotonic_ns());
    proc_reading_preload(&live->reader);
}

void live_box_next_round(struct live_box *live, int64_t now_ns, uint32_t rate_divisor)
{
    struct allowance *allowances[] = {&live->reader.lines, &live->files->hashed,
                                      &live->attributor->jit.bytes};
    live->reader.tasks->round++;
    for (size_t i = 0; i < COUNT_OF(allowances); i++)
        allowance_refill(allowances[i], now_ns, rate_divisor);
    cgroups_next_round(&live->cgroups, now_ns);
}

bool live_box_settled(const struct live_box *live)
{
    return live->reader.novel_round != live->reader.tasks->round;
}

void live_box_tend(struct live_box *live, int64_t now_ns)
{
    kernel_listing_tend(&live->kernel, now_ns);
    cgroups_tend(&live->cgroups, now_ns);
    files_let_go(live->files, now_ns - HOLD_MAX_NS);
}

uint8_t live_box_open_symbols(struct live_box *live, const struct build_id *id)
{
    struct modules *modules = &live->attributor->modules;
    struct kernel_range range;
    if (kernel_listing_find(&live->kernel, id, &range))
        return files_open_kernel_symbols(live->files, &range);
    uint8_t source = files_open_symbols(live->files, modules_richest(modules, id), id);
    modules_withdraw(modules, id, source);
    return source;
}
