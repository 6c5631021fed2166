/* What the collector reads of a debug file without libdw: sections that zstd has compressed, a package's
 * index, and the checksums in a line table. The input is taken for each in turn. Fuzz for 10 minutes. */
#include <fcntl.h>
#include <sys/stat.h>

#include "collector/debuginfo/package_index.h"
#include "collector/debuginfo/source_checksum.h"
#include "collector/debuginfo/zstd_sections.h"
#include "tests/fuzz/fuzz.h"

static void expand(const uint8_t *bytes, size_t size)
{
    elf_version(EV_CURRENT);
    int fd = open(fuzz_file(bytes, size), O_RDONLY | O_CLOEXEC);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    int copy = zstd_sections_expand(elf);
    if (copy >= 0) {
        struct stat status;
        FUZZ_REQUIRE(fstat(copy, &status) == 0 && (size_t)status.st_size <= MIB + 100 * size);
        close(copy);
    }
    elf_end(elf);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    expand(bytes, size);
    struct buffer ids = {0};
    size_t count = package_index_list(cursor_over(bytes, size), &ids);
    FUZZ_REQUIRE(count == BUFFER_COUNT(&ids, uint64_t) && ids.size <= size);
    struct package_unit unit;
    for (size_t i = 0; i < LESSER(count, 4); i++)
        package_index_find(cursor_over(bytes, size), BUFFER_ITEMS(&ids, uint64_t)[i], &unit);
    buffer_free(&ids);
    source_checksum_find(cursor_over(bytes, size), 1);
    FUZZ_REQUIRE(!source_checksum_find(cursor_over(bytes, size), size).is_known);
    return 0;
}
