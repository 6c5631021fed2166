/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/* A blank is a constant or a map that the agent writes into a program's instructions as it loads them. The
 * verifier then knows the constant, and passes over the code that it rules out. */
#pragma once

#define BLANK_MARK 0x50464d54ULL /* in the upper half; the lower has the blank's number */

#define BLANK(number)                                                                                        \
    ({                                                                                                       \
        __u64 blank_;                                                                                        \
        __asm__ volatile("%0 = %1 ll" : "=r"(blank_) : "i"(BLANK_MARK << 32 | (number)));                    \
        blank_;                                                                                              \
    })
