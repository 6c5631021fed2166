/* Parses certificates as mbedTLS does, but lets critical name constraints through, since the agent enforces
 * those itself. The server's chain comes this way too: the agent is linked with --wrap. */
#pragma once

#include <mbedtls/oid.h>
#include <mbedtls/x509_crt.h>

#include "common/base.h"

/* What parsing returns for any other critical extension that the library does not know. */
#define CERTIFICATE_UNKNOWN_EXTENSION (MBEDTLS_ERR_X509_INVALID_EXTENSIONS + MBEDTLS_ERR_OID_NOT_FOUND)
#define CERTIFICATE_UNKNOWN_EXTENSION_TEXT                                                                   \
    "a critical extension that the agent does not know. Issue one in which only basic constraints, key "     \
    "usages, alternative names and name constraints are critical"

/* Both add to the chain, and return an mbedTLS code. With the first, the bytes must outlast the chain. */
int certificate_parse(mbedtls_x509_crt *chain, const uint8_t *der, size_t size);
int certificate_parse_copy(mbedtls_x509_crt *chain, const uint8_t *der, size_t size);
