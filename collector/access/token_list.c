#include "collector/access/token_list.h"

#include <ctype.h>
#include <errno.h>
#include <gnutls/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "collector/base/box_text.h"
#include "collector/base/whole_file.h"
#include "common/text.h"

#define SPACES " \t\f\v"
#define FORMS "write TOKEN, TOKEN box [DEVICE] [KEY=VALUE], TOKEN reader [KEY=VALUE] or TOKEN operator NAME"

enum {
    TOKEN_BYTES_MIN = 16,
    TOKEN_BYTES_MAX = 4096,
    DIGEST_BYTES = 32,
};

/* Text is a number in the list's `texts`. */
struct meaning {
    uint32_t rights;
    uint32_t name; /* a box's or an operator's */
    uint32_t labels;
};

struct entry {
    struct meaning meaning;
    int line;
};

/* Cuts off the next word. Quotes may enclose it, or a label's value. Gives "" at the end or at a comment, and
 * NULL if the quotes stand otherwise. */
static char *take_word(char **line)
{
    char *word = *line + strspn(*line, SPACES);
    if (*word == '#' || *word == ';')
        *word = '\0';
    char *end = word + strcspn(word, SPACES);
    char *quote = word + strcspn(word, "\"'");
    if (quote < end && (quote == word || quote[-1] == '=')) {
        end = strchr(quote + 1, *quote);
        if (!end || end == quote + 1 || (end[1] && !strchr(SPACES, end[1])))
            return NULL;
        memmove(word + 1, word, (size_t)(quote - word));
        word++;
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

static int add_label(json_t *labels, char *word, struct error *error)
{
    char *value = strchr(word, '=');
    *value++ = '\0';
    for (char *at = word; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (!*word || !*value || (strchr(value, ',') && strchr(value, '=')))
        return error_set(error, EINVAL,
                         "write a label as KEY=VALUE, with spaces between labels and none around =");
    if (json_object_get(labels, word) ||
        json_object_set_new(labels, word, box_text_json(wire_text(value))) < 0)
        return error_set(error, EINVAL,
                         "a label's key is given twice, or is not UTF-8. A token has one value for a key; "
                         "make a token for each");
    return 0;
}

/* What follows the role: a name, which may be left out, and labels. */
static int read_rest(char *line, const char **name, json_t *labels, struct error *error)
{
    for (char *word; (word = take_word(&line));) {
        if (!*word)
            return 0;
        if (strchr(word, '=')) {
            if (add_label(labels, word, error) < 0)
                return -EINVAL;
        } else if (**name || json_object_size(labels)) {
            return error_set(error, EINVAL,
                             "there is more after the name or a label; put one with spaces in quotes, and "
                             "start a comment with #");
        } else {
            *name = word;
        }
    }
    return error_set(error, EINVAL, "quotes must enclose a whole word; " FORMS);
}

static int check_role(const char *role, const char *name, const char *labels, uint32_t *rights,
                      struct error *error)
{
    static const struct credential limits;
    *rights = strcasecmp(role, "operator") == 0 ? RIGHT_READ | RIGHT_OPERATE
              : strcasecmp(role, "reader") == 0 ? RIGHT_READ
                                                : RIGHT_SEND;
    size_t name_bytes = *rights == RIGHT_SEND ? sizeof(limits.device) : sizeof(limits.name);
    if (*role && *rights == RIGHT_SEND && strcasecmp(role, "box") != 0)
        return error_set(error, EINVAL, "the second word is not box, reader or operator; " FORMS);
    if (*rights == RIGHT_READ && *name)
        return error_set(error, EINVAL,
                         "a reader cannot be bound to a device, only to a label: write KEY=VALUE, with no "
                         "spaces around =");
    if (*rights & RIGHT_OPERATE && *labels)
        return error_set(error, EINVAL,
                         "an operator acts on the whole fleet, and cannot be bound to a label; " FORMS);
    if (strlen(name) >= name_bytes)
        return error_set(error, EINVAL, "the name may have at most %zu bytes", name_bytes - 1);
    if (strlen(labels) >= sizeof(limits.labels))
        return error_set(error, EINVAL, "the labels take over %zu bytes; give fewer",
                         sizeof(limits.labels) - 1);
    return 0;
}

static int read_meaning(struct token_list *list, struct meaning *meaning, const char *role, char *line,
                        struct error *error)
{
    const char *name = "";
    json_t *labels = json_object();
    int result = read_rest(line, &name, labels, error);
    char *text = json_object_size(labels) ? json_dumps(labels, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    if (result == 0)
        result = check_role(role, name, text ? text : "", &meaning->rights, error);
    meaning->name = dictionary_add_text(&list->texts, strcmp(name, "*") == 0 ? "" : name);
    meaning->labels = dictionary_add_text(&list->texts, text ? text : "");
    free(text);
    json_decref(labels);
    return result;
}

static int add_line(struct token_list *list, char *line, int number, struct error *error)
{
    line += strspn(line, SPACES);
    if (strncasecmp(line, "Bearer ", 7) == 0) /* as a box's own token file may have it */
        line += 7;
    const char *token = take_word(&line);
    const char *role = token ? take_word(&line) : NULL;
    if (!role)
        return error_set(error, EINVAL, "quotes must enclose a whole word; " FORMS);
    if (!*token)
        return 0;
    struct entry entry = {.line = number};
    if (check_token(token, error) < 0 || read_meaning(list, &entry.meaning, role, line, error) < 0)
        return -EINVAL;

    uint8_t digest[DIGEST_BYTES];
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, token, strlen(token), digest) < 0)
        return error_set(error, EIO, "GnuTLS cannot compute SHA-256");
    struct entry *known = dictionary_entry(&list->by_digest, digest, sizeof(digest), NULL);
    if (known->line && memcmp(&known->meaning, &entry.meaning, sizeof(entry.meaning)) != 0)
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
    dictionary_free(&list->texts);
}

struct credential token_list_find(const struct token_list *list, const char *token, size_t size)
{
    uint8_t digest[DIGEST_BYTES];
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, token, size, digest) < 0)
        return (struct credential){0};
    const struct entry *entry = dictionary_find(&list->by_digest, digest, sizeof(digest));
    if (!entry)
        return (struct credential){0};
    struct credential credential = {.rights = entry->meaning.rights};
    const char *name = dictionary_key(&list->texts, entry->meaning.name);
    if (credential.rights == RIGHT_SEND)
        text_copy(credential.device, sizeof(credential.device), name);
    else if (*name)
        text_copy(credential.name, sizeof(credential.name), name);
    else
        text_append(credential.name, sizeof(credential.name), "token %02x%02x%02x", digest[0], digest[1],
                    digest[2]);
    text_copy(credential.labels, sizeof(credential.labels),
              dictionary_key(&list->texts, entry->meaning.labels));
    return credential;
}
