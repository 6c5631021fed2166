/* Bounded string handling, and the escaping that keeps outside bytes from acting on whatever shows them. */
#pragma once

#include "common/base.h"

/* Copies what fits, always ends the target with a zero, and says whether all of it fitted. */
bool text_copy(char *target, size_t capacity, const char *source);
void text_append(char *target, size_t capacity, const char *format, ...) PRINTF_LIKE(3);

/* Cuts white space from both ends, in place. */
char *text_trim(char *text);

/* What follows the prefix, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* Whether `word` is one of the items of a list that `separator` divides. */
bool text_list_has(const char *list, char separator, const char *word);

/* The length of the valid UTF-8 character that starts the bytes, or 0. */
size_t text_utf8_length(const uint8_t *bytes, size_t size);

/* Copies with `\xNN` in place of invalid UTF-8, control characters and the ASCII characters in `also`.
 * Returns the length written; 4 * size + 1 bytes always suffice. */
size_t text_escape(char *target, size_t capacity, const void *source, size_t size, const char *also);

/* The target needs 2 * size + 1 bytes. */
void text_to_hex(char *target, const uint8_t *bytes, size_t size);

/* Reads exactly `size` bytes from the start of the text, skipping dashes. */
bool text_from_hex(uint8_t *bytes, size_t size, const char *text);

/* Finds the right spelling that is nearest to a wrong one: offer each candidate, then read `best`. */
struct nearest {
    const char *word;
    const char *best;
    unsigned distance;
};

/* The same for the three nearest. It keeps copies, so candidates may be passing strings. */
struct shortlist {
    const char *word;
    unsigned distances[3];
    char names[3][64];
    char text[3 * 64 + 8];
};

void shortlist_offer(struct shortlist *list, const char *candidate);

/* "a, b or c" */
const char *shortlist_text(struct shortlist *list);

/* NULL unless the best is near enough to be what was meant. */
const char *nearest_if_near(const struct nearest *nearest);

struct hint {
    char text[96];
};

/* Ends a sentence: with "; did you mean WORD?", or with a full stop if the word is NULL. */
struct hint text_hint(const char *before, const char *word, const char *after);

/* Returns the candidate's distance from the word, in edits. */
unsigned nearest_offer(struct nearest *nearest, const char *candidate);
