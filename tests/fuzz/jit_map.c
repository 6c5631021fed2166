/* A perf-PID.map, indexed in two steps and with few blocks, and then asked about the addresses that it names.
 * The answers must be those of an index whose filters rule nothing out. Fuzz for 10 minutes. */
#include "agent/pipeline/attribute/jit_map.h"

#include "tests/fuzz/fuzz.h"

struct addresses {
    uint64_t at[24];
    size_t count;
};

static void note_range(void *context, uint64_t start, uint64_t size)
{
    struct addresses *addresses = context;
    FUZZ_REQUIRE(size && start + size > start);
    const uint64_t edges[] = {start, start + size - 1, start + size};
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        addresses->at[addresses->count++ % COUNT_OF(addresses->at)] = edges[i];
}

static struct cursor read_text(void *context, uint64_t offset, size_t size)
{
    struct cursor text = *(const struct cursor *)context;
    cursor_take(&text, LESSER(offset, text.left));
    text.left = LESSER(text.left, LESSER(size, 1024));
    return text;
}

static void check_address(const struct jit_map *map, const struct jit_map *unfiltered, struct jit_text text,
                          uint64_t address)
{
    struct jit_answer answer;
    struct jit_answer expected;
    FUZZ_REQUIRE(jit_map_find(map, text, address, SIZE_MAX, &answer));
    FUZZ_REQUIRE(address - answer.start < answer.size && answer.size <= JIT_STRETCH_BYTES);
    FUZZ_REQUIRE(strlen(answer.name) < JIT_NAME_BYTES && !strchr(answer.name, '\n'));
    for (const char *at = answer.name; (at = strstr(at, "0x")); at++)
        FUZZ_REQUIRE(strspn(at + 2, "0123456789abcdefABCDEF") < 8);
    const uint64_t edges[] = {answer.start, answer.start + (answer.size - 1)};
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        FUZZ_REQUIRE(jit_map_find(unfiltered, text, edges[i], SIZE_MAX, &expected));
        FUZZ_REQUIRE(strcmp(answer.name, expected.name) == 0 && answer.renamed_at == expected.renamed_at);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct jit_block blocks[2];
    struct jit_map map = {.blocks = blocks, .capacity = COUNT_OF(blocks)};
    struct addresses addresses = {0};
    struct cursor content = cursor_over(bytes, size);
    const struct jit_text text = {read_text, &content};
    jit_map_clear(&map);
    map.block_bytes = 16;
    jit_map_extend(&map, text, (uint32_t)size / 2, note_range, &addresses);
    jit_map_extend(&map, text, (uint32_t)size, note_range, &addresses);
    FUZZ_REQUIRE(map.indexed_bytes <= size && jit_map_is_intact(&map, text));

    struct jit_block whole = {.end = map.indexed_bytes};
    memset(whole.filter, UINT8_MAX, sizeof(whole.filter));
    for (size_t i = 0; i < LESSER(addresses.count, COUNT_OF(addresses.at)); i++)
        check_address(&map, &(struct jit_map){.blocks = &whole, .count = 1}, text, addresses.at[i]);

    return 0;
}
