#include "collector/access/token_list.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <string.h>
#include <strings.h>

#include "collector/base/whole_file.h"
#include "common/text.h"

#define SPACES " \t\f\v"
#define FORMS "write TOKEN, TOKEN box DEVICE, TOKEN reader or TOKEN operator NAME"

enum {
    TOKEN_BYTES_MIN = 16,
    TOKEN_BYTES_MAX = 4096,
    DIGEST_BYTES = 32,
};

struct entry {
    struct credential credential;
    int line;
};

/* Cuts off the next word, which quotes may enclose. Gives "" at the end or at a comment, and NULL if the
 * quotes do not enclose a whole word. */
static const char *take_word(char **line)
{
    char *word = *line + strspn(*line, SPACES);
    if (*word == '#' || *word == ';')
        *word = '\0';
    char *end = word + strcspn(word, SPACES);
    if (*word == '"' || *word == '\'') {
        end = strchr(word + 1, *word);
        if (!end || end == ++word || (end[1] && !strchr(SPACES, end[1])))
            return NULL;
    }
    *line = end + (*end != '\0');
    *end = '\0';
    return word;
}

/* The alphabet of RFC 6750. It keeps a line such as `TOKEN,reader` from being read as one token for a box. */
static int check_token(const char *token, struct error *error)
{
    size_t size = strspn(token, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~+/");
    size += strspn(token + size, "=");
    if (token[size])
        return error_set(error, EINVAL,
                         "character %zu of the token is not allowed: a token has letters, digits and -._~+/, "
                         "and may end in =. With spaces between the words, " FORMS,
                         size + 1);
    if (size < TOKEN_BYTES_MIN || size > TOKEN_BYTES_MAX)
        return error_set(error, EINVAL,
                         "the line must start with a token of %d to %d characters, and this has %zu; "
                         "`openssl rand -hex 24` makes one. Start a comment with #",
                         TOKEN_BYTES_MIN, TOKEN_BYTES_MAX, size);
    return 0;
}

static int read_credential(struct credential *credential, const char *role, const char *device,
                           struct error *error)
{
    bool reader = strcasecmp(role, "reader") == 0;
    if (strcasecmp(role, "operator") == 0) {
        credential->rights = RIGHT_READ | RIGHT_OPERATE;
        return text_copy(credential->name, sizeof(credential->name), device)
                   ? 0
                   : error_set(error, EINVAL, "an operator's name has at most %zu bytes",
                               sizeof(credential->name) - 1);
    }
    if (*role && !reader && strcasecmp(role, "box") != 0)
        return error_set(error, EINVAL, "the second word is not box, reader or operator; " FORMS);
    if (reader && *device)
        return error_set(error, EINVAL, "a reader sees every device, and cannot be bound to one; " FORMS);
    credential->rights = reader ? RIGHT_READ : RIGHT_SEND;
    if (!text_copy(credential->device, sizeof(credential->device), strcmp(device, "*") == 0 ? "" : device))
        return error_set(error, EINVAL, "a device's name has at most %d bytes", BATCH_DEVICE_MAX);
    return 0;
}

static int add_line(struct token_list *list, char *line, int number, struct error *error)
{
    const char *words[4];
    line += strspn(line, SPACES);
    if (strncasecmp(line, "Bearer ", 7) == 0) /* as a box's own token file may have it */
        line += 7;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!(words[i] = take_word(&line)))
            return error_set(error, EINVAL, "quotes must enclose a whole word; " FORMS);
    if (!*words[0])
        return 0;
    struct entry entry = {.line = number};
    if (check_token(words[0], error) < 0 || read_credential(&entry.credential, words[1], words[2], error) < 0)
        return -EINVAL;
    if (*words[3])
        return error_set(error, EINVAL,
                         "there is more after the name; put a name with spaces in quotes, and "
                         "start a comment with #");

    uint8_t digest[DIGEST_BYTES];
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, words[0], strlen(words[0]), digest) < 0)
        return error_set(error, EIO, "GnuTLS cannot compute SHA-256");
    if (entry.credential.rights & RIGHT_OPERATE && !*entry.credential.name)
        text_append(entry.credential.name, sizeof(entry.credential.name), "token %02x%02x%02x", digest[0],
                    digest[1], digest[2]);
    struct entry *known = dictionary_entry(&list->by_digest, digest, sizeof(digest), NULL);
    if (known->line && (known->credential.rights != entry.credential.rights ||
                        strcmp(known->credential.device, entry.credential.device) != 0))
        return error_set(error, EINVAL, "line %d gives the same token another meaning; make a token for each",
                         known->line);
    *known = entry;
    return 0;
}

int token_list_parse(struct token_list *list, char *text, const char *name, struct error *error)
{
    *list = (struct token_list){.by_digest.value_size = sizeof(struct entry)};
    for (int number = 1; text; number++) {
        if (add_line(list, strsep(&text, "\n"), number, error) < 0) {
            error_prefix(error, "%s:%d: ", name, number);
            return -EINVAL;
        }
    }
    if (!dictionary_count(&list->by_digest))
        return error_set(error, EINVAL, "%s has no token; `openssl rand -hex 24` makes one", name);
    return 0;
}

int token_list_load(struct token_list *list, const char *path, struct error *error)
{
    struct buffer text = {0};
    *list = (struct token_list){0};
    int result = whole_file_text(path, &text, error);
    if (result == 0)
        result = token_list_parse(list, (char *)text.bytes, path, error);
    buffer_free(&text);
    return result;
}

void token_list_free(struct token_list *list)
{
    dictionary_free(&list->by_digest);
}

struct credential token_list_find(const struct token_list *list, const char *token, size_t size)
{
    uint8_t digest[DIGEST_BYTES];
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, token, size, digest) < 0)
        return (struct credential){0};
    const struct entry *entry = dictionary_find(&list->by_digest, digest, sizeof(digest));
    return entry ? entry->credential : (struct credential){0};
}
