/* What a user gives the uplink: PEM and token files, URLs, and no_proxy lists. */
#include <fcntl.h>

#include "agent/courier/route.h"
#include "common/token_file.h"
#include "tests/fuzz/fuzz.h"

static bool check_block(void *unused, const struct pem_block *block)
{
    (void)unused;
    FUZZ_REQUIRE(block->size <= sizeof(block->der) && strlen(block->label) < sizeof(block->label));
    return true;
}

/* Each of these goes into a request's head. */
static void require_one_word(const char *text)
{
    FUZZ_REQUIRE(!strpbrk(text, " \t\r\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const char *path = fuzz_file(bytes, size);
    char *text = fuzz_text(bytes, size);
    char token[64];
    struct error error;
    struct proxy proxy;
    struct url url;
    int fd = open(path, O_RDONLY);
    FUZZ_REQUIRE(pem_walk(fd, check_block, NULL) == 0);
    close(fd);
    if (token_file_read(path, token, sizeof(token), &error) == 0)
        require_one_word(token);
    if (proxy_parse(&proxy, text, &error) == 0)
        require_one_word(proxy.credentials);
    if (url_parse(&url, text, &error) == 0)
        require_one_word(url.text);
    proxy_list_covers(text, &(struct url){.host = "box.example.org", .port = "443"});
    proxy_list_covers(text, &(struct url){.host = "10.1.2.3", .port = "443"});
    proxy_list_covers(text, &(struct url){.host = "fd00::1", .port = "443"});
    free(text);
    return 0;
}
