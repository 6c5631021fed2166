#include "agent/cli/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/cli/reload.h"
#include "agent/confine/policy.h"
#include "agent/courier/courier.h"
#include "agent/courier/output_file.h"
#include "agent/linux/code_parts.h"
#include "agent/linux/procfs.h"
#include "agent/linux/rights.h"
#include "agent/linux/small_file.h"
#include "agent/run/run.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"

#define RESTART_GAP_NS NS_PER_S
/* One Ctrl-C, or one `timeout`, can arrive twice. Only a signal this much later means "do not wait". */
#define IMPATIENCE_NS NS_PER_S
/* For a courier to put away what it holds, once the sampler has been killed. */
#define LAST_WORDS_NS (3 * NS_PER_S)
/* After the OOM killer. The pause doubles, until a sampler has lasted for twice the longest. */
#define FIRST_PAUSE_NS (5 * NS_PER_S)
#define LONGEST_PAUSE_NS (300 * NS_PER_S)

struct supervisor {
    const struct settings *settings;
    struct reload reload; /* a replay has no arguments there */
    struct courier_setup courier;
    struct state_dir state;
    struct user user;
    sigset_t signals;
    int sampler_socket; /* this and the next are its ends, until it has been started */
    int sampler_changes_fd;
    pid_t sampler_pid;
    pid_t courier_pid; /* -1 until another has been started */
    int64_t restart_ns;
    int64_t signalled_ns;
    unsigned unused_code;
    bool lacked_memory; /* the sampler has been killed, and the OOM killer may have done it */
};

static void die_with(pid_t parent)
{
    int result = prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (result < 0)
        log_error("cannot tie a child to its parent: %m");
    if (result < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
}

/* The supervisor does not, as it is what brings the others back. */
static void volunteer_for_oom_killer(void)
{
    /* A program with file capabilities finds its own files in /proc owned by root, unless it may dump core.
     */
    int dumpable = prctl(PR_GET_DUMPABLE, 0, 0, 0, 0);
    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, "1000", 4) < 0)
        log_warning("cannot ask the OOM killer to take the agent first: %m");
    file_close(&fd);
    prctl(PR_SET_DUMPABLE, dumpable == 1, 0, 0, 0);
}

static int be_courier(struct supervisor *supervisor, pid_t parent)
{
    struct error error;
    if (supervisor->reload.argv)
        volunteer_for_oom_killer();
    file_close(&supervisor->sampler_changes_fd);
    file_close(&supervisor->reload.routes);
    file_close(&supervisor->reload.changes_fd);
    file_close(&supervisor->state.listen_fd);
    file_close(&supervisor->state.folder_fd);
    if (user_become(supervisor->user) < 0 || privileges_keep(0, &error) < 0) {
        log_error("the courier cannot give up its privileges: %m");
        return EXIT_FAILURE;
    }
    die_with(parent); /* a change of user would undo it */
    policy_filter_courier(supervisor->settings);
    supervisor->courier.route = supervisor->reload.route;
    return courier_run(&supervisor->courier);
}

/* The parent keeps the courier's end of the socket, so batches in transit outlive a courier. */
static void start_courier(struct supervisor *supervisor)
{
    int routes[2];
    pid_t parent = getpid();
    supervisor->restart_ns = monotonic_ns() + RESTART_GAP_NS;
    supervisor->courier_pid = -1;
    file_close(&supervisor->reload.routes);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, routes) < 0)
        return;
    supervisor->reload.routes = routes[0];
    supervisor->courier.routes = routes[1];
    supervisor->courier_pid = fork();
    if (supervisor->courier_pid == 0)
        _exit(be_courier(supervisor, parent));
    close(routes[1]);
}

/* The sampler has no use for the uplink's secrets, and only reads the ledger. */
static int be_producer(struct supervisor *supervisor, struct producer producer, pid_t parent)
{
    die_with(parent);
    if (supervisor->reload.argv)
        volunteer_for_oom_killer();
    route_free(supervisor->reload.route);
    file_close(&supervisor->reload.changes_fd);
    file_close(&supervisor->courier.socket);
    file_close(&supervisor->state.spool_fd);
    file_close(&supervisor->state.folder_fd);
    mprotect(supervisor->courier.ledger, sizeof(struct ledger), PROT_READ);
    return producer.run(producer.context, supervisor->sampler_socket, supervisor->courier.ledger);
}

static int connect_children(struct supervisor *supervisor, const struct budget *budget, struct error *error)
{
    const struct settings *settings = supervisor->settings;
    int sockets[2];
    struct ledger *ledger =
        mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (ledger == MAP_FAILED || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return error_set(error, errno, "cannot connect the sampler to the courier: %m");
    /* The kernel doubles this, and lets one more message in past it. */
    int buffer_bytes = (int)(budget->batch_bytes / 2 + KIB);
    setsockopt(sockets[0], SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof(buffer_bytes));

    int output_fd = supervisor->courier.output_fd;
    if (!supervisor->courier.ledger)
        output_fd = settings->output[0] ? output_file_open(settings->output, error) : -1;
    supervisor->sampler_socket = sockets[0];
    supervisor->courier = (struct courier_setup){.socket = sockets[1],
                                                 .ledger = ledger,
                                                 .output_fd = output_fd,
                                                 .queue_bytes = budget->queue_bytes,
                                                 .spool_fd = supervisor->state.spool_fd,
                                                 .spool_bytes = supervisor->state.spool.cap_bytes,
                                                 .device = settings->device};
    return settings->output[0] ? LESSER(output_fd, 0) : 0;
}

/* Not before the output is open: that waits for a pipe's reader, and must be interruptible. */
static void block_signals(struct supervisor *supervisor)
{
    sigemptyset(&supervisor->signals);
    const int blocked[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGCHLD};
    for (size_t i = 0; i < COUNT_OF(blocked); i++)
        sigaddset(&supervisor->signals, blocked[i]);
    sigprocmask(SIG_BLOCK, &supervisor->signals, NULL);
}

/* Never through a link: whoever may write to the state folder could then be given any folder on the box. */
static void give_spool_to_courier(const struct supervisor *supervisor)
{
    const struct state_dir *state = &supervisor->state;
    struct stat opened;
    struct stat named;
    if (fstat(state->spool_fd, &opened) < 0 || opened.st_uid == supervisor->user.uid ||
        fstatat(state->folder_fd, STATE_SPOOL_NAME, &named, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    bool linked = opened.st_ino != named.st_ino || opened.st_dev != named.st_dev;
    /* A disk that is read-only is the spool's to report. */
    if (linked || (fchown(state->spool_fd, supervisor->user.uid, supervisor->user.gid) < 0 && errno != EROFS))
        log_warning("cannot give %s/" STATE_SPOOL_NAME " to the courier: %s. Make user %u its owner",
                    supervisor->settings->state_dir, linked ? "it is a link" : strerror(errno),
                    supervisor->user.uid);
}

static int claim_state(struct supervisor *supervisor, struct error *error)
{
    int changes[2];
    int result = state_dir_claim(&supervisor->state, supervisor->settings, error);
    if (result < 0)
        return result;
    if (supervisor->state.spool_fd >= 0)
        give_spool_to_courier(supervisor);
    if (pipe2(changes, O_NONBLOCK | O_CLOEXEC) < 0)
        return error_set(error, errno, "cannot connect to the sampler: %m");
    supervisor->sampler_changes_fd = changes[0];
    supervisor->reload.changes_fd = changes[1];
    return 0;
}

/* Returns an exit status. */
static int prepare(struct supervisor *supervisor, const struct budget *budget)
{
    struct error error;
    supervisor->state = (struct state_dir){.folder_fd = -1, .listen_fd = -1, .spool_fd = -1};
    supervisor->sampler_changes_fd = -1;
    rights_adjust(supervisor->reload.argv != NULL);
    int result = reload_begin(&supervisor->reload, supervisor->settings, &error);
    if (result == 0)
        result = user_choose(&supervisor->user, supervisor->settings->user, &error);
    int status = result == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
    if (result == 0 && supervisor->reload.argv)
        result = claim_state(supervisor, &error);
    if (result == 0 && connect_children(supervisor, budget, &error) == 0)
        return EXIT_SUCCESS;
    log_error("%s", error.text);
    return status;
}

static void reload(struct supervisor *supervisor, const struct ledger *ledger)
{
    reload_run(&supervisor->reload, supervisor->settings, ledger);
    code_parts_set_aside(supervisor->unused_code);
}

static void pass_on_stop(struct supervisor *supervisor)
{
    int64_t now_ns = monotonic_ns();
    if (!supervisor->signalled_ns)
        supervisor->signalled_ns = now_ns;
    kill(supervisor->sampler_pid, now_ns - supervisor->signalled_ns < IMPATIENCE_NS ? SIGTERM : SIGUSR1);
}

static void tend_courier(struct supervisor *supervisor)
{
    int status;
    if (supervisor->courier_pid > 0 && waitpid(supervisor->courier_pid, &status, WNOHANG) > 0) {
        supervisor->courier_pid = -1;
        /* It ends by itself once the sampler has, which may be a moment before that can be seen. */
        if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS)
            supervisor->restart_ns = monotonic_ns() + RESTART_GAP_NS;
        else
            log_warning("the courier has died (%s %d), and what it had in memory is counted as dropped. "
                        "Starting another",
                        WIFSIGNALED(status) ? "signal" : "status",
                        WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
    }
    if (supervisor->courier_pid < 0 && monotonic_ns() >= supervisor->restart_ns)
        start_courier(supervisor);
}

/* Returns the sampler's wait status. */
static int watch(struct supervisor *supervisor)
{
    for (int status;;) {
        if (waitpid(supervisor->sampler_pid, &status, WNOHANG) > 0)
            return status;
        tend_courier(supervisor);
        const struct timespec pause = {.tv_nsec = RESTART_GAP_NS / 4};
        int number = sigtimedwait(&supervisor->signals, NULL, supervisor->courier_pid < 0 ? &pause : NULL);
        if (number == SIGHUP && supervisor->reload.argv && !supervisor->settings->command.pid)
            reload(supervisor, supervisor->courier.ledger);
        else if (number == SIGTERM || number == SIGINT)
            pass_on_stop(supervisor);
        code_parts_trim_stack();
    }
}

static void end_courier(const struct supervisor *supervisor, int64_t grace_ns)
{
    if (supervisor->courier_pid < 0)
        return;
    for (int64_t end_ns = monotonic_ns() + grace_ns; monotonic_ns() < end_ns; usleep(10000))
        if (waitpid(supervisor->courier_pid, NULL, WNOHANG) != 0)
            return;
    /* Without CAP_KILL the signal may be refused. The courier then ends when it finds the sampler gone. */
    if (kill(supervisor->courier_pid, SIGKILL) == 0)
        waitpid(supervisor->courier_pid, NULL, 0);
}

static int supervise(struct supervisor *supervisor, struct producer producer)
{
    struct error error;
    pid_t parent = getpid();
    block_signals(supervisor);
    code_parts_trim_stack();
    supervisor->sampler_pid = fork();
    if (supervisor->sampler_pid == 0)
        _exit(be_producer(supervisor, producer, parent));
    if (supervisor->sampler_pid < 0) {
        log_error("cannot start the sampler: %m");
        return EXIT_FAILURE;
    }
    file_close(&supervisor->sampler_socket);
    if (supervisor->settings->command.pid)
        close(supervisor->settings->command.start_fd);
    uint64_t for_next = supervisor->reload.argv ? policy_sampler_capabilities(supervisor->settings) : 0;
    if (privileges_keep(policy_supervisor_capabilities() | for_next, &error) < 0) {
        log_error("%s", error.text);
        return EXIT_FAILURE;
    }
    start_courier(supervisor);
    long oom_kills = supervisor->reload.argv ? procfs_oom_kills() : INT32_MAX;
    int status = watch(supervisor);
    bool was_killed =
        WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : WEXITSTATUS(status) == EXIT_WORKER_DIED;
    supervisor->lacked_memory = was_killed && (oom_kills < 0 || procfs_oom_kills() > oom_kills);
    end_courier(supervisor, WIFSIGNALED(status) ? LAST_WORDS_NS : 0);
    if (WIFSIGNALED(status))
        log_error("the sampler was killed by signal %d", WTERMSIG(status));
    return WIFEXITED(status) && !was_killed ? WEXITSTATUS(status) : EXIT_FAILURE;
}

/* False if it has been told to stop. */
static bool sit_out(struct supervisor *supervisor, int64_t pause_ns)
{
    log_warning("the box ran out of memory, and the agent gave way. It starts again in %s",
                units_duration(pause_ns).text);
    munmap(supervisor->courier.ledger, sizeof(struct ledger));
    file_close(&supervisor->courier.socket);
    for (int64_t end_ns = monotonic_ns() + pause_ns; (pause_ns = end_ns - monotonic_ns()) > 0;) {
        int number = sigtimedwait(&supervisor->signals, NULL,
                                  &(struct timespec){pause_ns / NS_PER_S, (long)(pause_ns % NS_PER_S)});
        if (number == SIGHUP)
            reload(supervisor, NULL);
        else if (number == SIGTERM || number == SIGINT)
            return false;
    }
    return true;
}

static int keep_sampling(struct supervisor *supervisor, struct sampler_setup *setup)
{
    struct settings *settings = setup->settings;
    struct error error;
    settings->follows_kill = supervisor->state.was_abandoned;
    for (int64_t pause_ns = 0;; settings->follows_kill = true) {
        int64_t started_ns = monotonic_ns();
        int status = supervise(supervisor, (struct producer){sampler_run, setup});
        int64_t lasted_ns = monotonic_ns() - started_ns;
        pause_ns = pause_ns && lasted_ns < 2 * LONGEST_PAUSE_NS ? LESSER(2 * pause_ns, LONGEST_PAUSE_NS)
                                                                : FIRST_PAUSE_NS;
        bool is_over = settings->command.pid ||
                       (settings->duration_ns && (settings->duration_ns -= lasted_ns + pause_ns) <= 0);
        if (!supervisor->lacked_memory || supervisor->signalled_ns || is_over)
            return status;
        supervisor->lacked_memory = false;
        if (!sit_out(supervisor, pause_ns))
            return EXIT_SUCCESS;
        if (supervisor->reload.has_changed)
            settings_take_live(settings, &supervisor->reload.live);
        if (connect_children(supervisor, setup->budget, &error) < 0) {
            log_error("%s", error.text);
            return EXIT_FAILURE;
        }
    }
}

int supervisor_run(struct settings *settings, const struct budget *budget, int argc, char **argv)
{
    struct supervisor supervisor = {
        .settings = settings, .reload = {.argc = argc, .argv = argv}, .unused_code = budget->unused_code};
    int status = prepare(&supervisor, budget);
    if (status == EXIT_SUCCESS)
        status = keep_sampling(&supervisor, &(struct sampler_setup){settings, budget, &supervisor.state,
                                                                    supervisor.sampler_changes_fd});
    state_dir_release(&supervisor.state);
    return status;
}

int supervisor_run_with(const struct settings *settings, const struct budget *budget,
                        struct producer producer)
{
    struct supervisor supervisor = {.settings = settings};
    int status = prepare(&supervisor, budget);
    return status == EXIT_SUCCESS ? supervise(&supervisor, producer) : status;
}
