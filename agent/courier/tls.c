/* The library has no accessors for the handshake's state, or for the alert that ended it. */
#define MBEDTLS_ALLOW_PRIVATE_ACCESS

#include "agent/courier/tls.h"

#include <errno.h>
#include <mbedtls/error.h>
#include <psa/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "agent/courier/certificate.h"
#include "agent/courier/trust.h"
#include "common/text.h"

enum {
    /* The library reads on through records that it ignores. A flood of those must not hold the courier. */
    READS_AT_A_TIME = 64
};

struct tls {
    mbedtls_ssl_context session;
    mbedtls_ssl_config config;
    mbedtls_x509_crt chain;
    mbedtls_pk_context key;
    struct trust trust;
    struct tls_transport transport;
    int socket_failure;
    unsigned reads;
    bool named; /* the library knows whom to expect */
};

/* The kernel is the only generator. The lookup has waited for it to be seeded. */
static int draw(void *unused, unsigned char *bytes, size_t size)
{
    (void)unused;
    return getrandom(bytes, size, GRND_NONBLOCK) == (ssize_t)size ? 0 : MBEDTLS_ERR_SSL_NO_RNG;
}

psa_status_t mbedtls_psa_external_get_random(mbedtls_psa_external_random_context_t *context, uint8_t *output,
                                             size_t output_size, size_t *output_length)
{
    *output_length = output_size;
    return draw(context, output, output_size) == 0 ? PSA_SUCCESS : PSA_ERROR_INSUFFICIENT_ENTROPY;
}

static int pass_result(struct tls *tls, ssize_t result, int waiting)
{
    if (result >= 0 || result == -EAGAIN)
        return result >= 0 ? (int)result : waiting;
    tls->socket_failure = (int)result;
    return MBEDTLS_ERR_ERROR_GENERIC_ERROR;
}

static int send_record(void *context, const unsigned char *bytes, size_t size)
{
    struct tls *tls = context;
    return pass_result(tls, tls->transport.send(tls->transport.context, bytes, size),
                       MBEDTLS_ERR_SSL_WANT_WRITE);
}

static int receive_record(void *context, unsigned char *bytes, size_t capacity)
{
    struct tls *tls = context;
    if (++tls->reads % READS_AT_A_TIME == 0)
        return MBEDTLS_ERR_SSL_WANT_READ;
    return pass_result(tls, tls->transport.receive(tls->transport.context, bytes, capacity),
                       MBEDTLS_ERR_SSL_WANT_READ);
}

static const char *meaning_of_alert(uint8_t alert, bool has_certificate)
{
    if (alert == MBEDTLS_SSL_ALERT_MSG_PROTOCOL_VERSION)
        return "It must speak TLS 1.2 or 1.3";
    bool about_certificate =
        alert == MBEDTLS_SSL_ALERT_MSG_CERT_REQUIRED ||
        (alert >= MBEDTLS_SSL_ALERT_MSG_NO_CERT && alert <= MBEDTLS_SSL_ALERT_MSG_ACCESS_DENIED &&
         alert != MBEDTLS_SSL_ALERT_MSG_ILLEGAL_PARAMETER);
    if (about_certificate)
        return has_certificate ? "It does not accept this box's certificate; check --cert"
                               : "It wants a client certificate; give --cert and --key";
    return "It may want a client certificate, or lack ECDHE with AES-GCM or ChaCha20";
}

static int translate(const struct tls *tls, int code, struct error *error)
{
    uint32_t flags = mbedtls_ssl_get_verify_result(&tls->session);
    if (code >= 0)
        return code;
    if (code == MBEDTLS_ERR_SSL_WANT_READ || code == MBEDTLS_ERR_SSL_WANT_WRITE)
        return -EAGAIN;
    if (code == MBEDTLS_ERR_SSL_CONN_EOF || code == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY)
        return -ECONNRESET;
    if (code == MBEDTLS_ERR_ERROR_GENERIC_ERROR && tls->socket_failure)
        return tls->socket_failure;
    if (code == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE)
        error_write(error, "it refused the TLS session with alert %d. %s", tls->session.in_msg[1],
                    meaning_of_alert(tls->session.in_msg[1], tls->chain.version));
    else if (trust_is_out_of_memory(code))
        error_write(error, "TLS ran out of its share of memory. Have the server send a shorter chain");
    else if (code == CERTIFICATE_UNKNOWN_EXTENSION)
        error_write(error, "a certificate in its chain has " CERTIFICATE_UNKNOWN_EXTENSION_TEXT);
    else if (flags && flags != UINT32_MAX)
        trust_explain(&tls->trust, flags, error);
    else if (code == MBEDTLS_ERR_SSL_INVALID_RECORD)
        error_write(
            error, "what it sends is not TLS. Check the port, and whether the URL should start with http://");
    else
        error_write(error,
                    "TLS failed with mbedTLS error -%#x. The server needs TLS 1.2 or 1.3, and an RSA or "
                    "ECDSA certificate",
                    (unsigned)-code);
    return -EPROTO;
}

static int present_identity(struct tls *tls, const struct credentials *credentials)
{
    struct der_range range = credentials->key;
    const uint8_t *der;
    size_t size = credentials_next(credentials, &range, &der);
    if (!size)
        return 0;
    int code = mbedtls_pk_parse_key(&tls->key, der, size, NULL, 0, credentials_blinding, NULL);
    for (range = credentials->chain; code == 0 && (size = credentials_next(credentials, &range, &der));)
        code = certificate_parse(&tls->chain, der, size);
    return code ? code : mbedtls_ssl_conf_own_cert(&tls->config, &tls->chain, &tls->key);
}

static int name_server(struct tls *tls)
{
    const struct url *url = &tls->trust.route->collector;
    char name[sizeof(url->host)];
    text_copy(name, sizeof(name), url->host);
    if (name[strlen(name) - 1] == '.')
        name[strlen(name) - 1] = '\0';
    int code = mbedtls_ssl_set_hostname(&tls->session, name);
    tls->named = code == 0;
    return code;
}

static int set_up(struct tls *tls, const struct route *route)
{
    if (psa_crypto_init() != PSA_SUCCESS)
        return MBEDTLS_ERR_SSL_ALLOC_FAILED;
    int code = mbedtls_ssl_config_defaults(&tls->config, MBEDTLS_SSL_IS_CLIENT, MBEDTLS_SSL_TRANSPORT_STREAM,
                                           MBEDTLS_SSL_PRESET_DEFAULT);
    mbedtls_ssl_conf_rng(&tls->config, draw, NULL);
    trust_begin(&tls->trust, route, &tls->config);
    if (code || (code = mbedtls_ssl_setup(&tls->session, &tls->config)) ||
        (code = present_identity(tls, &route->credentials)))
        return code;
    mbedtls_ssl_set_bio(&tls->session, tls, send_record, receive_record, NULL);
    /* The library sends as SNI the name that it checks, and SNI may not be an address. So it learns an
     * address only once the hello is out. Until it has been told, it refuses to verify anything. */
    return url_address(route->collector.host, (uint8_t[16]){0}) ? 0 : name_server(tls);
}

int tls_open(struct tls **tls, const struct route *route, struct tls_transport transport, struct error *error)
{
    *tls = calloc(1, sizeof(**tls));
    if (!*tls)
        return -ENOMEM;
    (*tls)->transport = transport;
    mbedtls_ssl_init(&(*tls)->session);
    mbedtls_ssl_config_init(&(*tls)->config);
    mbedtls_x509_crt_init(&(*tls)->chain);
    mbedtls_pk_init(&(*tls)->key);
    return translate(*tls, set_up(*tls, route), error);
}

void tls_close(struct tls *tls)
{
    if (!tls)
        return;
    if (mbedtls_ssl_is_handshake_over(&tls->session))
        mbedtls_ssl_close_notify(&tls->session);
    mbedtls_ssl_free(&tls->session);
    mbedtls_ssl_config_free(&tls->config);
    mbedtls_x509_crt_free(&tls->chain);
    mbedtls_pk_free(&tls->key);
    mbedtls_psa_crypto_free(); /* a handshake that failed may have left keys in its few slots */
    free(tls);
}

int tls_shake_hands(struct tls *tls, struct error *error)
{
    int code = 0;
    while (code == 0 && !mbedtls_ssl_is_handshake_over(&tls->session))
        code = !tls->named && tls->session.state == MBEDTLS_SSL_SERVER_CERTIFICATE
                   ? name_server(tls)
                   : mbedtls_ssl_handshake_step(&tls->session);
    return translate(tls, code, error);
}

ssize_t tls_send(struct tls *tls, const void *bytes, size_t size, struct error *error)
{
    return translate(tls, mbedtls_ssl_write(&tls->session, bytes, size), error);
}

ssize_t tls_receive(struct tls *tls, void *bytes, size_t capacity, struct error *error)
{
    int code;
    /* After a session ticket the library asks to wait, though it may hold the next message. */
    do
        code = mbedtls_ssl_read(&tls->session, bytes, capacity);
    while (code == MBEDTLS_ERR_SSL_WANT_READ && mbedtls_ssl_check_pending(&tls->session));
    return translate(tls, code, error);
}
