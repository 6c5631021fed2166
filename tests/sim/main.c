/* Usage: sim COUNT [FIRST]. Lives through that many seeds. With a count of 1 it shows the agent's log. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/units.h"
#include "tests/sim/sim.h"

struct tallies tallies;

int main(int argc, char **argv)
{
    uint64_t count = 0;
    uint64_t first = 1;
    struct error error;
    if (argc < 2 || argc > 3 || units_parse_count(argv[1], 1, UINT32_MAX, &count, &error) < 0 ||
        (argc == 3 && units_parse_count(argv[2], 0, UINT32_MAX, &first, &error) < 0)) {
        fprintf(stderr, "Usage: sim COUNT [FIRST]\nRuns COUNT seeds, from FIRST (1).\n");
        return EXIT_USAGE;
    }
    for (uint64_t seed = first; seed < first + count; seed++)
        world_live(seed, count == 1);
    printf("%" PRIu64 " seeds passed\n", count);
#define X(name) printf("%-20s %" PRIu64 "\n", #name, tallies.name);
    TALLIES(X)
#undef X
    return EXIT_SUCCESS;
}
