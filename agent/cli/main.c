#include "agent/cli/commands.h"
#include "common/flags.h"

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"run", "Sample the whole box, and send batches to a collector or a file", command_run},
        {"check", "Show what this box supports, and the remedy for what it lacks", command_check},
        {"plan", "Show how `run` would divide its memory, and group its counters", command_plan},
        {"replay", "Feed a perf.data file through the same pipeline", command_replay},
        {"status", "Show the health of the agent that is running", command_status},
        {"top", "Show a live view in the terminal, with no collector", command_top},
        {0},
    };
    return commands_run("perfmote", "Always-on profiling for boxes too small for a profiler.", commands, argc,
                        argv);
}
