#include "agent/cli/supervisor.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/courier/courier.h"
#include "agent/courier/output_file.h"
#include "agent/linux/files.h"
#include "agent/sampler/sampler.h"
#include "common/clock.h"
#include "common/log.h"

#define RESTART_GAP_NS NS_PER_S
/* One Ctrl-C, or one `timeout`, can arrive twice. Only a signal this much later means "do not wait". */
#define IMPATIENCE_NS NS_PER_S

struct supervisor {
    struct courier_setup courier;
    struct state_dir state;
    sigset_t signals;
    pid_t sampler_pid;
    pid_t courier_pid;
    int64_t courier_started_ns;
    int64_t signalled_ns;
};

static pid_t fork_child(void)
{
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        _exit(EXIT_FAILURE);
    return pid;
}

/* The parent keeps the courier's end of the socket, so batches in transit outlive a courier. */
static void start_courier(struct supervisor *supervisor)
{
    supervisor->courier_started_ns = monotonic_ns();
    supervisor->courier_pid = fork_child();
    if (supervisor->courier_pid != 0)
        return;
    file_close(&supervisor->state.listen_fd);
    file_close(&supervisor->state.folder_fd);
    _exit(courier_run(&supervisor->courier));
}

/* Each CPU takes two descriptors, and rings count as locked memory. */
static void raise_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
}

static int prepare(struct supervisor *supervisor, const struct settings *settings,
                   const struct budget *budget, int sockets[2], struct error *error)
{
    raise_limit(RLIMIT_NOFILE);
    raise_limit(RLIMIT_MEMLOCK);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* one huge page would be most of the budget */
    struct ledger *ledger =
        mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (ledger == MAP_FAILED || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        return error_set(error, errno, "cannot connect the sampler to the courier: %m");
    /* The kernel doubles this, and lets one more message in past it. */
    int buffer_bytes = (int)(budget->pipeline.batch_bytes / 2 + KIB);
    setsockopt(sockets[0], SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof(buffer_bytes));

    int result = state_dir_claim(&supervisor->state, settings, error);
    if (result < 0)
        return result;
    int output_fd = settings->output[0] ? output_file_open(settings->output, error) : -1;
    supervisor->courier = (struct courier_setup){.socket = sockets[1],
                                                 .ledger = ledger,
                                                 .collector = &settings->collector,
                                                 .output_fd = output_fd,
                                                 .queue_bytes = budget->queue_bytes,
                                                 .spool_fd = supervisor->state.spool_fd,
                                                 .spool_bytes = supervisor->state.spool.cap_bytes,
                                                 .device = settings->device,
                                                 .max_rate = settings->max_rate_bytes};
    if (settings->output[0] && output_fd < 0)
        return output_fd;

    /* A failed write should be an error, and the children inherit what is blocked here. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&supervisor->signals);
    const int blocked[] = {SIGTERM, SIGINT, SIGUSR1, SIGCHLD};
    for (size_t i = 0; i < COUNT_OF(blocked); i++)
        sigaddset(&supervisor->signals, blocked[i]);
    return sigprocmask(SIG_BLOCK, &supervisor->signals, NULL);
}

static void pass_on_stop(struct supervisor *supervisor)
{
    int64_t now_ns = monotonic_ns();
    if (!supervisor->signalled_ns)
        supervisor->signalled_ns = now_ns;
    kill(supervisor->sampler_pid, now_ns - supervisor->signalled_ns < IMPATIENCE_NS ? SIGTERM : SIGUSR1);
}

/* Returns the sampler's wait status. */
static int watch(struct supervisor *supervisor)
{
    for (int status;;) {
        if (waitpid(supervisor->sampler_pid, &status, WNOHANG) > 0)
            return status;
        if (supervisor->courier_pid > 0 && waitpid(supervisor->courier_pid, &status, WNOHANG) > 0) {
            /* It ends by itself only once the sampler has, which may be a moment before that can be seen. */
            bool finished = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS;
            if (!finished)
                log_warning(
                    "the courier has died, and what it had queued is counted as dropped. Starting another");
            supervisor->courier_pid = finished ? 0 : -1;
        }
        if (supervisor->courier_pid < 0 && monotonic_ns() - supervisor->courier_started_ns >= RESTART_GAP_NS)
            start_courier(supervisor);
        const struct timespec pause = {.tv_nsec = RESTART_GAP_NS / 4};
        int number = sigtimedwait(&supervisor->signals, NULL, supervisor->courier_pid < 0 ? &pause : NULL);
        if (number == SIGTERM || number == SIGINT)
            pass_on_stop(supervisor);
    }
}

int supervisor_run(const struct settings *settings, const struct budget *budget)
{
    struct supervisor supervisor = {.state = {.folder_fd = -1, .listen_fd = -1, .spool_fd = -1}};
    struct error error;
    int sockets[2] = {-1, -1};
    if (prepare(&supervisor, settings, budget, sockets, &error) < 0) {
        log_error("%s", error.text);
        state_dir_release(&supervisor.state);
        return EXIT_FAILURE;
    }
    supervisor.sampler_pid = fork_child();
    if (supervisor.sampler_pid == 0) {
        close(sockets[1]);
        file_close(&supervisor.state.spool_fd);
        file_close(&supervisor.state.folder_fd);
        _exit(sampler_run(settings, budget, sockets[0], supervisor.courier.ledger, &supervisor.state));
    }
    if (supervisor.sampler_pid < 0) {
        log_error("cannot start the sampler: %m");
        return EXIT_FAILURE;
    }
    close(sockets[0]);
    start_courier(&supervisor);

    int status = watch(&supervisor);
    if (supervisor.courier_pid > 0) {
        kill(supervisor.courier_pid,
             SIGKILL); /* it may be stuck in a name lookup, and has nothing left to do */
        waitpid(supervisor.courier_pid, NULL, 0);
    }
    state_dir_release(&supervisor.state);
    if (WIFSIGNALED(status))
        log_error("the sampler was killed by signal %d", WTERMSIG(status));
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}
