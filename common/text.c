#include "common/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char hex_digits[] = "0123456789abcdef";

bool text_copy(char *target, size_t capacity, const char *source)
{
    size_t size = strnlen(source, capacity - 1);
    bool whole = source[size] == '\0';
    memmove(target, source, size);
    target[size] = '\0';
    return whole;
}

void text_append(char *target, size_t capacity, const char *format, ...)
{
    size_t used = strlen(target);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(target + used, capacity - used, format, arguments);
    va_end(arguments);
}

char *text_trim(char *text)
{
    text += strspn(text, " \t\r\n\f\v");
    size_t size = strlen(text);
    while (size && strchr(" \t\r\n\f\v", text[size - 1]))
        text[--size] = '\0';
    return text;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

bool text_list_has(const char *list, char separator, const char *word)
{
    for (;;) {
        const char *rest = text_after(list, word);
        if (rest && (*rest == separator || *rest == '\0'))
            return true;
        list = strchr(list, separator);
        if (!list)
            return false;
        list++;
    }
}

size_t text_utf8_length(const uint8_t *bytes, size_t size)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
        return 0;
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < least[length] || point > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(const uint8_t *character, size_t length)
{
    if (length == 1)
        return character[0] < 0x20 || character[0] == 0x7f;
    /* Terminals obey U+0080 to U+009F too, and some readers end a line at U+2028 and U+2029. */
    if (length == 2)
        return character[0] == 0xc2 && character[1] < 0xa0;
    return character[0] == 0xe2 && character[1] == 0x80 && (character[2] & 0xfe) == 0xa8;
}

size_t text_escape(char *target, size_t capacity, const void *source, size_t size, const char *also)
{
    const uint8_t *bytes = source;
    size_t used = 0;
    for (size_t at = 0; at < size;) {
        size_t length = text_utf8_length(bytes + at, size - at);
        bool plain = length && !is_control(bytes + at, length) && !(length == 1 && strchr(also, bytes[at]));
        if (used + (plain ? length : 4) >= capacity)
            break;
        if (plain) {
            memcpy(target + used, bytes + at, length);
            used += length;
            at += length;
        } else {
            target[used++] = '\\';
            target[used++] = 'x';
            text_to_hex(target + used, bytes + at++, 1);
            used += 2;
        }
    }
    target[used] = '\0';
    return used;
}

void text_to_hex(char *target, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        *target++ = hex_digits[bytes[i] >> 4];
        *target++ = hex_digits[bytes[i] & 15];
    }
    *target = '\0';
}

bool text_from_hex(uint8_t *bytes, size_t size, const char *text)
{
    for (size_t i = 0; i < 2 * size; i++, text++) {
        text += *text == '-';
        const char *digit = *text ? strchr(hex_digits, tolower((unsigned char)*text)) : NULL;
        if (!digit)
            return false;
        bytes[i / 2] = (uint8_t)((i % 2 ? bytes[i / 2] << 4 : 0) | (digit - hex_digits));
    }
    return true;
}

/* Edits are insertions, deletions, replacements and swaps of neighbours. Long words are compared by their
 * start. */
static unsigned edit_distance(const char *a, const char *b)
{
    enum {
        LONGEST = 48
    };
    uint8_t cost[LONGEST + 1][LONGEST + 1] = {{0}};
    size_t a_size = strnlen(a, LONGEST);
    size_t b_size = strnlen(b, LONGEST);
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            if (!i || !j) {
                cost[i][j] = (uint8_t)(i + j);
                continue;
            }
            int differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            int best = LESSER(cost[i - 1][j - 1] + differs, LESSER(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = LESSER(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_size][b_size];
}

unsigned nearest_offer(struct nearest *nearest, const char *candidate)
{
    unsigned distance = edit_distance(nearest->word, candidate);
    /* An abbreviation, or a word with something added, is nearer than its missing letters suggest. */
    if (strlen(nearest->word) >= 3 &&
        (strstr(candidate, nearest->word) || text_after(nearest->word, candidate)))
        distance = LESSER(distance, 2);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
    return distance;
}

const char *nearest_if_near(const struct nearest *nearest)
{
    size_t length = strlen(nearest->word);
    return nearest->distance <= GREATER(length / 3, length > 2 ? 2U : 1U) ? nearest->best : NULL;
}

struct hint text_hint(const char *before, const char *word, const char *after)
{
    struct hint hint = {"."};
    if (word)
        snprintf(hint.text, sizeof(hint.text), "; did you mean %s%s%s?", before, word, after);
    return hint;
}

void shortlist_offer(struct shortlist *list, const char *candidate)
{
    unsigned distance = nearest_offer(&(struct nearest){.word = list->word}, candidate);
    size_t place = 0;
    for (; place < COUNT_OF(list->names) && list->names[place][0] && list->distances[place] <= distance;
         place++)
        if (strcmp(list->names[place], candidate) == 0)
            return;
    if (place == COUNT_OF(list->names))
        return;
    for (size_t i = COUNT_OF(list->names) - 1; i > place; i--) {
        memcpy(list->names[i], list->names[i - 1], sizeof(list->names[i]));
        list->distances[i] = list->distances[i - 1];
    }
    text_copy(list->names[place], sizeof(list->names[place]), candidate);
    list->distances[place] = distance;
}

const char *shortlist_text(struct shortlist *list)
{
    list->text[0] = '\0';
    for (size_t i = 0; i < COUNT_OF(list->names) && list->names[i][0]; i++)
        text_append(list->text, sizeof(list->text), "%s%s", i == 2 ? " or " : i ? ", " : "", list->names[i]);
    return list->text;
}
