/* The collector's token file, in any encoding. */
#include "collector/access/token_list.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct token_list list;
    struct error error;
    if (token_list_load(&list, fuzz_file(bytes, size), &error) == 0) {
        FUZZ_REQUIRE(!token_list_find(&list, "", 0).rights);
        FUZZ_REQUIRE(token_list_find(&list, "0123456789abcdef", 16).rights != (RIGHT_SEND | RIGHT_READ));
    }
    token_list_free(&list);
    return 0;
}
