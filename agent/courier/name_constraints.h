/* The names that an authority may sign for (RFC 5280, 4.2.1.10), which mbedTLS does not check. Constraints on
 * DNS names, IP addresses and directory names are enforced, whether they are critical or not. */
#pragma once

#include <mbedtls/x509_crt.h>

#include "common/error.h"

enum name_verdict {
    NAME_ALLOWED,
    NAME_NOT_PERMITTED,
    NAME_EXCLUDED,
    NAME_UNCHECKED, /* critical constraints apply to it, and it is of another form, such as a URI */
    NAME_CONSTRAINTS_UNREADABLE,
};

/* In words, since the certificates may be gone by the time that it is reported. */
struct name_breach {
    enum name_verdict verdict;
    char name[96];
    char authority[65];
};

/* Whether the names of a certificate below the authority are within its constraints. For a server's own
 * certificate give the host that it is taken for, and otherwise NULL. The breach is written only if not. */
bool name_constraints_allow(const mbedtls_x509_crt *authority, const mbedtls_x509_crt *certificate,
                            const char *host, struct name_breach *breach);

void name_constraints_explain(const struct name_breach *breach, struct error *error);
