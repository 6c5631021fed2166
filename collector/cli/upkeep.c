/* `backup`, `salvage`, `compact` and `copy`. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/cli/commands.h"
#include "collector/cli/store_flags.h"
#include "collector/salvage/salvage.h"
#include "collector/store/keeper.h"
#include "common/clock.h"
#include "common/log.h"

static int refuse(const char *fault)
{
    log_error("%s", fault);
    return EXIT_USAGE;
}

static int finish(int result, const struct error *error)
{
    if (result < 0)
        log_error("%s", error->text);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* For a command that takes a store and a new folder. If it returns NULL, the command ends with the status. */
static const char *read_folders(const char *usage, bool takes_clickhouse, int argc, char **argv,
                                struct store_place *place, int *status)
{
    struct command_line line = {
        .usage = usage,
        .sets = &(struct flag_set){.flags = place_flags, .target = place},
        .set_count = 1,
        .takes_operands = true,
    };
    line.sets->withheld = takes_clickhouse ? 0 : flags_bit(line.sets, "clickhouse");
    if (!flags_parse(&line, argc, argv, status))
        return NULL;
    if (!place_conflict(place) && line.operand_count == 1 && *line.operands[0])
        return line.operands[0];
    *status = refuse("give a store and a folder for its copy: --data DIR NEW_DIR");
    return NULL;
}

/* The folder has its name only once it is whole. */
static int back_up_clickhouse(struct store *store, const char *folder, struct error *error)
{
    struct buffer draft = {0};
    struct store *copy = NULL;
    int result = 0;
    size_t length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    buffer_print(&draft, "%.*s.unfinished", (int)length, folder);
    if (rmdir(folder) < 0 && errno != ENOENT)
        result = error_set(error, errno, "cannot use %s: %m. Give a new folder", folder);
    else if (access(buffer_text(&draft), F_OK) == 0)
        result = error_set(error, EEXIST, "%s is left from a backup that was cut short; remove it",
                           buffer_text(&draft));
    result = result < 0 ? result
                        : store_open(&copy, &(struct store_place){.folder = buffer_text(&draft)}, STORE_WRITE,
                                     error);
    result = result < 0 ? result : store_copy_from_clickhouse(store, copy, error);
    store_close(copy);
    if (result == 0 && rename(buffer_text(&draft), folder) < 0)
        result = error_set(error, errno, "cannot rename %s: %m", buffer_text(&draft));
    buffer_free(&draft);
    return result;
}

int command_backup(int argc, char **argv)
{
    struct store_place place = {0};
    int status;
    const char *copy = read_folders(
        "Usage: perfmote-collector backup (--data DIR | --clickhouse URL) NEW_DIR\n\n"
        "Checks a store and copies it, even while it is served. NEW_DIR is then a store for --data.",
        true, argc, argv, &place, &status);
    if (!copy)
        return status;
    struct store *store;
    struct error error;
    int result = store_open(&store, &place, STORE_READ, &error);
    result = result < 0     ? result
             : place.folder ? store_backup(store, copy, &error)
                            : back_up_clickhouse(store, copy, &error);
    store_close(store);
    if (result == 0)
        printf("%s is now a copy of %s\n", copy, place.folder ? place.folder : "the store in ClickHouse");
    return finish(result, &error);
}

int command_salvage(int argc, char **argv)
{
    struct store_place place = {0};
    int status;
    const char *copy = read_folders(
        "Usage: perfmote-collector salvage --data DIR NEW_DIR\n\n"
        "Makes a store in NEW_DIR of all that can still be read of a damaged one. Stop `serve` first.",
        false, argc, argv, &place, &status);
    if (!copy)
        return status;
    struct salvaged salvaged;
    struct error error;
    int result = salvage(place.folder, copy, &salvaged, &error);
    if (result == 0)
        printf("%lld batches of measurements and events are in %s; %lld damaged pages or rows were passed "
               "over.\n"
               "`query health` shows the batches that are missing, and `query modules` the builds that have "
               "lost their names\n",
               (long long)salvaged.batches, copy, (long long)salvaged.damaged);
    return finish(result, &error);
}

int command_compact(int argc, char **argv)
{
    struct store_place place = {0};
    static const struct flag own_flags[] = {
        {"scrub", NULL, "Then write the store anew, so that its files hold nothing that was deleted",
         flag_set_switch, 0, false},
        {0}};
    bool scrubs = false;
    struct store_policy policy = POLICY_DEFAULTS;
    struct flag_set sets[] = {{.flags = place_flags, .target = &place},
                              {.flags = policy_flags, .target = &policy},
                              {.flags = own_flags, .target = &scrubs}};
    struct command_line line = {
        .usage = "Usage: perfmote-collector compact --data DIR [FLAGS]\n\n"
                 "Does now what `serve` does in the background: rolls data up, and deletes what is not to be "
                 "kept.",
        .sets = sets,
        .set_count = COUNT_OF(sets),
    };
    int status;
    policy.settle_ns = 0;
    if (!flags_parse(&line, argc, argv, &status))
        return status;
    const char *conflict = policy_conflict(&policy, &place);
    if (conflict)
        return refuse(conflict);
    struct store *store;
    struct error error;
    struct store_tidied tidied = {0};
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    int result = store_open(&store, &place, STORE_TIDY, &error);
    for (bool more = result == 0; more; more = result > 0)
        result = store_tidy(store, &policy, now_ns, &tidied, &error);
    if (result == 0 && scrubs)
        result = store_scrub(store, &error);
    store_close(store);
    keeper_report_losses(&policy, &tidied);
    if (result == 0)
        printf("%lld roll-ups made, %lld left without their detail, %lld batches and %lld tables deleted\n",
               (long long)tidied.rollups, (long long)tidied.thinned,
               (long long)tidied.expired + tidied.evicted + tidied.audit_evicted, (long long)tidied.tables);
    return finish(result, &error);
}

int command_copy(int argc, char **argv)
{
    struct store_place place = {0};
    struct command_line line = {
        .usage = "Usage: perfmote-collector copy --data DIR --clickhouse URL\n\n"
                 "Copies a folder's store to ClickHouse. What is already there still counts once.",
        .sets = &(struct flag_set){.flags = place_flags, .target = &place},
        .set_count = 1,
    };
    int status;
    if (!flags_parse(&line, argc, argv, &status))
        return status;
    if (!place.folder || !place.clickhouse)
        return refuse("give both stores: copy --data DIR --clickhouse URL");
    struct store *source;
    struct store *target = NULL;
    struct error error;
    int64_t batches = 0;
    int result = store_open(&source, &(struct store_place){.folder = place.folder}, STORE_READ, &error);
    result = result < 0 ? result : store_open(&target, &place, STORE_WRITE, &error);
    result = result < 0 ? result : store_copy_to_clickhouse(source, target, &batches, &error);
    store_close(source);
    store_close(target);
    if (result == 0)
        printf("%lld batches copied\n", (long long)batches);
    return finish(result, &error);
}
