#include "collector/model/cgroup_path.h"

#include <string.h>

bool cgroup_path_is_within(const char *path, const char *wanted)
{
    if (!wanted)
        return true;
    wanted += strspn(wanted, "/");
    size_t size = strlen(wanted);
    while (size && wanted[size - 1] == '/')
        size--;
    if (*path++ != '/')
        return false;
    return !size || (strncmp(path, wanted, size) == 0 && (!path[size] || path[size] == '/'));
}
