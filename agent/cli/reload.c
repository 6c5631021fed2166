#include "agent/cli/reload.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "agent/cli/options.h"
#include "common/log.h"

_Static_assert(sizeof(struct live_settings) <= PIPE_BUF, "a pipe keeps only small writes whole");

static bool is_loopback(const char *host)
{
    uint8_t address[16];
    size_t size = url_address(host, address);
    return size ? (size == 4 ? address[0] == 127 : strcmp(host, "::1") == 0) : strcmp(host, "localhost") == 0;
}

static struct route *load_route(const struct settings *settings, struct error *error)
{
    struct route *route = route_load(&settings->collector, &settings->route, settings->max_rate_bytes, error);
    if (route && route->token[0] && !route->collector.secure && !is_loopback(route->collector.host))
        log_warning("the token crosses the network in the clear; use an https:// URL");
    return route;
}

int reload_begin(struct reload *reload, const struct settings *settings, struct error *error)
{
    reload->routes = reload->changes_fd = -1;
    reload->route = load_route(settings, error);
    return reload->route ? 0 : -EINVAL;
}

/* The budget and the courier's filter were made for the kind of destination that the run began with. */
static struct route *load_next_route(const struct settings *running, const struct settings *fresh)
{
    struct error error;
    struct route *route = NULL;
    if (!running->collector.host[0] != !fresh->collector.host[0])
        error_write(&error, "adding or removing the collector takes a restart");
    else if (fresh->collector.secure && !running->collector.secure)
        error_write(&error,
                    "going from http:// to https:// takes a restart, since TLS needs a share of --memory");
    else
        route = load_route(fresh, &error);
    if (!route)
        log_error("%s", error.text);
    return route;
}

/* A token may say whose a box is, so what was measured under the old one goes with that. */
static void await_delivery(const struct ledger *ledger, uint64_t batches_before)
{
    for (int tries = 0; tries < 150; tries++) {
        usleep(20000);
        if (ledger->classes[BATCH_MEASUREMENTS].batches_received > batches_before && !ledger->bytes_queued &&
            !ledger->spool.waiting_bytes)
            return;
    }
    log_warning("batches from before the new token are still waiting, and will be sent with it");
}

void reload_run(struct reload *reload, const struct settings *running, const struct ledger *ledger)
{
    struct settings fresh;
    int status;
    bool parsed = options_read(&fresh, NO_EXTRAS, NULL, "", reload->argc, reload->argv, &status);
    struct route *route = parsed ? load_next_route(running, &fresh) : NULL;
    if (!route) {
        log_warning("not reloaded: the agent goes on with the config and credentials that it had");
        return;
    }
    bool has_new_token = ledger && strcmp(route->token, reload->route->token) != 0;
    uint64_t batches = ledger ? ledger->classes[BATCH_MEASUREMENTS].batches_received : 0;
    route_free(reload->route);
    reload->route = route;
    /* A courier that has died needs no telling: its successor inherits the route. */
    struct live_settings live = {fresh.labels, fresh.interval_ns, fresh.quiet_interval_ns,
                                 .has_new_token = has_new_token};
    memcpy(live.destination, fresh.collector.text, sizeof(live.destination));
    reload->live = live;
    reload->has_changed = true;
    bool is_taken = write(reload->changes_fd, &live, sizeof(live)) > 0;
    if (has_new_token)
        await_delivery(ledger, batches);
    if (!is_taken || route_send(route, reload->routes) == -EAGAIN) {
        log_warning("the sampler or the courier is not taking the new config; send SIGHUP again later");
        return;
    }
    char fixed[512];
    options_list_fixed_changes(running, &fresh, fixed, sizeof(fixed));
    if (fixed[0])
        log_warning("reloaded, but a restart is needed to change %s", fixed);
    else
        log_info("reloaded the config and credentials");
}
