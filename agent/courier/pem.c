#include "agent/courier/pem.h"

#include <errno.h>
#include <mbedtls/base64.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"

/* Runs of dashes divide the file into pieces: BEGIN and a label, a body, END and a label, and commentary.
 * Lines play no part, so any line ending, indentation or wrapping will do. */
struct walk {
    pem_visitor *visit;
    void *context;
    struct pem_block block;
    char piece[64 + 1];
    size_t piece_size;
    enum {
        OUTSIDE,
        AFTER_BEGIN,
        IN_BODY
    } place;
    bool stopped;
};

static void decode_piece(struct walk *walk)
{
    struct pem_block *block = &walk->block;
    size_t size = 0;
    if (mbedtls_base64_decode(block->der + block->size, sizeof(block->der) - block->size, &size,
                              (const uint8_t *)walk->piece, walk->piece_size) == 0)
        block->size += size;
    else
        block->damaged = true;
    walk->piece_size = 0;
}

static void end_piece(struct walk *walk)
{
    walk->piece[walk->piece_size] = '\0';
    if (walk->place == IN_BODY) {
        decode_piece(walk);
        walk->stopped = !walk->visit(walk->context, &walk->block);
        walk->place = OUTSIDE;
    } else if (walk->place == OUTSIDE && text_after(walk->piece, "BEGIN ")) {
        text_copy(walk->block.label, sizeof(walk->block.label), walk->piece + strlen("BEGIN "));
        walk->block.size = 0;
        walk->block.damaged = false;
        walk->place = AFTER_BEGIN;
    }
    walk->piece_size = 0;
}

/* Zeros and bytes past ASCII are what UTF-16 and byte order marks add. */
static void take_byte(struct walk *walk, uint8_t byte)
{
    if (byte == '-') {
        end_piece(walk);
        return;
    }
    if (byte < ' ' || byte > '~' || (byte == ' ' && walk->place != OUTSIDE))
        return;
    if (walk->place == AFTER_BEGIN)
        walk->place = IN_BODY;
    if (walk->place == IN_BODY && walk->piece_size == sizeof(walk->piece) - 1)
        decode_piece(walk);
    if (walk->piece_size < sizeof(walk->piece) - 1)
        walk->piece[walk->piece_size++] = (char)byte;
}

static int walk_text(struct walk *walk, int fd)
{
    uint8_t bytes[1024];
    ssize_t size = 0;
    for (off_t offset = 0; !walk->stopped && (size = pread(fd, bytes, sizeof(bytes), offset)) > 0;
         offset += size)
        for (ssize_t i = 0; i < size && !walk->stopped; i++)
            take_byte(walk, bytes[i]);
    if (size < 0)
        return -errno;
    walk->block.damaged = true;
    if (walk->place != OUTSIDE)
        walk->visit(walk->context, &walk->block);
    return 0;
}

int pem_walk(int fd, pem_visitor *visit, void *context)
{
    struct walk walk = {.visit = visit, .context = context};
    uint8_t *der = walk.block.der;
    ssize_t size = pread(fd, der, sizeof(walk.block.der), 0);
    /* A SEQUENCE, then its length or a short key's first field: no text starts like that. */
    bool is_der = size > 4 && der[0] == 0x30 && (der[1] == 0x81 || der[1] == 0x82 || der[2] == 0x02);
    int result = 0;
    if (is_der) {
        walk.block.size = (size_t)size;
        visit(context, &walk.block);
    } else {
        result = walk_text(&walk, fd);
    }
    explicit_bzero(&walk, sizeof(walk));
    return result;
}
