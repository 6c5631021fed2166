/* The collector's commands. Each takes the arguments after its name, and returns an exit status. */
#pragma once

#include <errno.h>
#include <stdlib.h>

#include "common/base.h"

int command_init(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_import(int argc, char **argv);
int command_order(int argc, char **argv);
int command_query(int argc, char **argv);
int command_delete(int argc, char **argv);
int command_backup(int argc, char **argv);
int command_salvage(int argc, char **argv);
int command_compact(int argc, char **argv);
int command_copy(int argc, char **argv);

/* For a result that is an exit status already, or a negative errno. */
static inline int command_status(int result)
{
    return result >= 0 ? result : result == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
