/* Reads the symbols of this test program itself. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/files/symbols/symbol_reader.h"
#include "tests/unit/unit.h"

extern const char __executable_start[];

static struct symbol_reader reader;

/* Takes over the descriptor. UINT64_MAX if there is no such symbol. */
static uint64_t offset_of(int fd, const char *name)
{
    struct elf_file file;
    struct symbol symbol;
    uint64_t offset = UINT64_MAX;
    elf_file_read(&file, fd);
    if (!symbol_reader_open_elf(&reader, fd, &file.id))
        return offset;
    for (enum symbol_result result; (result = symbol_reader_next(&reader, &symbol)) < SYMBOLS_ENDED;)
        if (result == SYMBOL_FOUND && strcmp(symbol.name, name) == 0)
            offset = symbol.offset;
    symbol_reader_close(&reader);
    return offset;
}

TEST(a_function_is_found_at_the_offset_where_it_is_mapped)
{
    uintptr_t address = (uintptr_t)elf_file_read;
#ifdef __thumb__
    address--;
#endif
    assert_int_equal(offset_of(open("/proc/self/exe", O_RDONLY), "elf_file_read"),
                     address - (uintptr_t)__executable_start);
}

TEST(a_file_with_another_build_id_is_not_read)
{
    assert_false(
        symbol_reader_open_elf(&reader, open("/proc/self/exe", O_RDONLY), &(struct build_id){20, {1}}));
}

TEST(a_file_that_is_cut_or_corrupt_is_read_without_harm)
{
    static uint8_t image[16 * MIB];
    int self = open("/proc/self/exe", O_RDONLY);
    uint32_t size = (uint32_t)read(self, image, sizeof(image));
    close(self);
    int copy = memfd_create("copy", 0);
    size_t found = 0;
    for (uint64_t seed = 6, step = 0; step < 60; step++) {
        assert_int_equal(pwrite(copy, image, size, 0), size);
        for (int i = 0; i < 12; i++) { /* in the headers, at both ends */
            uint32_t place = i % 4 ? size - 1 - draw(&seed, 2048) : 16 + draw(&seed, 512);
            assert_int_equal(pwrite(copy, &(uint8_t){(uint8_t)draw(&seed, 256)}, 1, place), 1);
        }
        if (step % 4 == 0)
            assert_int_equal(ftruncate(copy, draw(&seed, size)), 0);
        found += offset_of(dup(copy), "elf_file_read") != UINT64_MAX;
    }
    close(copy);
    assert_in_range(found, 1, 45);
}

TEST(a_build_id_is_found_after_other_notes)
{
    static const uint8_t notes[] = {6,   0,   0, 0, 1, 0, 0,   0,   3,   0, 0, 0, 'L', 'i', 'n',
                                    'u', 'x', 0, 0, 0, 9, 0,   0,   0,   4, 0, 0, 0,   3,   0,
                                    0,   0,   3, 0, 0, 0, 'G', 'N', 'U', 0, 7, 8, 9};
    struct build_id id;
    assert_true(build_id_from_notes(&id, notes, sizeof(notes), 4));
    assert_true(build_id_equal(&id, &(struct build_id){3, {7, 8, 9}}));
    assert_false(build_id_from_notes(&id, notes, sizeof(notes) - 1, 4));
}

TEST(a_line_of_kallsyms_gives_its_module)
{
    char line[] = "ffff800008e51040 t nft_do_chain\t[nf_tables]";
    struct kallsyms_entry entry = kallsyms_parse(line);
    assert_true(entry.address == 0xffff800008e51040 && entry.is_code);
    assert_string_equal(entry.name, "nft_do_chain");
    assert_string_equal(entry.module, "nf_tables");
}

RUN_TESTS(CASE(a_function_is_found_at_the_offset_where_it_is_mapped),
          CASE(a_file_with_another_build_id_is_not_read),
          CASE(a_file_that_is_cut_or_corrupt_is_read_without_harm),
          CASE(a_build_id_is_found_after_other_notes), CASE(a_line_of_kallsyms_gives_its_module))
