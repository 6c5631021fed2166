#include "collector/cli/serve_options.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "collector/access/minting.h"
#include "collector/cli/store_flags.h"
#include "collector/debuginfo/library.h"
#include "common/log.h"
#include "common/units.h"

static int set_address(void *field, const char *value, struct error *error)
{
    struct address *address = field;
    const char *colon = strrchr(value, ':');
    uint64_t port;
    if (!colon || units_parse_count(colon + 1, 0, UINT16_MAX, &port, error) < 0)
        return error_set(error, EINVAL, "'%s' is not HOST:PORT; write one like 127.0.0.1:7650 or [::]:7650",
                         value);
    int brackets = *value == '[' && colon[-1] == ']';
    snprintf(address->host, sizeof(address->host), "%.*s", (int)(colon - value) - 2 * brackets,
             value + brackets);
    snprintf(address->port, sizeof(address->port), "%u", (uint16_t)port);
    return 0;
}

static int set_rate(void *field, const char *value, struct error *error)
{
    uint64_t *bytes = field;
    *bytes = 0;
    if (strcasecmp(value, "off") == 0)
        return 0;
    int result = units_parse_size(value, bytes, error);
    if (result == 0 && *bytes < KIB)
        return error_set(error, EINVAL, "'%s' is less than one batch a second; give 1K or more, or off",
                         value);
    return result;
}

static int set_count(void *field, const char *value, struct error *error)
{
    uint64_t count = 0;
    int result = units_parse_count(value, 4, 1000000, &count, error);
    *(unsigned *)field = (unsigned)count;
    return result;
}

static int set_timeout(void *field, const char *value, struct error *error)
{
    int64_t *timeout_ns = field;
    int result = units_parse_duration(value, timeout_ns, error);
    if (result == 0 && (*timeout_ns < 100 * NS_PER_MS || *timeout_ns > 3600 * NS_PER_S))
        return error_set(error, EINVAL, "'%s' is out of range; give from 100ms to 1h", value);
    return result;
}

#define FIELD(name) offsetof(struct serve_options, name), false

static const struct flag flags[] = {
    {"listen", "HOST:PORT", "Address to serve on; port 0 picks a free one (127.0.0.1:7650)", set_address,
     FIELD(listen)},
    {"symbols", "DIR", "Folder of debug files and unstripped binaries, in any layout; repeatable",
     library_add_folder, offsetof(struct serve_options, symbols), true},
    {"keys", "DIR", "A folder that `init` made; it stands for the next three flags", flag_set_text,
     FIELD(keys)},
    {"cert", "FILE", "Serve TLS with this PEM certificate chain", flag_set_text, FIELD(files.cert)},
    {"key", "FILE", "The certificate's PEM key", flag_set_text, FIELD(files.key)},
    {"token-file", "FILE", "Tokens, one a line: TOKEN, and then box, reader or operator", flag_set_text,
     FIELD(files.tokens)},
    {"client-ca", "FILE", "Authority of boxes' certificates; the common name is the device, or *",
     flag_set_text, FIELD(files.box_authority)},
    {"reader-ca", "FILE", "Authority of readers' certificates", flag_set_text, FIELD(files.reader_authority)},
    {"no-auth", NULL, "Let anyone send and read, even beyond loopback", flag_set_switch, FIELD(no_auth)},
    {"allow-host", "NAME", "A name for readers to use, beside localhost and addresses; repeatable",
     host_names_add, offsetof(struct serve_options, limits.hosts), true},
    {"device-rate", "SIZE", "Bytes a second from each device, after a burst of 30 s of it, or off (1M)",
     set_rate, FIELD(limits.device_rate_bytes)},
    {"max-connections", "N", "Open connections; more wait their turn (16384)", set_count,
     FIELD(limits.connections)},
    {"max-per-address", "N", "Open connections from one address; more are closed (4096)", set_count,
     FIELD(limits.connections_per_address)},
    {"max-waiting", "N", "Requests that wait for the disk; more get 429 (4096)", set_count,
     FIELD(limits.waiting)},
    {"request-timeout", "TIME", "For the handshake and head, and for a body to make progress (30s)",
     set_timeout, FIELD(limits.request_ns)},
    {"idle-timeout", "TIME", "From an answer to the end of the next request's head (3m)", set_timeout,
     FIELD(limits.idle_ns)},
    {0},
};

/* Those that have flags of their own stay. */
static void find_keys(struct serve_options *options)
{
    static const char *const names[] = {KEYS_CERTIFICATE, KEYS_KEY, KEYS_TOKENS};
    const char **paths[] = {&options->files.cert, &options->files.key, &options->files.tokens};
    for (size_t i = 0; options->keys && i < COUNT_OF(names); i++) {
        buffer_print(&options->key_paths[i], "%s/%s", options->keys, names[i]);
        *paths[i] = *paths[i] ? *paths[i] : buffer_text(&options->key_paths[i]);
    }
}

/* NULL if the flags fit together. */
static const char *conflict_of(const struct serve_options *options)
{
    const struct access_files *files = &options->files;
    if (!files->cert != !files->key)
        return "TLS needs both --cert FILE and --key FILE; they may name the same file";
    if (access_takes_certificates(files) && !files->cert)
        return "client certificates need TLS: give --cert FILE and --key FILE";
    if (options->no_auth && !access_is_open(files))
        return "--no-auth contradicts --token-file, --client-ca and --reader-ca; leave one side out";
    return NULL;
}

void serve_options_free(struct serve_options *options)
{
    for (size_t i = 0; i < COUNT_OF(options->key_paths); i++)
        buffer_free(&options->key_paths[i]);
    buffer_free(&options->symbols);
    buffer_free(&options->limits.hosts.given);
}

bool serve_options_read(struct serve_options *options, int argc, char **argv, int *status)
{
    *options = (struct serve_options){
        .listen = {"127.0.0.1", "7650"},
        .policy = POLICY_DEFAULTS,
        .limits = {.device_rate_bytes = MIB,
                   .connections = 16384,
                   .connections_per_address = 4096,
                   .waiting = 4096,
                   .request_ns = 30 * NS_PER_S,
                   .idle_ns = 180 * NS_PER_S},
    };
    struct flag_set sets[] = {{.flags = place_flags, .target = &options->place},
                              {.flags = flags, .target = options},
                              {.flags = policy_flags, .target = &options->policy}};
    struct command_line line = {
        .usage = "Usage: perfmote-collector serve --data DIR [FLAGS]\n\nServes until SIGTERM or SIGINT. "
                 "SIGHUP reads the tokens and certificates again.",
        .sets = sets,
        .set_count = COUNT_OF(sets),
    };
    if (!flags_parse(&line, argc, argv, status))
        return false;
    find_keys(options);
    const char *conflict = policy_conflict(&options->policy, &options->place);
    conflict = conflict ? conflict : conflict_of(options);
    if (conflict)
        log_error("%s", conflict);
    *status = EXIT_USAGE;
    return !conflict;
}
