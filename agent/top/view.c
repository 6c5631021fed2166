#include "agent/top/view.h"

#include <stdio.h>

#include "agent/bpf/placing.h"
#include "common/clock.h"
#include "common/text.h"

#define IDLE_TASK "swapper"
/* A pass over kallsyms takes most of a second on a small box, so passes get a share of the time, and
 * a start. */
#define CREDIT_NS (60 * NS_PER_S)

enum {
    REST_FACTOR = 40,
    BYTES_PER_PLACE = 240, /* with its share of all else */
    FIXED_BYTES = 16 * 1024,
    WORTH_A_PASS = 100, /* a module with this part of the weight unnamed */
};

struct view_module {
    uint8_t kind;
    struct build_id id;
    char name[128];
};

struct place {
    uint64_t offset;
    uint32_t module;
    uint32_t in_idle_task;
};

void view_init(struct view *view, struct arena *arena, size_t bytes)
{
    uint32_t places = (uint32_t)LESSER((bytes - FIXED_BYTES) / BYTES_PER_PLACE, 8192);
    *view = (struct view){0};
    tally_init(&view->places, arena, places, sizeof(struct place));
    tally_init(&view->functions, arena, places / 2, 48);
    tally_init(&view->modules, arena, places / 8, 64);
    tally_init(&view->processes, arena, places / 4, COMM_BYTES);
    tally_init(&view->cgroups, arena, places / 8, 64);
    tally_init(&view->programs, arena, places / 16, 32);
    function_cache_init(&view->cache, arena, places / 2);
}

void view_clear(struct view *view)
{
    struct tally *tallies[] = {&view->places,    &view->modules, &view->functions,
                               &view->processes, &view->cgroups, &view->programs};
    for (size_t i = 0; i < COUNT_OF(tallies); i++)
        tally_clear(tallies[i]);
    view->samples = view->weight = view->idle_weight = 0;
}

static void add_text(struct tally *tally, const char *text, uint64_t weight)
{
    tally_add(tally, text, strlen(text) + 1, weight);
}

static void add_task(struct view *view, const char *comm, const char *cgroup, uint64_t weight)
{
    add_text(&view->processes, comm, weight);
    if (*cgroup)
        add_text(&view->cgroups, cgroup, weight);
}

/* The innermost, with the helpers that it calls. */
static void add_program(struct view *view, const struct attributed_sample *sample)
{
    for (const struct frame *frame = sample->kernel.at; frame < sample->kernel.at + sample->kernel.count;
         frame++) {
        if (frame->code->kind != WIRE_MODULE(KERNEL_FUNCTION) ||
            !text_after(frame->code->name, PROGRAM_PREFIX))
            continue;
        char symbol[sizeof(PROGRAM_PREFIX) + 2 * (size_t)PROGRAM_NAME_BYTES];
        snprintf(symbol, sizeof(symbol), "%.*s", (int)strcspn(frame->code->name, "/"), frame->code->name);
        add_text(&view->programs, *program_symbol_name(symbol) ? program_symbol_name(symbol) : symbol,
                 sample->period);
        return;
    }
}

void view_take(void *context, const struct attributed_sample *sample)
{
    static const struct code nowhere = {.name = "[unknown]"};
    struct view *view = context;
    struct frame leaf = sample->kernel.count ? sample->kernel.at[0]
                        : sample->user.count ? sample->user.at[0]
                                             : (struct frame){&nowhere, 0};
    bool has_symbols = leaf.code->offer && leaf.code->kind != WIRE_MODULE(KERNEL_FUNCTION);
    const char *slash = leaf.code->kind == WIRE_MODULE(KERNEL_FUNCTION) ? strchr(leaf.code->name, '/') : NULL;
    struct view_module module = {leaf.code->kind, has_symbols ? leaf.code->id : (struct build_id){0}, ""};
    text_copy(module.name, sizeof(module.name), slash ? slash + 1 : leaf.code->name);
    size_t size = offsetof(struct view_module, name) + strlen(module.name) + 1;
    tally_add(&view->modules, &module, size, 0);
    struct place place = {has_symbols ? leaf.offset : 0, intern_find(&view->modules.keys, &module, size),
                          strcmp(sample->comm, IDLE_TASK) == 0};
    if (place.module == INTERN_FULL)
        view->places.other += sample->period;
    else
        tally_add(&view->places, &place, sizeof(place), sample->period);
    if (!place.in_idle_task)
        add_task(view, sample->comm, sample->cgroup, sample->period);
    add_program(view, sample);
    view->samples++;
    view->weight += sample->period;
}

static const char *name_at(const struct view *view, const struct place *place)
{
    const struct view_module *module = intern_key(&view->modules.keys, place->module);
    if (module->kind == WIRE_MODULE(KERNEL_FUNCTION) || module->kind == WIRE_MODULE(JIT_FUNCTION))
        return module->name;
    return module->id.size ? function_cache_name(&view->cache, function_cache_key(&module->id), place->offset)
                           : "";
}

static void ask_for(struct view *view, const struct view_module *module, uint64_t least_weight)
{
    for (uint32_t i = 0; i < view->places.keys.count; i++) {
        const struct place *place = intern_key(&view->places.keys, i);
        if (intern_key(&view->modules.keys, place->module) == module &&
            view->places.weights[i] >= least_weight && !name_at(view, place))
            function_cache_ask(&view->cache, place->offset);
    }
}

static void make_passes(struct view *view, struct attributor *attributor)
{
    for (uint32_t i = 0; i < view->places.keys.count; i++) {
        const struct place *place = intern_key(&view->places.keys, i);
        view->modules.weights[place->module] += name_at(view, place) ? 0 : view->places.weights[i];
    }
    const void *module;
    int64_t now_ns = monotonic_ns();
    while (view->rested_ns < now_ns + CREDIT_NS &&
           tally_take_heaviest(&view->modules, &module) > view->weight / WORTH_A_PASS / 4) {
        int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        ask_for(view, module, view->weight / WORTH_A_PASS); /* the hot ones first, in case room runs out */
        ask_for(view, module, 0);
        function_cache_pass(&view->cache, attributor, &((const struct view_module *)module)->id);
        view->rested_ns =
            GREATER(view->rested_ns, now_ns) + REST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    }
}

static const char *label_of(const struct view_module *module)
{
    if (module->kind == WIRE_MODULE(JIT_FUNCTION))
        return "[jit]";
    return module->kind == WIRE_MODULE(KERNEL_FUNCTION) ? "[bpf]" : module->name;
}

/* Interrupts and softirqs land on the idle task too, and are work. */
void view_finish(struct view *view, struct attributor *attributor)
{
    make_passes(view, attributor);
    view->functions.other = view->places.other;
    for (uint32_t i = 0; i < view->places.keys.count; i++) {
        const struct place *place = intern_key(&view->places.keys, i);
        const struct view_module *module = intern_key(&view->modules.keys, place->module);
        const char *name = name_at(view, place);
        uint64_t weight = view->places.weights[i];
        if (place->in_idle_task && name && (strstr(name, "idle") || strstr(name, "halt"))) {
            view->idle_weight += weight;
            continue;
        }
        if (place->in_idle_task)
            add_task(view, IDLE_TASK, attributor->cgroups.any_mounted ? "/" : "", weight);
        char key[2 * sizeof(module->name)];
        int size = snprintf(key, sizeof(key), "%s%c%s",
                            !name   ? "[not named yet]"
                            : *name ? name
                                    : "[no symbol]",
                            0, label_of(module));
        tally_add(&view->functions, key, (size_t)size + 1, weight);
    }
}
