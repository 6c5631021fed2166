#include "agent/run/run.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/confine/filter.h"
#include "agent/confine/policy.h"
#include "agent/linux/locked_memory.h"
#include "agent/run/flush.h"
#include "agent/run/status.h"
#include "common/log.h"

struct sampler {
    const struct sampler_setup *setup;
    struct session session;
    struct delivery delivery;
};

void sampler_probe(const struct settings *settings, struct limitations *limitations)
{
    limitations_add(limitations, LACKS_IDENTITY,
                    !settings->device_given && !settings->identity.serial && !settings->identity.network);
    limitations_add(limitations, LACKS_SECCOMP, !filter_available());
}

/* What was sampled under the old labels or the old token is sealed with them. */
static void take_changes(void *context)
{
    struct sampler *sampler = context;
    struct settings *settings = sampler->setup->settings;
    for (struct live_settings live; read(sampler->setup->changes_fd, &live, sizeof(live)) == sizeof(live);) {
        if (!sampler->session.scene.ending &&
            (live.has_new_token || memcmp(&live.labels, &settings->labels, sizeof(live.labels)) != 0))
            session_seal(&sampler->session);
        settings_take_live(settings, &live);
    }
}

static void answer_status(void *context)
{
    struct sampler *sampler = context;
    status_answer(&sampler->delivery, sampler->setup->state);
}

/* The rest are about the box. */
static void keep_command_limitations(struct limitations *limitations)
{
    for (enum limitation limitation = 0; limitation < LACKS_TABLE_ROOM; limitation++)
        if (limitation != LACKS_KERNEL_ADDRESSES || perf_lacks_kernel())
            limitations_remove(limitations, limitation);
    limitations_add(limitations, LACKS_KERNEL_FRAMES, perf_lacks_kernel());
}

static int start(struct sampler *sampler, struct error *error)
{
    static const int signals[] = {SIGTERM, SIGINT, SIGUSR1, 0};
    const struct sampler_setup *setup = sampler->setup;
    struct session *session = &sampler->session;
    struct delivery *delivery = &sampler->delivery;
    int result;
    locked_memory_reserve_account();
    if ((result = privileges_keep(policy_sampler_capabilities(setup->settings), error)) < 0 ||
        (result = session_open(session, setup->settings, setup->budget, &delivery->encoder.sink, signals,
                               error)) < 0 ||
        (result = delivery_start(delivery, session, setup->budget, error)) < 0)
        return result;
    if (session_watch(session, setup->changes_fd, (struct watcher){take_changes, sampler}) < 0 ||
        session_watch(session, delivery->link.socket, (struct watcher){delivery_receive, delivery}) < 0)
        return error_set(error, errno, "cannot set up the event loop: %m");
    session_watch(session, setup->state->listen_fd, (struct watcher){answer_status, sampler});
    sampler_probe(setup->settings, &session->pipeline.books.limitations);
    if ((result = session_start(session, error)) < 0)
        return result;
    policy_filter_sampler(setup->settings, session->files.workers.pid);
    if (setup->settings->command.pid)
        keep_command_limitations(&session->pipeline.books.limitations);
    limitations_log(session->pipeline.books.limitations, &delivery->losses.logged);
    samples_announce(&session->sources.samples);
    if (setup->settings->command.pid && write(setup->settings->command.start_fd, "", 1) < 0)
        return error_set(error, errno, "the command has gone before its start");
    return 0;
}

int sampler_run(void *setup, int socket, const struct ledger *ledger)
{
    struct sampler sampler = {.setup = setup, .delivery.link = {.socket = socket, .ledger = ledger}};
    struct error error;
    sampler.delivery.has_spool = sampler.setup->state->spool.cap_bytes;
    int status = EXIT_FAILURE;
    int result = start(&sampler, &error);
    if (result == 0) {
        result = session_run(&sampler.session, &error);
        status = flush_run(&sampler.delivery);
        if (sampler.delivery.encode)
            summary_print(&sampler.delivery.summary, &sampler.session.box, sampler.setup->settings->output);
    }
    if (result < 0)
        log_error("%s", error.text);
    session_close(&sampler.session);
    return result == -ECHILD ? EXIT_WORKER_DIED : result < 0 ? EXIT_FAILURE : status;
}
