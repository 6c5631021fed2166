/* The collector's address. */
#pragma once

#include "common/error.h"

struct url {
    char text[256];
    char host[248]; /* "" if no collector was given */
    char port[6];
    char authority[248]; /* as the Host header has it */
    char prefix[256];    /* what comes before /v1/batches */
};

int url_parse(struct url *url, const char *text, struct error *error);
