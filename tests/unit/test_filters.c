/* The agent's own filters, each in a child. A board runs this too, since qemu-user has no seccomp. */
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/confine/filter.h"
#include "agent/confine/policy.h"
#include "tests/unit/unit.h"

#define REFUSED(call) ((call) == -1 && errno == EPERM)

static const struct settings settings = {.seccomp = true, .collector.host = "box"};

static bool be_sampler(void)
{
    policy_filter_sampler(&settings, 0);
    return open("/dev/null", O_RDONLY) >= 0 && REFUSED(openat(AT_FDCWD, "/dev/null", O_WRONLY)) &&
           REFUSED(socket(AF_INET, SOCK_STREAM, 0)) && REFUSED(socket(AF_INET6, SOCK_STREAM, 0)) &&
           REFUSED(syscall(SYS_bpf, BPF_PROG_LOAD, NULL, 0));
}

static bool be_courier(void)
{
    policy_filter_courier(&settings);
    return socket(AF_INET, SOCK_STREAM, 0) >= 0 && REFUSED(socket(AF_UNIX, SOCK_STREAM, 0)) &&
           REFUSED(syscall(SYS_execve, "", NULL, NULL)) &&
           REFUSED(syscall(SYS_perf_event_open, NULL, 0, 0, 0, 0)) && REFUSED(mprotect(NULL, 0, PROT_EXEC));
}

/* Returns what the child logged. */
static const char *log_of(bool (*act)(void))
{
    static char log[4096];
    int ends[2];
    int status;
#ifdef __SANITIZE_ADDRESS__
    print_message("the sanitizer build has no filters\n");
    skip();
#endif
    if (!filter_available()) {
        print_message("there is no seccomp here\n");
        skip();
    }
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(dup2(ends[1], STDERR_FILENO) >= 0 && act() ? 0 : 1);
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    ssize_t size = read(ends[0], log, sizeof(log) - 1);
    log[GREATER(size, 0)] = '\0';
    close(ends[0]);
    return log;
}

static void assert_said_once(const char *log, int call, const char *process)
{
    char words[64];
    snprintf(words, sizeof(words), "seccomp refused system call %d in the %s", call, process);
    const char *found = strstr(log, words);
    REQUIRE(found);
    assert_null(strstr(found + 1, words));
}

TEST(the_sampler_cannot_write_connect_or_load_and_lives_to_say_so_once)
{
    assert_said_once(log_of(be_sampler), SYS_socket, "sampler");
}

TEST(the_courier_cannot_run_code_or_sample_and_lives_to_say_so_once)
{
    assert_said_once(log_of(be_courier), SYS_execve, "courier");
}

RUN_TESTS(CASE(the_sampler_cannot_write_connect_or_load_and_lives_to_say_so_once),
          CASE(the_courier_cannot_run_code_or_sample_and_lives_to_say_so_once))
