/* An ELF file's headers, unwind tables and instructions, and a stack to walk with them. The file is the whole
 * input, and its last bytes are also the registers and the stack. Fuzz for 10 minutes. */
#include <elf.h>
#include <fcntl.h>

#include "agent/pipeline/unwind/unwinder.h"
#include "tests/fuzz/fuzz.h"

enum {
    LOADED_AT = 0x10000,
    STACK_AT = 0x7000000,
    STACK_WORDS = 128,
    LOOKUPS = 12,
};

struct image {
    const char *path;
    size_t size;
    struct module module;
};

static bool open_image(const void *context, const struct module *module, int64_t used_ns,
                       struct mapped_file *file)
{
    (void)module, (void)used_ns;
    *file = (struct mapped_file){.fd = open(((const struct image *)context)->path, O_RDONLY | O_CLOEXEC)};
    return file->fd >= 0;
}

static const uint8_t *read_stack(void *context, uint64_t address)
{
    (void)context, (void)address;
    return NULL;
}

static struct frame find_code(void *context, uint64_t address, const struct module **module)
{
    const struct image *image = context;
    *module = &image->module;
    return (struct frame){address - LOADED_AT < image->size ? &image->module.code : NULL,
                          address - LOADED_AT};
}

/* The walk believes only an address that follows a call. */
static uint64_t after_next_call(const uint8_t *bytes, size_t size, uint64_t offset, bool is_arm)
{
    for (uint64_t at = is_arm ? offset | 3 : offset; at < size && at - offset < 256; at += is_arm ? 4 : 1)
        if (is_arm ? (bytes[at] & 0xfc) == 0x94 : bytes[at] == 0xe8)
            return at + (is_arm ? 1 : 5);
    return offset;
}

/* Random words would seldom be addresses. */
static void make_words(uint64_t *words, size_t count, const uint8_t *bytes, size_t size,
                       const struct elf_file *elf)
{
    struct elf_range code = elf->code[0].file;
    for (size_t i = 0; i < count; i++) {
        uint16_t pick = 0;
        if (size >= 2 * (i + 1))
            memcpy(&pick, bytes + size - 2 * (i + 1), sizeof(pick));
        uint64_t value = pick >> 2;
        uint64_t offset = code.offset + value % (code.size | 1);
        words[i] = pick & 1 ? LOADED_AT +
                                  (pick & 2 ? after_next_call(bytes, size, offset, elf->machine == EM_AARCH64)
                                            : offset)
                   : pick & 2 ? STACK_AT + value % (STACK_WORDS + 8) * 8
                              : value;
    }
}

static void walk(struct unwinder *unwinder, struct image *image, const uint8_t *bytes,
                 const struct elf_file *elf)
{
    const struct machine *machine = unwinder->machine;
    uint64_t words[REGISTERS + STACK_WORDS];
    uint64_t stack[STACK_WORDS] = {0};
    struct frames frames;
    make_words(words, COUNT_OF(words), bytes, image->size, elf);
    for (size_t i = 0; i < STACK_WORDS; i++)
        memcpy((uint8_t *)stack + i * machine->word_bytes, &words[REGISTERS + i], machine->word_bytes);
    struct record record = {
        .sample = {.user = {(const uint8_t *)words, 8},
                   .state = {(const uint8_t *)words, machine->sampled_registers, (const uint8_t *)stack,
                             sizeof(stack), sizeof(stack), machine->word_bytes}}};
    words[machine->has_link_register ? machine->sp : 7] = STACK_AT;
    for (uint64_t i = 0; i < LOOKUPS; i++) {
        struct elf_range code = elf->code[0].file;
        uint64_t offset =
            code.offset +
            (i * (code.size / LOOKUPS) + words[REGISTERS - 1] % (code.size / LOOKUPS | 1)) % (code.size | 1);
        const struct unwind_row *row =
            row_cache_find(&unwinder->cache, machine, &image->module, offset, 1 << i % 3);
        FUZZ_REQUIRE(row->kind == ROW_NO_FILE || row->kind == ROW_TOO_COSTLY ||
                     offset - row->start < row->size);
        words[machine->has_link_register ? machine->pc : 8] = LOADED_AT + offset;
        FUZZ_REQUIRE(
            unwinder_walk(unwinder, &record, (struct code_finder){find_code, read_stack, image}, &frames));
        FUZZ_REQUIRE(frames.count >= 1 && frames.count <= RECORD_FRAMES_MAX);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static _Alignas(16) uint8_t block[128 * KIB];
    struct arena arena = {.block = memset(block, 0, sizeof(block)), .size = sizeof(block)};
    struct image image = {.path = fuzz_file(bytes, size), .size = size};
    struct files files;
    struct elf_file elf;
    int fd = open(image.path, O_RDONLY | O_CLOEXEC);
    bool has_code = elf_file_read(&elf, fd);
    close(fd);
    if (!has_code)
        return 0;
    struct unwinder unwinder = {0};
    image.module.key.path = "";
    image.module.code.id = elf.id;
    files_init(&files, &arena, (struct files_capacity){1, 1}, (struct file_opener){open_image, &image});
    row_cache_init(&unwinder.cache, &arena, 32, &files);
    unwinder.machine = machine_of_elf(elf.machine) ? machine_of_elf(elf.machine) : &machine_x86_64;
    walk(&unwinder, &image, bytes, &elf);
    files_end_round(&files, true);
    return 0;
}
