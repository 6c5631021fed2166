/* The agent shows an allocation to its tracer as getpid(MARK_ALLOCATION, &LIVE), where LIVE is a long that
 * counts those that have not been freed. If the tracer fails that call, the allocation fails. */
#pragma once

enum {
    MARK_ALLOCATION = 0x70666d01
};
