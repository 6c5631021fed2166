#include "agent/top/view.h"

#include <stdio.h>

#include "agent/sources/bpf/placing.h"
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
static void add_program(struct view *view, const struct profile *profile, uint16_t kernel_stack,
                        uint64_t weight)
{
    const profile_frame *root = kernel_stack ? intern_key(&profile->stacks, kernel_stack - 1) : NULL;
    for (size_t depth = root ? intern_size(&profile->stacks, kernel_stack - 1) / sizeof(*root) : 0;
         depth--;) {
        const struct profile_module *code = intern_key(&profile->modules, profile_frame_module(root[depth]));
        if (code->kind != WIRE_MODULE(KERNEL_FUNCTION) || !text_after(code->name, PROGRAM_PREFIX))
            continue;
        char symbol[sizeof(PROGRAM_PREFIX) + 2 * (size_t)PROGRAM_NAME_BYTES];
        snprintf(symbol, sizeof(symbol), "%.*s", (int)strcspn(code->name, "/"), code->name);
        add_text(&view->programs, *program_symbol_name(symbol) ? program_symbol_name(symbol) : symbol,
                 weight);
        return;
    }
}

static void add_leaf(struct view *view, const struct profile_module *code, struct place place,
                     uint64_t weight)
{
    bool has_symbols = code->offer && code->kind != WIRE_MODULE(KERNEL_FUNCTION);
    const char *slash = code->kind == WIRE_MODULE(KERNEL_FUNCTION) ? strchr(code->name, '/') : NULL;
    struct view_module module = {code->kind, has_symbols ? code->id : (struct build_id){0}, ""};
    text_copy(module.name, sizeof(module.name), slash ? slash + 1 : code->name);
    size_t size = offsetof(struct view_module, name) + strlen(module.name) + 1;
    tally_add(&view->modules, &module, size, 0);
    place.offset = has_symbols ? place.offset : 0;
    place.module = intern_find(&view->modules.keys, &module, size);
    if (place.module == INTERN_FULL)
        view->places.other += weight;
    else
        tally_add(&view->places, &place, sizeof(place), weight);
}

void view_take(struct view *view, const struct profile *profile)
{
    static const struct profile_module nowhere = {.name = "[unknown]"};
    for (uint32_t i = 0; i < profile->rows.count; i++) {
        const struct profile_row *row = intern_key(&profile->rows, i);
        const struct profile_task *task = intern_key(&profile->tasks, row->task);
        if (task->stream || !profile->samples[i])
            continue;
        uint16_t stack = row->kernel_stack ? row->kernel_stack : row->user_stack;
        const profile_frame *root = stack ? intern_key(&profile->stacks, stack - 1) : NULL;
        profile_frame leaf = root ? root[intern_size(&profile->stacks, stack - 1) / sizeof(*root) - 1] : 0;
        struct place place = {(uint64_t)profile_frame_offset(leaf),
                              .in_idle_task = strcmp(task->comm, IDLE_TASK) == 0};
        add_leaf(view, root ? intern_key(&profile->modules, profile_frame_module(leaf)) : &nowhere, place,
                 profile->weights[i]);
        if (!place.in_idle_task)
            add_task(view, *profile_task_process(task) ? profile_task_process(task) : task->comm,
                     task->cgroup, profile->weights[i]);
        add_program(view, profile, row->kernel_stack, profile->weights[i]);
        view->samples += profile->samples[i];
        view->weight += profile->weights[i];
    }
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

static void make_passes(struct view *view, struct live_box *box)
{
    for (uint32_t i = 0; i < view->places.keys.count; i++) {
        const struct place *place = intern_key(&view->places.keys, i);
        view->modules.weights[place->module] += name_at(view, place) ? 0 : view->places.weights[i];
    }
    const void *module;
    int64_t now_ns = monotonic_ns();
    while (view->rested_ns < now_ns + CREDIT_NS &&
           tally_take_heaviest(&view->modules, &module) > view->weight / WORTH_A_PASS / 4) {
        int64_t cpu_ns = files_cpu_ns(box->files);
        ask_for(view, module, view->weight / WORTH_A_PASS); /* the hot ones first, in case room runs out */
        ask_for(view, module, 0);
        function_cache_pass(&view->cache, box, &((const struct view_module *)module)->id);
        view->rested_ns =
            GREATER(view->rested_ns, now_ns) + REST_FACTOR * (files_cpu_ns(box->files) - cpu_ns);
    }
}

static const char *label_of(const struct view_module *module)
{
    if (module->kind == WIRE_MODULE(JIT_FUNCTION))
        return "[jit]";
    return module->kind == WIRE_MODULE(KERNEL_FUNCTION) ? "[bpf]" : module->name;
}

/* Interrupts and softirqs land on the idle task too, and are work. */
void view_finish(struct view *view, struct live_box *box)
{
    make_passes(view, box);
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
            add_task(view, IDLE_TASK, box->cgroups.any_mounted ? "/" : "", weight);
        char key[2 * sizeof(module->name)];
        int size = snprintf(key, sizeof(key), "%s%c%s",
                            !name   ? "[not named yet]"
                            : *name ? name
                                    : "[no symbol]",
                            0, label_of(module));
        tally_add(&view->functions, key, (size_t)size + 1, weight);
    }
}
