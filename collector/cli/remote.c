#include "collector/cli/remote.h"

#include <curl/curl.h>
#include <errno.h>
#include <string.h>

void remote_add_parameter(struct buffer *parameters, const char *name, const char *value)
{
    char *escaped = curl_easy_escape(NULL, value, 0);
    buffer_print(parameters, "%c%s=%s", parameters->size ? '&' : '?', name, escaped ? escaped : "");
    curl_free(escaped);
}

static size_t collect(char *bytes, size_t size, size_t count, void *out)
{
    buffer_append(out, bytes, size * count);
    return size * count;
}

int remote_query(const char *url, const char *kind, const char *parameters, struct buffer *out,
                 struct error *error)
{
    int base = (int)strlen(url);
    while (base && url[base - 1] == '/')
        base--;
    struct buffer target = {0};
    buffer_print(&target, "%.*s/api/v1/%s%s", base, url, kind, parameters);

    long status = 0;
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, buffer_text(&target));
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, 600L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, out);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    buffer_free(&target);

    if (code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL)
        return error_set(error, EINVAL, "'%s' is not a collector's URL; write one like http://127.0.0.1:7650",
                         url);
    if (code != CURLE_OK)
        return error_set(error, EIO, "cannot query %s: %s. Is `perfmote-collector serve` running there?", url,
                         curl_easy_strerror(code));
    if (status == 200)
        return 0;
    const char *text = buffer_text(out);
    return error_set(error, status == 400 ? EINVAL : EIO, "%s answered %ld: %.*s", url, status,
                     (int)strcspn(text, "\r\n"), text);
}
