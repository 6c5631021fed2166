/* Finds the full name of the program or script that a process was started as. */
#pragma once

#include "agent/files/files.h"

/* `name` comes with what the kernel called the process at its exec, or "". It is left so if the process has
 * gone. */
void process_name_read(struct files *files, uint32_t pid, char name[PROCESS_NAME_BYTES]);
