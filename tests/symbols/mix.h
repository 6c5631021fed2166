#pragma once

static inline __attribute__((always_inline)) unsigned mix(unsigned state, unsigned word)
{
    state = (state ^ word) * 2654435761U;
    return state ^ state >> 13;
}
