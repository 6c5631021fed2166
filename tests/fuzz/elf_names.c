/* A program or a library, as a box and the collector read it for its id and its names. Fuzz for 10 minutes.
 */
#include <fcntl.h>

#include "agent/files/symbols/symbol_reader.h"
#include "collector/debuginfo/file_symbols.h"
#include "collector/debuginfo/other_ids.h"
#include "tests/fuzz/fuzz.h"

static void read_as_a_box(int fd, const struct elf_file *file)
{
    static struct symbol_reader reader;
    bool has_names = symbol_reader_open_elf(&reader, fd, &file->id);
    FUZZ_REQUIRE(has_names == (file->source != WIRE_SOURCE(NO_SYMBOLS)));
    if (!has_names)
        return;
    uint8_t packed[100];
    while (symbol_reader_packed(&reader, packed, sizeof(packed)) > 0)
        continue;
    struct symbol symbol;
    for (enum symbol_result result; (result = symbol_reader_next(&reader, &symbol)) < SYMBOLS_ENDED;)
        if (result == SYMBOL_FOUND)
            FUZZ_REQUIRE(symbol.size && *symbol.name && strlen(symbol.name) <= SYMBOL_NAME_MAX);
    symbol_reader_close(&reader);
}

static void read_as_the_collector(int fd, const struct elf_file *file)
{
    struct build_id ids[OTHER_IDS_MAX] = {0};
    other_ids_derive(ids, file, fd);
    struct symbol_table table = {0};
    file_symbols_add(&table, file, fd);
    symbol_table_finish(&table);
    for (uint64_t address = file->code[0].address, i = 0; i < 64; i++, address += 16) {
        struct symbol_span span = symbol_table_find(&table, address);
        FUZZ_REQUIRE(!span.name || (*span.name && address - span.offset < span.size));
    }
    symbol_table_free(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int fd = open(fuzz_file(bytes, size), O_RDONLY | O_CLOEXEC);
    struct elf_file file;
    if (elf_file_read(&file, fd)) {
        FUZZ_REQUIRE(file.id.size);
        read_as_a_box(dup(fd), &file);
        read_as_the_collector(fd, &file);
    }
    close(fd);
    return 0;
}
