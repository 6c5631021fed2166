#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/access/minting.h"
#include "collector/cli/commands.h"
#include "common/flags.h"
#include "common/log.h"
#include "common/units.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

static const char usage[] =
    "Usage: perfmote-collector init DIR --name HOST [--port N]\n\n"
    "Writes a certificate, its key, tokens, and in DIR/box all that a box needs. It never overwrites.";

enum file {
    CERTIFICATE,
    KEY,
    TOKENS,
    READER_TOKEN,
    OPERATOR_TOKEN,
    BOX_CONFIG,
    BOX_CERTIFICATE,
    BOX_TOKEN,
    FILES,
};

static const char *const file_names[FILES] = {
    KEYS_CERTIFICATE,          KEYS_KEY,   KEYS_TOKENS, "reader.token", "operator.token", "box/perfmote.conf",
    ("box/" KEYS_CERTIFICATE), "box/token"};

struct wishes {
    struct buffer names; /* of const char * */
    uint64_t port;
};

static int add_name(void *field, const char *value, struct error *error)
{
    uint8_t address[16];
    if ((!*value || value[strspn(value, NAME_LETTERS)] || strlen(value) > 253) &&
        inet_pton(AF_INET6, value, address) != 1)
        return error_set(error, EINVAL,
                         "'%s' is not a host name or an address; give it bare, as in collector.example, and "
                         "a port with --port",
                         value);
    *BUFFER_PUSH(field, const char *) = value;
    return 0;
}

static int set_port(void *field, const char *value, struct error *error)
{
    return units_parse_count(value, 1, UINT16_MAX, field, error);
}

static const struct flag flags[] = {
    {"name", "HOST", "The name or address by which boxes reach the collector; repeatable", add_name,
     offsetof(struct wishes, names), true},
    {"port", "N", "The port for the box's config (7650)", set_port, offsetof(struct wishes, port), false},
    {0},
};

static int compose(struct buffer texts[FILES], struct wishes *wishes, const char *url, struct error *error)
{
    static const char *const own_names[] = {"localhost", "127.0.0.1", "::1"};
    static const struct {
        const char *role;
        enum file file;
    } tokens[] = {{"box", BOX_TOKEN}, {"reader", READER_TOKEN}, {"operator", OPERATOR_TOKEN}};
    buffer_print(&texts[TOKENS], "# One a line. `openssl rand -hex 24` makes another, and SIGHUP has the "
                                 "collector read them again.\n");
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        struct token_text token;
        if (mint_token(&token, error) < 0)
            return -EIO;
        buffer_print(&texts[TOKENS], "%s %s\n", token.text, tokens[i].role);
        buffer_print(&texts[tokens[i].file], "%s\n", token.text);
    }
    buffer_print(&texts[BOX_CONFIG],
                 "# {dir} is this file's folder.\ncollector = %s\nca = {dir}/" KEYS_CERTIFICATE
                 "\ntoken-file = {dir}/token\n",
                 url);
    buffer_append(&wishes->names, (const void *)own_names, sizeof(own_names));
    int result =
        mint_certificate(BUFFER_ITEMS(&wishes->names, const char *),
                         BUFFER_COUNT(&wishes->names, const char *), &texts[CERTIFICATE], &texts[KEY], error);
    buffer_append(&texts[BOX_CERTIFICATE], texts[CERTIFICATE].bytes, texts[CERTIFICATE].size);
    return result;
}

/* On failure nothing of it is left, and errno has the cause. */
static bool write_new(int folder_fd, enum file file, const struct buffer *text)
{
    bool is_public = file == CERTIFICATE || file == BOX_CERTIFICATE;
    int fd =
        openat(folder_fd, file_names[file], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_public ? 0644 : 0600);
    if (fd < 0)
        return false;
    errno = ENOSPC; /* of a short write */
    bool is_whole = write(fd, text->bytes, text->size) == (ssize_t)text->size && fsync(fd) == 0;
    close(fd);
    if (!is_whole)
        unlinkat(folder_fd, file_names[file], 0);
    return is_whole;
}

/* All of them or none. */
static int write_files(const char *folder, const struct buffer texts[FILES], struct error *error)
{
    int folder_fd =
        mkdir(folder, 0700) == 0 || errno == EEXIST ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder_fd < 0)
        return error_set(error, errno,
                         "cannot make the folder %s: %m; give one in a folder that can be written", folder);
    bool made_box = mkdirat(folder_fd, "box", 0700) == 0;
    enum file file = 0;
    while (file < FILES && write_new(folder_fd, file, &texts[file]))
        file++;
    int result =
        file == FILES
            ? 0
            : error_set(error, EIO, "cannot write %s/%s: %m. Nothing has been changed; give a new folder",
                        folder, file_names[file]);
    while (result < 0 && file > 0)
        unlinkat(folder_fd, file_names[--file], 0);
    if (result < 0 && made_box)
        unlinkat(folder_fd, "box", AT_REMOVEDIR);
    close(folder_fd);
    return result;
}

static int initialise(const char *folder, struct wishes *wishes)
{
    const char *host = *BUFFER_ITEMS(&wishes->names, const char *);
    bool is_ipv6 = strchr(host, ':');
    char url[300];
    snprintf(url, sizeof(url), "https://%s%s%s:%u", is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "",
             (unsigned)wishes->port);
    struct buffer texts[FILES] = {0};
    struct error error;
    bool is_done = compose(texts, wishes, url, &error) == 0 && write_files(folder, texts, &error) == 0;
    for (size_t i = 0; i < FILES; i++)
        buffer_free(&texts[i]);
    if (!is_done) {
        log_error("%s", error.text);
        return EXIT_FAILURE;
    }
    printf("Start the collector:\n  perfmote-collector serve --keys %1$s --data data --listen %2$s:%3$u\n"
           "Copy the folder %1$s/box to each box, and there:\n  perfmote run --config box/perfmote.conf\n"
           "Open %4$s, and sign in with the token in %1$s/reader.token. Or:\n"
           "  perfmote-collector query fleet --url %4$s --ca %1$s/" KEYS_CERTIFICATE
           " --token-file %1$s/reader.token\n",
           folder, is_ipv6 ? "[::]" : "0.0.0.0", (unsigned)wishes->port, url);
    return EXIT_SUCCESS;
}

int command_init(int argc, char **argv)
{
    struct wishes wishes = {.port = 7650};
    struct command_line line = {.usage = usage,
                                .sets = &(struct flag_set){.flags = flags, .target = &wishes},
                                .set_count = 1,
                                .takes_operands = true};
    int status;
    if (flags_parse(&line, argc, argv, &status)) {
        bool is_complete = line.operand_count == 1 && wishes.names.size;
        if (!is_complete)
            log_error(
                "give a new folder, and the name by which boxes reach the collector: init DIR --name HOST");
        status = is_complete ? initialise(line.operands[0], &wishes) : EXIT_USAGE;
    }
    buffer_free(&wishes.names);
    return status;
}
