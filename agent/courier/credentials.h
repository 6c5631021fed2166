/* What TLS trusts and presents, read from files and checked by a process that may read them. It is plain
 * bytes and one descriptor, so it can be handed to a process that may not. */
#pragma once

#include "agent/courier/pem.h"
#include "common/error.h"

enum {
    CREDENTIALS_PATH_BYTES = 512
};

struct credential_files {
    char ca[CREDENTIALS_PATH_BYTES]; /* "" for the system's bundle */
    char cert[CREDENTIALS_PATH_BYTES];
    char key[CREDENTIALS_PATH_BYTES];
};

/* DER objects, one after the other. */
struct der_range {
    uint16_t start;
    uint16_t end;
};

struct credentials {
    /* Authorities that do not fit in `der` stay in their file, which each handshake searches. Otherwise -1.
     */
    int bundle_fd;
    struct der_range key;
    struct der_range chain;
    struct der_range authorities;
    uint16_t used;
    uint8_t der[11 * 1024];
};

/* The file that --ca stands for, or NULL if the system has none. */
const char *credentials_ca_path(const struct credential_files *files);

/* The caller closes bundle_fd, whatever the result. */
int credentials_load(struct credentials *credentials, const struct credential_files *files,
                     struct error *error);

/* Takes the first object off a range. Returns its size, or 0 at the end. */
size_t credentials_next(const struct credentials *credentials, struct der_range *range, const uint8_t **der);

/* For hiding the timing of private-key arithmetic. Unlike keys, it need not wait for the kernel's entropy. */
int credentials_blinding(void *unused, unsigned char *bytes, size_t size);
