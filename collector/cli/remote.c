#include "collector/cli/remote.h"

#include <curl/curl.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "collector/base/whole_file.h"
#include "common/log.h"
#include "common/token_file.h"

void remote_add_parameter(struct buffer *parameters, const char *name, const char *value)
{
    char *escaped = curl_easy_escape(NULL, value, 0);
    buffer_print(parameters, "%c%s=%s", parameters->size ? '&' : '?', name, escaped ? escaped : "");
    curl_free(escaped);
}

const struct flag remote_flags[] = {
    {"url", "URL", "Ask a running collector", flag_set_text, offsetof(struct remote, url), false},
    {"token-file", "FILE", "With --url: a file that holds a reader's or an operator's token", flag_set_text,
     offsetof(struct remote, token_file), false},
    {"ca", "FILE", "With --url: the authority of the collector's certificate (the system's)", flag_set_text,
     offsetof(struct remote, ca), false},
    {"cert", "FILE", "With --url: a reader's certificate", flag_set_text, offsetof(struct remote, cert),
     false},
    {"key", "FILE", "The certificate's key", flag_set_text, offsetof(struct remote, key), false},
    {0},
};

void remote_note_parameter(void *parameters, const struct flag *flag, const char *value)
{
    remote_add_parameter(parameters, flag->name, value);
}

static size_t collect(char *bytes, size_t size, size_t count, void *out)
{
    buffer_append(out, bytes, size * count);
    return size * count;
}

static int use_pem(CURL *curl, CURLoption option, const char *path, struct error *error)
{
    struct buffer text = {0};
    int result = path ? whole_file_text(path, &text, error) : 0;
    if (path && result == 0 && !strstr(buffer_text(&text), "-----BEGIN "))
        result = error_set(error, EINVAL, "%s is not a PEM file: it has no -----BEGIN line", path);
    if (path && result == 0)
        curl_easy_setopt(curl, option, &((struct curl_blob){text.bytes, text.size, CURL_BLOB_COPY}));
    buffer_free(&text);
    return result;
}

static int use_credentials(CURL *curl, const struct remote *remote, struct error *error)
{
    if (!remote->cert != !remote->key)
        return error_set(error, EINVAL, "give both --cert FILE and --key FILE; they may name the same file");
    if ((remote->cert || remote->ca) && strncasecmp(remote->url, "https://", 8) != 0)
        return error_set(error, EINVAL, "--ca, --cert and --key need a --url that starts with https://");
    if (remote->token_file) {
        char token[4097];
        if (token_file_read(remote->token_file, token, sizeof(token), error) < 0)
            return -EINVAL;
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    }
    if (remote->ca) /* in place of the system's authorities, not beside them */
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    if (use_pem(curl, CURLOPT_CAINFO_BLOB, remote->ca, error) < 0 ||
        use_pem(curl, CURLOPT_SSLCERT_BLOB, remote->cert, error) < 0 ||
        use_pem(curl, CURLOPT_SSLKEY_BLOB, remote->key, error) < 0)
        return -EINVAL;
    return 0;
}

static const char *remedy_for(CURLcode code)
{
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return "Give --ca the authority of the collector's certificate, and use a host name that it lists";
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_BAD_FUNCTION_ARGUMENT:
        return "--cert and --key must be a PEM certificate and its key, without a passphrase";
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_WEIRD_SERVER_REPLY:
        return "Is it https:// or http://? The collector's log says which";
    default:
        return "Is `perfmote-collector serve` running there?";
    }
}

static int fetch(CURL *curl, const char *url, struct buffer *out, struct error *error)
{
    long status = 0;
    char cause[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, 600L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, out);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);

    if (code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL)
        return error_set(error, EINVAL, "'%s' is not a collector's URL; write one like http://127.0.0.1:7650",
                         url);
    if (code != CURLE_OK)
        return error_set(error, EIO, "cannot query %s: %s. %s", url,
                         *cause ? cause : curl_easy_strerror(code), remedy_for(code));
    struct curl_header *note;
    if (status == 200 && curl_easy_header(curl, "Perfmote-Note", 0, CURLH_HEADER, -1, &note) == CURLHE_OK)
        log_info("%s", note->value);
    if (status == 200)
        return 0;
    const char *text = buffer_text(out);
    return error_set(error, status == 400 ? EINVAL : EIO, "%s answered %ld: %.*s", url, status,
                     (int)strcspn(text, "\r\n"), text);
}

int remote_query(const struct remote *remote, const char *kind, const char *parameters, struct buffer *out,
                 struct error *error)
{
    int base = (int)strlen(remote->url);
    while (base && remote->url[base - 1] == '/')
        base--;
    struct buffer target = {0};
    buffer_print(&target, "%.*s/api/v1/%s%s", base, remote->url, kind, parameters);
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, buffer_text(&target));
    if (remote->posts)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, "");
    int result = use_credentials(curl, remote, error);
    if (result == 0)
        result = fetch(curl, remote->url, out, error);
    curl_easy_cleanup(curl);
    buffer_free(&target);
    return result;
}
