#include "collector/web/answer_room.h"

#include <stdatomic.h>

#define SMALL_ANSWER_BYTES MIB
#define SMALL_SHARE_BYTES (64 * MIB)
#define LARGE_SHARE_BYTES (192 * MIB)

static _Atomic size_t *share_for(struct answer_room *room, size_t bytes)
{
    return bytes <= SMALL_ANSWER_BYTES ? &room->small_bytes : &room->large_bytes;
}

bool answer_room_take(struct answer_room *room, size_t bytes)
{
    _Atomic size_t *share = share_for(room, bytes);
    size_t limit = share == &room->small_bytes ? SMALL_SHARE_BYTES : LARGE_SHARE_BYTES;
    size_t held = *share;
    do {
        if (held && held + bytes > limit)
            return false;
    } while (!atomic_compare_exchange_weak(share, &held, held + bytes));
    return true;
}

void answer_room_give_back(struct answer_room *room, size_t bytes)
{
    *share_for(room, bytes) -= bytes;
}

size_t answer_room_bytes(const struct answer_room *room)
{
    return room->small_bytes + room->large_bytes;
}
