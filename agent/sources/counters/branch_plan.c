#include "agent/sources/counters/branch_plan.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "agent/linux/small_file.h"
#include "common/flags.h"
#include "common/text.h"

enum {
    EVENT_AND_UMASK = 0xffff
};

static int parse_filter(const char *filter, uint64_t *sample_type, struct error *error)
{
    static const char *const words[] = {"any", "calls", "returns", "conditional", "user", "kernel"};
    static const uint64_t bits[COUNT_OF(words)] = {PERF_SAMPLE_BRANCH_ANY,        PERF_SAMPLE_BRANCH_ANY_CALL,
                                                   PERF_SAMPLE_BRANCH_ANY_RETURN, PERF_SAMPLE_BRANCH_COND,
                                                   PERF_SAMPLE_BRANCH_USER,       PERF_SAMPLE_BRANCH_KERNEL};
    char list[64];
    text_copy(list, sizeof(list), filter);
    *sample_type = 0;
    for (char *rest = list, *word; (word = event_list_next(&rest));) {
        int position = flag_choose(word, words, COUNT_OF(words), error);
        if (position < 0) {
            error_prefix(error, "--branch-filter: ");
            return -EINVAL;
        }
        *sample_type |= bits[position];
    }
    /* Without a mode, the kernel takes those of the sampling event. */
    *sample_type |= *sample_type & ~(uint64_t)PERF_SAMPLE_BRANCH_PLM_ALL ? 0 : PERF_SAMPLE_BRANCH_ANY;
    return 0;
}

/* From the PMU's `caps` in sysfs; for a core that is only imagined, from the fact of that name in
 * its table. */
static unsigned capability(const struct core *core, const struct catalogue *catalogue, const char *name)
{
    char text[16] = "";
    const struct catalogue_entry *entry = catalogue_find(catalogue, core->model, ENTRY_FACT, name);
    if (core_is_real(core))
        file_read(text, sizeof(text), PMU_FOLDER "/%s/caps/%s", core->pmu, name);
    return (unsigned)strtoul(!core_is_real(core) && entry ? entry->value : text, NULL, 10);
}

static const char *why_no_stacks(const struct core_plan *plan, uint64_t sample_type,
                                 const struct catalogue *catalogue)
{
    if (!plan->samples || !plan->sample_event.on_pmu)
        return "they need a hardware event to drive sampling";
    struct perf_event_attr attr = {.size = sizeof(attr),
                                   .disabled = 1,
                                   .sample_period = 1000000,
                                   .sample_type = PERF_SAMPLE_BRANCH_STACK,
                                   .branch_sample_type = sample_type};
    perf_apply_code(&attr, &plan->sample_event.code);
    int result = core_is_real(&plan->core) ? perf_try_open(&attr, (unsigned)plan->core.probe_cpu) : -EACCES;
    bool listed = capability(&plan->core, catalogue, "branches");
    if (result == 0 || (listed && result == -EACCES))
        return NULL;
    return listed ? "this PMU refuses them with this filter and sampling event" : "this PMU records none";
}

static const char *why_not_logged(const struct core_plan *plan, const struct event *event, unsigned slots)
{
    const struct branch_plan *branches = &plan->branches;
    bool is_generic = event->code.type == PERF_TYPE_HARDWARE;
    size_t taken = 0;
    for (size_t i = 0; i < branches->asked_count; i++)
        taken += !branches->asked[i].why_not[0];
    if (!branches->sample_type)
        return "there are no branch stacks to log it in";
    if (!slots)
        return "this PMU logs no events with its branches";
    if (!event->on_pmu || event->leader[0] || !(event->counters & ((UINT32_C(1) << slots) - 1)))
        return "it cannot be counted on a counter that logs";
    /* The kernel holds the whole config to this, so a hybrid part's generic events must be spelled raw. */
    if (event->code.config[0] & ~(uint64_t)EVENT_AND_UMASK)
        return is_generic || event->code.type == PERF_TYPE_HW_CACHE
                   ? "the kernel logs it only if it is spelled as a raw code"
                   : "an event with cmask, inv or edge cannot be logged";
    return taken == slots ? "every slot for a logged event is taken" : NULL;
}

static int ask_logged(struct core_plan *plan, const char *name, unsigned slots,
                      const struct catalogue *catalogue, struct error *error)
{
    struct branch_plan *branches = &plan->branches;
    for (size_t i = 0; i < branches->asked_count; i++)
        if (strcasecmp(branches->asked[i].event.name, name) == 0)
            return 0;
    if (branches->asked_count == COUNT_OF(branches->asked))
        return error_set(error, EINVAL, "--branch-counters takes at most %zu events",
                         COUNT_OF(branches->asked));
    struct logged_event_plan *logged = &branches->asked[branches->asked_count];
    int result = event_resolve(&logged->event, name, &plan->core, catalogue, error);
    if (result < 0 && result != -ENOENT) {
        error_prefix(error, "--branch-counters: ");
        return result;
    }
    const char *why_not = result < 0 ? error->text : why_not_logged(plan, &logged->event, slots);
    text_copy(logged->why_not, sizeof(logged->why_not), why_not ? why_not : "");
    logged->event.counters &= (UINT32_C(1) << slots) - 1;
    branches->asked_count++;
    return 0;
}

int branch_plan_make(struct core_plan *plan, const struct counter_request *request,
                     const struct catalogue *catalogue, struct error *error)
{
    struct branch_plan *branches = &plan->branches;
    if (!request->branches && !request->branch_filter[0] && !request->branch_events[0])
        return 0;
    int result = parse_filter(request->branch_filter, &branches->sample_type, error);
    branches->why_not = result < 0 ? NULL : why_no_stacks(plan, branches->sample_type, catalogue);
    branches->sample_type = branches->why_not ? 0 : branches->sample_type;
    unsigned width = capability(&plan->core, catalogue, "branch_counter_width");
    unsigned slots = capability(&plan->core, catalogue, "branch_counter_nr");
    branches->counter_width = (uint8_t)width;
    slots =
        width && width <= BRANCH_COUNTER_WIDTH_MAX ? LESSER(slots, LESSER(BRANCH_SLOTS_MAX, 64 / width)) : 0;

    char list[COUNTER_LIST_BYTES];
    text_copy(list, sizeof(list), request->branch_events);
    for (char *rest = list, *name; result == 0 && (name = event_list_next(&rest));)
        result = ask_logged(plan, name, slots, catalogue, error);
    return result;
}
