/* Makes new credentials. */
#pragma once

#include "collector/base/buffer.h"
#include "common/error.h"

#define KEYS_CERTIFICATE "collector.pem"
#define KEYS_KEY "collector.key"
#define KEYS_TOKENS "tokens"

struct token_text {
    char text[49];
};

int mint_token(struct token_text *token, struct error *error);

/* Appends, as PEM, a key and a certificate that it has signed for these host names or addresses. */
int mint_certificate(const char *const *names, size_t count, struct buffer *certificate, struct buffer *key,
                     struct error *error);
