#include <string.h>

#include "collector/cli/commands.h"
#include "collector/debuginfo/reader.h"
#include "common/flags.h"

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"init", "Make a certificate, tokens and a box's config", command_init},
        {"serve", "Take batches from agents, and answer queries over HTTP", command_serve},
        {"import", "Take in batch files or spools", command_import},
        {"query", "Show devices, profiles, differences, counters, events, health and more", command_query},
        {"order", "Ask boxes for a higher rate, waits, growth or another event, for a time", command_order},
        {"delete", "Remove a device's or a label's data for good", command_delete},
        {"backup", "Copy a store, even while it is served", command_backup},
        {"salvage", "Keep all that can still be read of a damaged store", command_salvage},
        {"compact", "Roll a store up, and apply a retention or a cap, now", command_compact},
        {"copy", "Copy a store from a folder to ClickHouse", command_copy},
        {0},
    };
    if (argc == 2 && strcmp(argv[1], READER_COMMAND) == 0)
        return reader_run();
    return commands_run("perfmote-collector", "Stores and shows the profiles of a fleet of perfmote agents.",
                        commands, argc, argv);
}
