#include "agent/courier/certificate.h"

#include <string.h>

int __wrap_mbedtls_x509_crt_parse_der(mbedtls_x509_crt *chain, const unsigned char *der, size_t size);

/* The library heeds a refusal only if the extension is critical. */
static int screen_extension(void *unused, const mbedtls_x509_crt *certificate, const mbedtls_x509_buf *oid,
                            int critical, const unsigned char *start, const unsigned char *end)
{
    (void)unused, (void)certificate, (void)critical, (void)start, (void)end;
    return MBEDTLS_OID_CMP(MBEDTLS_OID_NAME_CONSTRAINTS, oid) == 0 ? 0 : CERTIFICATE_UNKNOWN_EXTENSION;
}

int certificate_parse(mbedtls_x509_crt *chain, const uint8_t *der, size_t size)
{
    return mbedtls_x509_crt_parse_der_with_ext_cb(chain, der, size, false, screen_extension, NULL);
}

int certificate_parse_copy(mbedtls_x509_crt *chain, const uint8_t *der, size_t size)
{
    return mbedtls_x509_crt_parse_der_with_ext_cb(chain, der, size, true, screen_extension, NULL);
}

/* The handshake has no setting that would give it the callback. */
int __wrap_mbedtls_x509_crt_parse_der(mbedtls_x509_crt *chain, const unsigned char *der, size_t size)
{
    return certificate_parse_copy(chain, der, size);
}
