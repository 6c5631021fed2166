#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/base/json_fields.h"
#include "collector/cli/commands.h"
#include "collector/cli/remote.h"
#include "collector/cli/store_flags.h"
#include "collector/export/listing.h"
#include "collector/orders/deletion.h"
#include "common/log.h"

static const char usage[] = "Usage: perfmote-collector delete (--data DIR | --clickhouse URL | --url URL)\n"
                            "           (--device NAME | --label KEY=VALUE) [--yes] [FLAGS]\n\n"
                            "Removes a device's or a label's data for good.";

static void tell(struct buffer *answer, const struct deletion *deletion)
{
    static const struct column columns[] = {
        {"DEVICE", "device"},
        {"RUNS", "runs"},
        {"BATCHES", "batches"},
        {"SAMPLES", "samples"},
        {"EVENTS", "events"},
        {"FROM", "from"},
        {"TO", "to"},
        {"STILL REPORTING", "reporting"},
        {0},
    };
    struct buffer table = {0};
    json_t *rows = json_array();
    bool any_reports = false;
    for (char *rest = (char *)buffer_text(answer), *line; (line = strsep(&rest, "\n")) && *line;) {
        json_t *row = json_loads(line, 0, NULL);
        any_reports |= json_is_true(json_object_get(row, "reporting"));
        json_array_append_new(rows, row);
    }
    listing_write(&table, rows, columns, "");
    printf("%s\n%s\n", buffer_text(&table),
           deletion->is_confirmed ? "That has been deleted."
                                  : "That would go. Nothing has been deleted; --yes does it.");
    if (!deletion->drops_tables)
        printf("The symbol tables that it has sent stay%s.\n",
               deletion->is_confirmed ? "" : ", unless --drop-tables is given in the same deletion");
    if (any_reports)
        printf(
            "A box that goes on reporting is stored anew. Stop its agent, or take its token away, first.\n");
    json_decref(rows);
    buffer_free(&table);
}

static int run(const struct deletion *deletion, const struct store_place *place, const struct remote *remote,
               const char *parameters, struct buffer *answer, struct error *error)
{
    if (!!place->folder + !!place->clickhouse + !!remote->url != 1)
        return error_set(error, EINVAL,
                         "say where the data is, with one of --data DIR, --clickhouse URL and --url URL");
    if (deletion_check(deletion, error) < 0)
        return -EINVAL;
    if (remote->url)
        return remote_query(remote, "delete", parameters, answer, error);
    const struct passwd *user = getpwuid(getuid());
    char name[128];
    snprintf(name, sizeof(name), "%s (uid %u) at the store", user ? user->pw_name : "a user", getuid());
    return deletion_run(deletion, place, name, answer, error);
}

int command_delete(int argc, char **argv)
{
    static const struct flag own_flags[] = {
        {"json", NULL, "Print a line of JSON for each device", flag_set_switch, 0, false}, {0}};
    struct store_place place = {0};
    struct remote remote = {.posts = true};
    struct deletion deletion = {0};
    struct buffer parameters = {0};
    struct buffer answer = {0};
    bool as_json = false;
    struct flag_set sets[] = {
        {.flags = place_flags, .target = &place},
        {.flags = remote_flags, .target = &remote},
        {.flags = deletion_flags,
         .target = &deletion,
         .observe = remote_note_parameter,
         .observer = &parameters},
        {.flags = own_flags, .target = &as_json},
    };
    struct error error;
    int status;
    if (flags_parse(&(struct command_line){.usage = usage, .sets = sets, .set_count = COUNT_OF(sets)}, argc,
                    argv, &status)) {
        int result = run(&deletion, &place, &remote, buffer_text(&parameters), &answer, &error);
        status = command_status(result);
        if (result < 0)
            log_error("%s", error.text);
        else if (as_json)
            fputs(buffer_text(&answer), stdout);
        else
            tell(&answer, &deletion);
    }
    json_decref(deletion.labels);
    buffer_free(&parameters);
    buffer_free(&answer);
    return status;
}
