#include "collector/model/branches.h"

void branch_sums_init(struct branch_sums *sums)
{
    *sums = (struct branch_sums){.modules.value_size = sizeof(struct branch_module),
                                 .items.value_size = sizeof(struct branch_sum),
                                 .counters.value_size = sizeof(struct logged_sum),
                                 .leaves.value_size = sizeof(uint64_t)};
}

void branch_sums_free(struct branch_sums *sums)
{
    dictionary_free(&sums->texts);
    dictionary_free(&sums->modules);
    dictionary_free(&sums->items);
    dictionary_free(&sums->counters);
    dictionary_free(&sums->leaves);
}
