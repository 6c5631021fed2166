#include "agent/cli/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"

/* As shells and `env` have them. */
enum {
    EXIT_NOT_STARTED = 125,
    EXIT_NOT_RUNNABLE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNALLED = 128,
};

/* In memory that the launcher shares with the command and the agent. */
struct progress {
    bool has_begun;
    uint64_t cpu_ns;
};

/* The first free name of NAME.pfm, NAME-2.pfm and so on. */
static void choose_output(struct settings *settings)
{
    const char *slash = strrchr(*settings->command.words, '/');
    char name[64];
    snprintf(name, sizeof(name), "%s", slash ? slash + 1 : *settings->command.words);
    for (char *at = name; *at; at++)
        if (!(*at >= '0' && *at <= '9') && !((*at | ' ') >= 'a' && (*at | ' ') <= 'z') &&
            (*at != '-' || at == name))
            *at = '_';
    snprintf(settings->output, sizeof(settings->output), "%s.pfm", name);
    for (unsigned number = 2; access(settings->output, F_OK) == 0; number++)
        snprintf(settings->output, sizeof(settings->output), "%s-%u.pfm", name, number);
    settings->command.is_summarised = true;
}

static int be_command(char **words, const int start[2], const sigset_t *mask, bool *has_begun)
{
    char byte;
    close(start[1]);
    sigprocmask(SIG_SETMASK, mask, NULL);
    prctl(PR_SET_PTRACER, getppid(), 0, 0, 0); /* or Yama would keep a plain user's agent from its stack */
    if (read(start[0], &byte, 1) != 1)
        return EXIT_NOT_STARTED;
    *has_begun = true;
    execvp(*words, words);
    *has_begun = false;
    int failure = errno;
    log_error("cannot run %s: %m", *words);
    return failure == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
}

/* In a group of its own, it gets none of the terminal's signals. */
static void leave_terminal(void)
{
    int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    if (nothing > STDERR_FILENO)
        close(nothing);
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

/* What the terminal sends, the command has had too. */
static int await_command(pid_t pid, const sigset_t *signals)
{
    int status;
    for (siginfo_t info; waitpid(pid, &status, WNOHANG) != pid;)
        if (sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
            kill(pid, info.si_signo);
    return status;
}

static uint64_t children_cpu_ns(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    return (uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_S) +
           (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

static int exit_status(int status)
{
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
}

int launcher_run(struct settings *settings, int (*sample)(struct settings *settings, void *context),
                 void *context)
{
    static const int passed_on[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigset_t before;
    int start[2];
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaddset(&signals, passed_on[i]);
    if (!settings->collector.host[0] && !settings->output[0])
        choose_output(settings);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    uint64_t earlier_ns = children_cpu_ns(); /* of a shell that has exec'd this program */
    struct progress *progress =
        mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t command = progress != MAP_FAILED && pipe2(start, O_CLOEXEC) == 0 ? fork() : -1;
    if (command == 0)
        _exit(be_command(settings->command.words, start, &before, &progress->has_begun));
    pid_t agent = command > 0 ? fork() : -1;
    if (agent < 0) {
        log_error("cannot start the command and its agent: %m");
        return EXIT_FAILURE;
    }
    close(start[0]);
    if (agent == 0) {
        settings->command.pid = command;
        settings->command.start_fd = start[1];
        settings->command.cpu_ns = &progress->cpu_ns;
        leave_terminal();
        _exit(sample(settings, context));
    }
    close(start[1]);
    int status = await_command(command, &signals);
    progress->cpu_ns = children_cpu_ns() - earlier_ns;
    bool agent_failed = !progress->has_begun && exit_status(status) == EXIT_NOT_STARTED;
    if (!agent_failed)
        kill(agent, progress->has_begun ? SIGTERM : SIGKILL);
    int agent_status = exit_status(await_command(agent, &signals));
    if (!progress->has_begun && settings->command.is_summarised)
        unlink(settings->output);
    if (agent_status && (!status || agent_failed))
        return agent_status;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT) { /* so that a shell's loop ends too */
        sigprocmask(SIG_SETMASK, &before, NULL);
        raise(SIGINT);
    }
    return exit_status(status);
}
