#include "collector/access/access.h"

#include <string.h>
#include <strings.h>

#include "common/clock.h"

#define MEMO_NS (60 * NS_PER_S)
#define SCHEME "Bearer "

static void rules_free(struct access_rules *rules)
{
    token_list_free(&rules->tokens);
    authority_free(&rules->boxes);
    authority_free(&rules->readers);
}

void access_init(struct access *access, const struct access_files *files)
{
    *access = (struct access){.files = *files, .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
}

void access_free(struct access *access)
{
    rules_free(&access->rules);
    for (size_t i = 0; i < BUFFER_COUNT(&access->identities, gnutls_certificate_credentials_t); i++)
        gnutls_certificate_free_credentials(
            BUFFER_ITEMS(&access->identities, gnutls_certificate_credentials_t)[i]);
    buffer_free(&access->identities);
}

int access_load(struct access *access, struct error *error)
{
    const struct access_files *files = &access->files;
    struct access_rules rules = {0};
    gnutls_certificate_credentials_t identity = NULL;
    int result = files->tokens ? token_list_load(&rules.tokens, files->tokens, error) : 0;
    if (result == 0 && files->box_authority)
        result = authority_load(&rules.boxes, files->box_authority, error);
    if (result == 0 && files->reader_authority)
        result = authority_load(&rules.readers, files->reader_authority, error);
    if (result == 0 && files->cert)
        result = identity_load(&identity, files->cert, files->key, error);
    if (result == 0) {
        pthread_rwlock_wrlock(&access->lock);
        struct access_rules old = access->rules;
        access->rules = rules;
        rules = old;
        access->generation++;
        if (identity)
            *BUFFER_PUSH(&access->identities, gnutls_certificate_credentials_t) = identity;
        pthread_rwlock_unlock(&access->lock);
    }
    rules_free(&rules);
    return result;
}

void access_prepare_session(struct access *access, gnutls_session_t session)
{
    pthread_rwlock_rdlock(&access->lock);
    size_t newest = BUFFER_COUNT(&access->identities, gnutls_certificate_credentials_t) - 1;
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE,
                           BUFFER_ITEMS(&access->identities, gnutls_certificate_credentials_t)[newest]);
    pthread_rwlock_unlock(&access->lock);
    /* Not required, so that a client without one can be told why it is refused. */
    if (access_takes_certificates(&access->files))
        gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUEST);
}

static struct credential judge_token(const struct access *access, const char *authorization,
                                     struct error *error)
{
    if (strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0) {
        error_write(error, "the Authorization header must read `" SCHEME "TOKEN`");
        return (struct credential){0};
    }
    const char *token = authorization + strlen(SCHEME);
    token += strspn(token, " ");
    size_t size = strlen(token);
    while (size && strchr(" \t", token[size - 1]))
        size--;
    struct credential credential = token_list_find(&access->rules.tokens, token, size);
    if (!credential.rights)
        error_write(error, "the token is not in the collector's --token-file");
    return credential;
}

static struct credential judge_certificate(const struct access *access, gnutls_session_t session,
                                           struct access_memo *memo, struct error *error)
{
    int64_t now_ns = monotonic_ns();
    if (!memo->credential.rights || memo->generation != access->generation || now_ns > memo->expires_ns)
        *memo = (struct access_memo){
            authority_judge(&access->rules.boxes, &access->rules.readers, session, error), access->generation,
            now_ns + MEMO_NS};
    return memo->credential;
}

static const char *what_to_show(const struct access_files *files)
{
    if (!access_takes_certificates(files))
        return "a token (--token-file)";
    return files->tokens ? "a token (--token-file) or a client certificate (--cert and --key)"
                         : "a client certificate (--cert and --key)";
}

struct credential access_judge(struct access *access, const char *authorization, gnutls_session_t session,
                               struct access_memo *memo, struct error *error)
{
    if (access_is_open(&access->files))
        return (struct credential){.rights = RIGHT_SEND | RIGHT_READ | RIGHT_OPERATE, .name = "anyone"};
    struct credential credential = {0};
    unsigned certificates = 0;
    pthread_rwlock_rdlock(&access->lock);
    if (authorization && access->files.tokens)
        credential = judge_token(access, authorization, error);
    else if (session && gnutls_certificate_get_peers(session, &certificates))
        credential = judge_certificate(access, session, memo, error);
    else
        error_write(error, "the collector wants %s", what_to_show(&access->files));
    pthread_rwlock_unlock(&access->lock);
    return credential;
}
