/* Judges a server's certificate chain for mbedTLS: finds its authority, checks its dates against a clock that
 * may never have been set, enforces its name constraints, and puts a refusal into words. */
#pragma once

#include <mbedtls/ssl.h>

#include "agent/courier/name_constraints.h"
#include "agent/courier/route.h"

struct trust {
    const struct route *route;
    bool clock_unset; /* it is behind the known time, which stands in for it */
    bool saw_unknown_extension;
    int64_t now;                    /* this and the next are dates in the form YYYYMMDDhhmmss */
    int64_t offending;              /* the limit of validity that was passed */
    const mbedtls_x509_crt *pinned; /* one of the server's that signed itself, and is in --ca byte for byte */
    const mbedtls_x509_crt *authorities[MBEDTLS_X509_MAX_VERIFY_CHAIN_SIZE]; /* above the one being judged */
    size_t authority_count;
    struct name_breach breach;
};

/* For one handshake. */
void trust_begin(struct trust *trust, const struct route *route, mbedtls_ssl_config *config);

void trust_explain(const struct trust *trust, uint32_t flags, struct error *error);

/* Whether an mbedTLS error means that the library pool was full. */
bool trust_is_out_of_memory(int code);
