/* The names under which the collector may be read. A web page can point its own name at 127.0.0.1 and then
 * read what answers there as its own site (DNS rebinding), but its browser still says that name in `Host`. */
#pragma once

#include "collector/base/buffer.h"
#include "common/error.h"

/* Zero-initialised, it allows every name. */
struct host_names {
    bool are_checked;
    struct buffer given; /* of const char *, which must outlast it */
};

/* The setter of --allow-host. It turns the check on. */
int host_names_add(void *names, const char *value, struct error *error);

/* `host` is the header's value, or NULL. An address and `localhost` always pass, as no stranger's site has
 * those. Ports and case do not count. */
bool host_names_allow(const struct host_names *names, const char *host, struct error *error);
