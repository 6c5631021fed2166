#include "collector/web/page_route.h"

#include <stdio.h>

#include "collector/export/page_files.h"

static const struct page_file *find(const char *path)
{
    const struct page_file *file = page_files;
    while (file->path && strcmp(file->path, path) != 0)
        file++;
    return file;
}

bool page_route_has(const char *path)
{
    return find(path)->path;
}

void page_route_answer(struct exchange *exchange, const char *path)
{
    const struct page_file *file = find(path);
    exchange->status = MHD_HTTP_OK;
    exchange->content_type = file->content_type;
    buffer_append(&exchange->answer, file->text, strlen(file->text));
}

/* Trusted types make the browser refuse any text as markup, whichever script tries it. */
void page_route_add_headers(struct MHD_Response *response)
{
    char policy[512];
    snprintf(
        policy, sizeof(policy),
        "default-src 'none'; script-src 'self' '%s'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
        page_import_map_hash);
    MHD_add_response_header(response, "Content-Security-Policy", policy);
    MHD_add_response_header(response, "Referrer-Policy", "no-referrer");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-cache");
}
