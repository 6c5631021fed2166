/* The address of the collector, or of a proxy. */
#pragma once

#include "common/error.h"

struct url {
    char text[256]; /* never with a password */
    char host[248]; /* "" if none was given */
    char port[6];
    char authority[248]; /* as the Host header has it */
    char prefix[256];    /* what comes before /v1/batches */
    bool secure;
};

int url_parse(struct url *url, const char *text, struct error *error);

/* Reads an IPv4 or IPv6 address. Returns its size in bytes, or 0 if the text is something else. */
size_t url_address(const char *host, uint8_t address[16]);
