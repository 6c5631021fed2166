#include "agent/top/summary.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/text.h"

enum {
    LINES = 10,
    SMALLEST_PART = 200, /* lesser ones may not have been named */
};

void summary_print(struct view *view, struct live_box *box, const char *output)
{
    const void *key;
    view_finish(view, box);
    if (!view->samples) {
        fprintf(stderr, "\nThe command gave no sample. Let it run for longer, or raise --frequency.\n");
        return;
    }
    fprintf(stderr, "\n  SHARE  FUNCTION, of %" PRIu64 " samples\n", view->samples);
    for (uint64_t weight, lines = 0;
         lines++ < LINES &&
         (weight = tally_take_heaviest(&view->functions, &key)) > view->weight / SMALLEST_PART;) {
        char texts[2][256];
        const char *name = key;
        for (size_t i = 0; i < COUNT_OF(texts); i++, name += strlen(name) + 1)
            text_escape(texts[i], sizeof(texts[i]), name, strlen(name), "");
        fprintf(stderr, "%6.1f%%  %-40s %s\n", 100 * (double)weight / (double)view->weight, texts[0],
                texts[1]);
    }
    fprintf(stderr,
            "\nTo draw the flame graph:\n  perfmote-collector query profile --file %s --format html > "
            "%.*s.html\n",
            output, (int)(strlen(output) - strlen(".pfm")), output);
}
