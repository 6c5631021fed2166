#include "collector/ingest/import.h"

#include <stdio.h>
#include <stdlib.h>

#include "collector/cli/commands.h"
#include "collector/cli/store_flags.h"
#include "common/log.h"

int command_import(int argc, char **argv)
{
    struct store_place place = {0};
    struct command_line line = {
        .usage =
            "Usage: perfmote-collector import --data DIR FILE...\n\n"
            "Stores the batches in files that `perfmote run --output` wrote, in folders of them, in a box's\n"
            "state folder or its spool, or (-) on standard input. A batch that is already stored is left\n"
            "as it is. Exits 1 if any part was damaged.",
        .sets = &(struct flag_set){.flags = place_flags, .target = &place},
        .set_count = 1,
        .takes_operands = true,
    };
    int status;
    if (!flags_parse(&line, argc, argv, &status))
        return status;
    if (place_conflict(&place) || !line.operand_count) {
        log_error("give one store and what to put in it: import --data DIR FILE...");
        return EXIT_USAGE;
    }
    struct store *store;
    struct error error;
    if (store_open(&store, &place, STORE_WRITE, &error) < 0) {
        log_error("%s", error.text);
        return EXIT_FAILURE;
    }
    status = EXIT_SUCCESS;
    for (size_t i = 0; i < line.operand_count; i++) {
        struct import_totals totals = {0};
        int result = import_path(store, line.operands[i], &totals, &error);
        if (result < 0)
            log_error("%s", error.text);
        else
            printf("%s: %zu batches stored, %zu already there, %zu damaged parts skipped\n", line.operands[i],
                   totals.stored, totals.repeated, totals.damaged);
        if (result < 0 || totals.damaged)
            status = EXIT_FAILURE;
    }
    store_close(store);
    return status;
}
