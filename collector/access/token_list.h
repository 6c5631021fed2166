/* The token file. docs/security.md has the forms of a line. Only digests are kept and
 * compared, so the time that a lookup takes says nothing of a token. An error never quotes the file. */
#pragma once

#include "collector/access/credential.h"
#include "collector/base/dictionary.h"

struct token_list {
    struct dictionary by_digest;
    struct dictionary texts;
};

/* Free it whatever the result. The text is cut up in place, and `name` is for errors. */
int token_list_parse(struct token_list *list, char *text, const char *name, struct error *error);
int token_list_load(struct token_list *list, const char *path, struct error *error);
void token_list_free(struct token_list *list);

/* Without rights if the token is not listed. */
struct credential token_list_find(const struct token_list *list, const char *token, size_t size);
