/* Bounds the answers that have been made and that their readers have yet to take. Small ones have a share of
 * their own, so that the page still works beside stalled downloads. Any thread may call. */
#pragma once

#include "common/base.h"

/* Zero-initialised, it is empty. */
struct answer_room {
    _Atomic size_t small_bytes;
    _Atomic size_t large_bytes;
};

/* False if it does not fit. One that is larger than the whole share fits while that is empty. */
bool answer_room_take(struct answer_room *room, size_t bytes);
void answer_room_give_back(struct answer_room *room, size_t bytes);
size_t answer_room_bytes(const struct answer_room *room);
