#include "collector/access/minting.h"

#include <arpa/inet.h>
#include <errno.h>
#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <string.h>

#include "common/text.h"

/* A box's clock may be at any date, and nobody can log in to renew what it trusts. RFC 5280 reads this end as
 * none. */
#define VALID_FROM ((time_t)0)
#define VALID_UNTIL ((time_t)253402300799)

int mint_token(struct token_text *token, struct error *error)
{
    uint8_t bytes[sizeof(token->text) / 2];
    int code = gnutls_rnd(GNUTLS_RND_KEY, bytes, sizeof(bytes));
    if (code < 0)
        return error_set(error, EIO, "cannot make a token: %s", gnutls_strerror(code));
    text_to_hex(token->text, bytes, sizeof(bytes));
    return 0;
}

static int add_name(gnutls_x509_crt_t certificate, const char *name)
{
    uint8_t address[16];
    unsigned size = inet_pton(AF_INET, name, address) == 1    ? 4
                    : inet_pton(AF_INET6, name, address) == 1 ? 16
                                                              : 0;
    if (size)
        return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_IPADDRESS, address, size,
                                                    GNUTLS_FSAN_APPEND);
    return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, name, (unsigned)strlen(name),
                                                GNUTLS_FSAN_APPEND);
}

static int fill_in(gnutls_x509_crt_t certificate, gnutls_x509_privkey_t key, const char *const *names,
                   size_t count)
{
    uint8_t serial[16];
    char subject[64] = "CN=perfmote collector ";
    int code = gnutls_rnd(GNUTLS_RND_NONCE, serial, sizeof(serial));
    serial[0] = (serial[0] & 0x3f) | 0x40;
    text_to_hex(subject + strlen(subject), serial + 1, 4);
    for (size_t i = 0; code >= 0 && i < count; i++)
        code = add_name(certificate, names[i]);
    if (code < 0 || (code = gnutls_x509_crt_set_version(certificate, 3)) < 0 ||
        (code = gnutls_x509_crt_set_serial(certificate, serial, sizeof(serial))) < 0 ||
        (code = gnutls_x509_crt_set_dn(certificate, subject, NULL)) < 0 ||
        (code = gnutls_x509_crt_set_activation_time(certificate, VALID_FROM)) < 0 ||
        (code = gnutls_x509_crt_set_expiration_time(certificate, VALID_UNTIL)) < 0 ||
        (code = gnutls_x509_crt_set_basic_constraints(certificate, false, -1)) < 0 ||
        (code = gnutls_x509_crt_set_key_purpose_oid(certificate, GNUTLS_KP_TLS_WWW_SERVER, false)) < 0 ||
        (code = gnutls_x509_crt_set_key(certificate, key)) < 0)
        return code;
    return gnutls_x509_crt_sign2(certificate, certificate, key, GNUTLS_DIG_SHA256, 0);
}

int mint_certificate(const char *const *names, size_t count, struct buffer *certificate, struct buffer *key,
                     struct error *error)
{
    gnutls_x509_privkey_t secret = NULL;
    gnutls_x509_crt_t made = NULL;
    gnutls_datum_t texts[2] = {0};
    int code;
    if ((code = gnutls_x509_privkey_init(&secret)) >= 0 && (code = gnutls_x509_crt_init(&made)) >= 0 &&
        (code = gnutls_x509_privkey_generate(secret, GNUTLS_PK_ECDSA,
                                             GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0)) >= 0 &&
        (code = fill_in(made, secret, names, count)) >= 0 &&
        (code = gnutls_x509_crt_export2(made, GNUTLS_X509_FMT_PEM, &texts[0])) >= 0)
        code = gnutls_x509_privkey_export2(secret, GNUTLS_X509_FMT_PEM, &texts[1]);
    buffer_append(certificate, texts[0].data, texts[0].size);
    buffer_append(key, texts[1].data, texts[1].size);
    gnutls_free(texts[0].data);
    gnutls_free(texts[1].data);
    gnutls_x509_crt_deinit(made);
    gnutls_x509_privkey_deinit(secret);
    return code < 0 ? error_set(error, EIO, "cannot make a certificate: %s", gnutls_strerror(code)) : 0;
}
