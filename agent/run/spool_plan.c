#include "agent/run/spool_plan.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/statfs.h>

#include "agent/run/state_dir.h"

/* Of the nearest folder that exists, since that is where the rest would be made. */
static bool is_in_ram(const char *state_dir)
{
    char path[SETTING_PATH_BYTES + 16];
    struct statfs disk;
    snprintf(path, sizeof(path), "%s%s/" STATE_SPOOL_NAME, state_dir[0] == '/' ? "/." : "./", state_dir);
    while (statfs(path, &disk) < 0) {
        char *slash = strrchr(path, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    return (uint32_t)disk.f_type == TMPFS_MAGIC || (uint32_t)disk.f_type == RAMFS_MAGIC;
}

struct spool_plan spool_plan_make(const struct settings *settings)
{
    if (settings->output[0] || !settings->spool_bytes)
        return (struct spool_plan){0};
    bool in_ram = is_in_ram(settings->state_dir);
    return (struct spool_plan){
        in_ram && !settings->spool_bytes_given ? SPOOL_IN_RAM_BYTES : settings->spool_bytes, in_ram};
}
