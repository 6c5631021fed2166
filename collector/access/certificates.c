#include "collector/access/certificates.h"

#include <errno.h>
#include <string.h>

#include "collector/base/whole_file.h"

enum {
    CHAIN_MAX = 8
};

static gnutls_datum_t datum_of(const struct buffer *text)
{
    return (gnutls_datum_t){text->bytes, (unsigned)text->size};
}

static int use_pair(gnutls_certificate_credentials_t *identity, const struct buffer *cert,
                    const struct buffer *key)
{
    int code = gnutls_certificate_allocate_credentials(identity);
    if (code < 0)
        return code;
    gnutls_datum_t cert_datum = datum_of(cert);
    gnutls_datum_t key_datum = datum_of(key);
    code = gnutls_certificate_set_x509_key_mem(*identity, &cert_datum, &key_datum, GNUTLS_X509_FMT_PEM);
    if (code < 0) {
        gnutls_certificate_free_credentials(*identity);
        *identity = NULL;
    }
    return code;
}

int identity_load(gnutls_certificate_credentials_t *identity, const char *cert_path, const char *key_path,
                  struct error *error)
{
    struct buffer cert = {0};
    struct buffer key = {0};
    int result = whole_file_text(cert_path, &cert, error);
    if (result == 0)
        result = whole_file_text(key_path, &key, error);
    int code = result == 0 ? use_pair(identity, &cert, &key) : 0;
    if (code < 0)
        result = error_set(error, EINVAL,
                           "cannot use the certificate %s with the key %s: %s --cert takes a PEM chain with "
                           "the collector's certificate first, and --key its PEM key, without a passphrase",
                           cert_path, key_path, gnutls_strerror(code));
    buffer_free(&cert);
    buffer_free(&key);
    return result;
}

static int trust(struct authority *authority, struct buffer *text)
{
    gnutls_datum_t datum = datum_of(text);
    int code = gnutls_x509_trust_list_init(&authority->trusted, 0);
    if (code == 0)
        code =
            gnutls_x509_trust_list_add_trust_mem(authority->trusted, &datum, NULL, GNUTLS_X509_FMT_PEM, 0, 0);
    if (code > 0 && strstr(buffer_text(text), "-----BEGIN X509 CRL"))
        code =
            gnutls_x509_trust_list_add_trust_mem(authority->trusted, NULL, &datum, GNUTLS_X509_FMT_PEM, 0, 0);
    return code == 0 ? GNUTLS_E_NO_CERTIFICATE_FOUND : code;
}

int authority_load(struct authority *authority, const char *path, struct error *error)
{
    struct buffer text = {0};
    int result = whole_file_text(path, &text, error);
    int code = result == 0 ? trust(authority, &text) : 0;
    if (code < 0)
        result = error_set(error, EINVAL, "cannot use %s: %s It must hold an authority's PEM certificate",
                           path, gnutls_strerror(code));
    buffer_free(&text);
    return result;
}

void authority_free(struct authority *authority)
{
    if (authority->trusted)
        gnutls_x509_trust_list_deinit(authority->trusted, true);
    authority->trusted = NULL;
}

struct chain {
    gnutls_x509_crt_t certificates[CHAIN_MAX];
    unsigned count;
};

/* Returns whether the client sent a chain, and all of it could be read. */
static bool chain_read(struct chain *chain, gnutls_session_t session)
{
    unsigned count = 0;
    const gnutls_datum_t *sent = gnutls_certificate_get_peers(session, &count);
    bool whole = sent && count && count <= CHAIN_MAX;
    while (whole && chain->count < count &&
           (whole = gnutls_x509_crt_init(&chain->certificates[chain->count]) == 0)) {
        whole = gnutls_x509_crt_import(chain->certificates[chain->count], &sent[chain->count],
                                       GNUTLS_X509_FMT_DER) == 0;
        chain->count++;
    }
    return whole;
}

/* GnuTLS's bits of what is wrong; 0 if the authority vouches for the chain. */
static unsigned faults_of(struct chain *chain, const struct authority *authority)
{
    gnutls_typed_vdata_st purpose = {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0};
    unsigned faults = 0;
    if (!authority->trusted)
        return GNUTLS_CERT_SIGNER_NOT_FOUND;
    int code = gnutls_x509_trust_list_verify_crt2(authority->trusted, chain->certificates, chain->count,
                                                  &purpose, 1, 0, &faults, NULL);
    return code < 0 ? GNUTLS_CERT_INVALID : faults;
}

static const char *fault_text(unsigned faults)
{
    if (faults & GNUTLS_CERT_SIGNER_NOT_FOUND)
        return "is not from an authority in the collector's --client-ca or --reader-ca";
    if (faults & GNUTLS_CERT_REVOKED)
        return "has been revoked";
    if (faults & (GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED))
        return "has expired, or is not valid yet";
    return faults & GNUTLS_CERT_PURPOSE_MISMATCH
               ? "is not for clients: its extended key usage lacks clientAuth"
               : "fails verification";
}

static struct credential box_credential(gnutls_x509_crt_t certificate, struct error *error)
{
    struct credential credential = {.rights = RIGHT_SEND};
    size_t size = sizeof(credential.device);
    if (gnutls_x509_crt_get_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0, credential.device,
                                      &size) < 0 ||
        !size || strlen(credential.device) != size) {
        error_write(error, "a box's certificate needs a common name: its device's name, or * for any");
        return (struct credential){0};
    }
    if (strcmp(credential.device, "*") == 0)
        credential.device[0] = '\0';
    return credential;
}

static struct credential judge_chain(struct chain *chain, const struct authority *boxes,
                                     const struct authority *readers, struct error *error)
{
    unsigned faults = faults_of(chain, boxes);
    if (!faults)
        return box_credential(chain->certificates[0], error);
    /* A box's certificate that is revoked gets no second hearing as a reader's. */
    if (faults & GNUTLS_CERT_SIGNER_NOT_FOUND)
        faults = faults_of(chain, readers);
    if (!faults)
        return (struct credential){.rights = RIGHT_READ};
    error_write(error, "the client's certificate %s", fault_text(faults));
    return (struct credential){0};
}

struct credential authority_judge(const struct authority *boxes, const struct authority *readers,
                                  gnutls_session_t session, struct error *error)
{
    struct chain chain = {0};
    struct credential credential = {0};
    if (chain_read(&chain, session))
        credential = judge_chain(&chain, boxes, readers, error);
    else
        error_write(error, "the client's certificate cannot be read, or its chain is longer than %d",
                    CHAIN_MAX);
    for (unsigned i = 0; i < chain.count; i++)
        gnutls_x509_crt_deinit(chain.certificates[i]);
    return credential;
}
