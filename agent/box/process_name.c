#include "agent/box/process_name.h"

#include <stdio.h>
#include <unistd.h>

#include "agent/files/process_job.h"
#include "agent/pipeline/attribute/tasks.h"
#include "common/text.h"

enum {
    TEXT_BYTES = 512,
    NAMING_ARGUMENTS = 3, /* an interpreter, its flags, and its script */
};

static char *last_part(char *path)
{
    char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* A script, an applet or a link has its name among the first arguments. Only one that starts with the
 * kernel's name for the process is taken, so no other part of a command line leaves the box. */
static bool find_in_arguments(struct files *files, uint32_t pid, const char *comm,
                              char name[PROCESS_NAME_BYTES])
{
    char text[TEXT_BYTES];
    size_t size = files_read_arguments(files, pid, text, sizeof(text));
    char *next = text + (*text == '-'); /* a login shell */
    for (int i = 0; i < NAMING_ARGUMENTS && next < text + size; i++) {
        char *argument = next;
        next += strlen(next) + 1;
        argument[strcspn(argument, " :")] = '\0'; /* a daemon may have written its state there */
        if (comm_is_of(comm, last_part(argument))) {
            text_copy(name, PROCESS_NAME_BYTES, last_part(argument));
            return true;
        }
    }
    return false;
}

void process_name_read(struct files *files, uint32_t pid, char name[PROCESS_NAME_BYTES])
{
    char comm[COMM_BYTES];
    char link[32];
    char path[TEXT_BYTES] = "";
    text_copy(comm, sizeof(comm), name);
    snprintf(link, sizeof(link), "/proc/%u/exe", pid);
    if (readlink(link, path, sizeof(path) - 1) <= 0 || (!*comm && !procfs_comm(pid, pid, comm)))
        return;
    char *deleted = strstr(path, " (deleted)");
    if (deleted)
        *deleted = '\0';
    /* If neither agrees, the main thread has been renamed. */
    if (comm_is_of(comm, last_part(path)) || (!find_in_arguments(files, pid, comm, name) && !*name))
        text_copy(name, PROCESS_NAME_BYTES, last_part(path));
}
