/* The flags of `serve`. */
#pragma once

#include "collector/access/access.h"
#include "collector/store/store.h"
#include "collector/web/server_limits.h"

struct address {
    char host[256]; /* "" for every interface */
    char port[8];
};

struct serve_options {
    struct address listen;
    struct store_place place;
    struct store_policy policy;
    struct buffer symbols; /* of const char * */
    struct access_files files;
    const char *keys;
    struct buffer key_paths[3];
    bool no_auth;
    struct server_limits limits;
};

/* Fills in the defaults, and returns as flags_parse does. Free them whatever the result. */
bool serve_options_read(struct serve_options *options, int argc, char **argv, int *status);
void serve_options_free(struct serve_options *options);
