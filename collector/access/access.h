/* Who may send and who may read. The files can be loaded again while other threads ask. */
#pragma once

#include <pthread.h>

#include "collector/access/certificates.h"
#include "collector/access/token_list.h"

/* Each is a path, or NULL. */
struct access_files {
    const char *tokens;
    const char *cert;
    const char *key;
    const char *box_authority;
    const char *reader_authority;
};

struct access_rules {
    struct token_list tokens;
    struct authority boxes;
    struct authority readers;
};

struct access {
    struct access_files files;
    pthread_rwlock_t lock;
    struct access_rules rules;
    uint64_t generation; /* counts the loads */
    struct buffer
        identities; /* of gnutls_certificate_credentials_t; open connections may use the older ones */
};

/* What a connection's certificate was last found to be, since a check costs more than a batch does. */
struct access_memo {
    struct credential credential;
    uint64_t generation;
    int64_t expires_ns;
};

static inline bool access_takes_certificates(const struct access_files *files)
{
    return files->box_authority || files->reader_authority;
}

static inline bool access_is_open(const struct access_files *files)
{
    return !files->tokens && !access_takes_certificates(files);
}

void access_init(struct access *access, const struct access_files *files);
void access_free(struct access *access);

/* If any file is bad, all stays as it was. */
int access_load(struct access *access, struct error *error);

/* Before a session's handshake: gives it the collector's certificate, and has it ask for the client's. */
void access_prepare_session(struct access *access, gnutls_session_t session);

/* Judges by the Authorization header if there is one and tokens are in use, and otherwise by the session's
 * certificate. Either may be NULL. If there are no rights, the error says why. */
struct credential access_judge(struct access *access, const char *authorization, gnutls_session_t session,
                               struct access_memo *memo, struct error *error);
