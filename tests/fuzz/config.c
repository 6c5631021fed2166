/* The config file, in any encoding, through to the settings. */
#include "agent/cli/options.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct settings settings;
    char *arguments[] = {"--config", (char *)fuzz_file(bytes, size), NULL};
    int status = 0;
    if (options_read(&settings, NO_EXTRAS, NULL, "", 2, arguments, &status))
        FUZZ_REQUIRE(settings.device[0] && settings.frequency && settings.interval_ns > 0 &&
                     settings.memory_bytes);
    else
        FUZZ_REQUIRE(status == EXIT_USAGE);
    return 0;
}
