/* The collector's own certificate, and the authorities that vouch for clients. Files are PEM. */
#pragma once

#include <gnutls/x509.h>

#include "collector/access/credential.h"

/* On success the caller frees it with gnutls_certificate_free_credentials. */
int identity_load(gnutls_certificate_credentials_t *identity, const char *cert_path, const char *key_path,
                  struct error *error);

/* Zero-initialised, it vouches for no one. */
struct authority {
    gnutls_x509_trust_list_t trusted;
};

/* The file has certificates, and may have their revocation lists. Free it whatever the result. */
int authority_load(struct authority *authority, const char *path, struct error *error);
void authority_free(struct authority *authority);

/* What the session's client may do. A certificate that `boxes` vouches for is never a reader's, and is bound
 * to its common name, unless that is `*`. If there are no rights, the error says why. */
struct credential authority_judge(const struct authority *boxes, const struct authority *readers,
                                  gnutls_session_t session, struct error *error);
