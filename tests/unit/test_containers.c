#include "common/heap.h"
#include "common/intern.h"
#include "common/lru.h"
#include "tests/unit/unit.h"

TEST(an_arena_without_a_block_counts_what_a_real_one_takes)
{
    struct arena counter = {0};
    struct arena real = test_arena();
    struct intern table;
    intern_init(&table, &counter, 100, 1000);
    intern_init(&table, &real, 100, 1000);
    assert_int_equal(counter.used, real.used);
    assert_null(arena_take(&real, real.size));
}

TEST(intern_numbers_keys_in_order_and_still_finds_them_when_full)
{
    struct arena arena = test_arena();
    struct intern table;
    intern_init(&table, &arena, 3, 64);
    assert_int_equal(intern_add(&table, "a", 1), 0);
    assert_int_equal(intern_add(&table, "ab", 2), 1);
    assert_int_equal(intern_add(&table, "", 0), 2);
    assert_int_equal(intern_add(&table, "c", 1), INTERN_FULL);
    assert_int_equal(intern_add(&table, "ab", 2), 1);
    intern_clear(&table);
    assert_int_equal(intern_find(&table, "ab", 2), INTERN_FULL);
    assert_int_equal(intern_add(&table, (char[65]){0}, 65), INTERN_FULL);
}

TEST(intern_keeps_its_numbers_as_it_shrinks_and_spreads_again)
{
    struct arena arena = test_arena();
    struct intern table;
    intern_init(&table, &arena, 3000, 3000 * sizeof(uint64_t));
    for (uint64_t seed = 1, batch = 0; batch < 30; batch++) {
        uint64_t count = batch % 5 == 4 ? 3000 : draw(&seed, batch % 2 ? 40 : 3000);
        for (uint64_t i = 0; i < count; i++)
            assert_int_equal(intern_add(&table, &(uint64_t){i * 977 + batch}, sizeof(uint64_t)), i);
        for (uint64_t i = 0; i <= count; i++)
            assert_int_equal(intern_find(&table, &(uint64_t){i * 977 + batch}, sizeof(uint64_t)),
                             i < count ? i : INTERN_FULL);
        intern_clear(&table);
    }
}

enum {
    CAPACITY = 17
};

static size_t position_of(const uint64_t *keys, size_t count, uint64_t key)
{
    size_t position = 0;
    while (position < count && keys[position] != key)
        position++;
    return position;
}

TEST(lru_keeps_the_order_of_a_plain_list)
{
    struct arena arena = test_arena();
    struct lru table;
    lru_init(&table, &arena, CAPACITY, sizeof(struct lru_entry));
    uint64_t model[CAPACITY]; /* oldest first */
    size_t count = 0;
    for (uint64_t seed = 1, step = 0; step < 20000; step++) {
        uint64_t key = draw(&seed, 40);
        size_t position = position_of(model, count, key);
        struct lru_entry *entry = lru_use(&table, key);
        assert_int_equal(entry != NULL, position < count);
        if (entry)
            memmove(&model[position], &model[position + 1], (--count - position) * sizeof(*model));
        if (entry && draw(&seed, 3) == 0)
            lru_remove(&table, entry);
        else if (entry || lru_add(&table, key))
            model[count++] = key;
        else
            assert_int_equal(count, CAPACITY);
        position = 0;
        for (entry = lru_oldest(&table); entry && position < count; entry = lru_newer(&table, entry))
            assert_int_equal(entry->key, model[position++]);
        assert_true(!entry && position == count);
    }
}

TEST(heap_blocks_never_overlap_and_all_space_comes_back)
{
    struct arena arena = test_arena();
    struct heap heap;
    heap_init(&heap, &arena, 16384);
    uint8_t *blocks[64] = {0};
    size_t sizes[64] = {0};
    for (uint64_t seed = 2, step = 0; step < 20000; step++) {
        uint32_t slot = draw(&seed, 64);
        for (size_t i = 0; blocks[slot] && i < sizes[slot]; i++)
            assert_true(blocks[slot][i] == slot);
        heap_free(blocks[slot]);
        sizes[slot] = draw(&seed, draw(&seed, 8) ? 200 : 3000);
        blocks[slot] = heap_alloc(&heap, sizes[slot]);
        assert_int_equal((uintptr_t)blocks[slot] % 16, 0);
        if (blocks[slot])
            memset(blocks[slot], (int)slot, sizes[slot]);
    }
    for (size_t slot = 0; slot < 64; slot++)
        heap_free(blocks[slot]);
    assert_null(heap_alloc(&heap, SIZE_MAX));
    assert_non_null(heap_alloc(&heap, 16384 - 8));
}

RUN_TESTS(CASE(an_arena_without_a_block_counts_what_a_real_one_takes),
          CASE(intern_numbers_keys_in_order_and_still_finds_them_when_full),
          CASE(intern_keeps_its_numbers_as_it_shrinks_and_spreads_again),
          CASE(lru_keeps_the_order_of_a_plain_list), CASE(heap_blocks_never_overlap_and_all_space_comes_back))
