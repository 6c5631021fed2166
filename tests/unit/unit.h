/* What every unit test includes: cmocka, a seeded generator, and memory to draw on. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifndef _UINTPTR_T_DEFINED
#define _UINTPTR_T_DEFINED /* cmocka would define its own, wrongly, on musl */
#endif
#include <cmocka.h>

#include "common/arena.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define RUN_TESTS(...)                                                                                       \
    int main(void)                                                                                           \
    {                                                                                                        \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                                     \
        return cmocka_run_group_tests(tests, NULL, NULL);                                                    \
    }

#define CASE cmocka_unit_test

/* cmocka's failures never return, but clang-tidy cannot know that. */
#define REQUIRE(pointer)                                                                                     \
    do {                                                                                                     \
        assert_non_null(pointer);                                                                            \
        if (!(pointer))                                                                                      \
            abort();                                                                                         \
    } while (0)

static inline uint32_t draw(uint64_t *seed, uint32_t below)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 32) % below;
}

/* Zeroed again at each call. */
static inline struct arena test_arena(void)
{
    static _Alignas(16) uint8_t block[4 << 20];
    memset(block, 0, sizeof(block));
    return (struct arena){.block = block, .size = sizeof(block)};
}
