/* Chooses the HTTP proxy, if any, that the uplink tunnels through. No error quotes a proxy's URL, since it
 * may hold a password. */
#pragma once

#include "agent/courier/url.h"

enum {
    PROXY_TEXT_BYTES = 256
};

struct proxy {
    struct url url;                                 /* its host is "" for a direct connection */
    char credentials[PROXY_TEXT_BYTES * 4 / 3 + 4]; /* for Basic authentication, in base64, or "" */
};

/* [http://][USER:PASSWORD@]HOST[:PORT], or "none". */
int proxy_parse(struct proxy *proxy, const char *text, struct error *error);

/* Takes what was given, or if that is "" asks https_proxy and no_proxy. */
int proxy_choose(struct proxy *proxy, const char *given, const struct url *collector, struct error *error);

/* Whether a list in the form of no_proxy covers the URL. */
bool proxy_list_covers(const char *list, const struct url *url);
