#include "agent/sources/counters/run_meters.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "agent/linux/bpf/details.h"
#include "agent/linux/bpf/loader.h"
#include "agent/linux/locked_memory.h"
#include "agent/linux/small_file.h"

EMBED_FILE(run_meter_object, "build/generated/run_meter.bpf.o");

enum {
    FIXED_BYTES = 48 * 1024, /* the small maps, and the programs that are never attached */
    METER_BYTES = 24 * 1024, /* two programs, translated and compiled, and a trampoline */
    /* An interrupt can only add to a batch, so the least of a few is taken. */
    CALIBRATION_BATCHES = 3,
    CALIBRATION_RUNS = 16,
    KERNEL_ENOTSUPP = 524,
};

size_t run_meters_bytes(uint32_t count, const struct cpus *present)
{
    return FIXED_BYTES +
           (count + 1) * (METER_BYTES + 2 * sizeof(struct meter_state) * counter_map_cpus(present));
}

static struct bpf_program *program_named(const struct run_meters *meters, const char *name)
{
    return bpf_object__find_program_by_name(meters->object, name);
}

/* The program's instructions already have the maps in them. */
static int load_copy(const struct run_meters *meters, uint32_t meter, bool exit, int target_fd,
                     uint32_t function)
{
    const char *name = exit ? "perfmote_exit" : "perfmote_enter";
    const struct bpf_program *program = program_named(meters, name);
    struct bpf_insn *code = (struct bpf_insn *)bpf_program__insns(program);
    size_t count = bpf_program__insn_cnt(program);
    struct bpf_insn *mark = code;
    while (mark < code + count - 1 && mark->imm != METER_BASE_MARK)
        mark++;
    mark->imm = (int32_t)(meter * 2 * meters->cpus);
    LIBBPF_OPTS(bpf_prog_load_opts, options,
                .expected_attach_type = exit ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY,
                .attach_prog_fd = (uint32_t)target_fd, .attach_btf_id = function);
    bool diverted = locked_memory_divert();
    int fd = bpf_prog_load(BPF_PROG_TYPE_TRACING, name, "Dual BSD/GPL", code, count, &options);
    locked_memory_end_diversion(diverted);
    mark->imm = METER_BASE_MARK;
    return fd;
}

/* 0 for a program without BTF. */
static uint32_t main_function(int fd)
{
    struct bpf_func_info function = {0};
    struct bpf_prog_info info;
    memset(&info, 0, sizeof(info));
    info.nr_func_info = 1;
    info.func_info_rec_size = sizeof(function);
    info.func_info = (uintptr_t)&function;
    bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)});
    return function.type_id;
}

void run_meters_detach(struct run_meters *meters, uint32_t meter)
{
    file_close(&meters->at[meter].links[0]);
    file_close(&meters->at[meter].links[1]);
}

/* The exit comes first, so that no run is left open while the other is loaded. */
int run_meters_attach(struct run_meters *meters, uint32_t meter, int target_fd, struct error *error)
{
    uint32_t function = main_function(target_fd);
    if (!function)
        return error_set(error, ENOENT, "it has no BTF");
    for (int exit = 1; exit >= 0; exit--) {
        int fd = load_copy(meters, meter, exit, target_fd, function);
        int link = fd < 0 ? fd : bpf_raw_tracepoint_open(NULL, fd);
        if (fd >= 0)
            close(fd);
        if (link < 0) {
            run_meters_detach(meters, meter);
            return error_set(error, -link, "the kernel refuses fentry: %s",
                             strerror(link == -KERNEL_ENOTSUPP ? ENOTSUP : -link));
        }
        meters->at[meter].links[exit] = link;
    }
    return 0;
}

static int load_object(struct run_meters *meters, struct error *error)
{
    struct bpf_object *object = meters->object = bpf_loader_open(
        "perfmote", run_meter_object, (size_t)(run_meter_object_end - run_meter_object), error);
    if (!object)
        return -EINVAL;
    struct bpf_map *counters = bpf_object__find_map_by_name(object, "counters");
    struct bpf_map *orders = bpf_object__find_map_by_name(object, "orders");
    struct bpf_map *states = bpf_object__find_map_by_name(object, "states");
    bpf_map__set_max_entries(counters, meters->cpus * CHARGE_SLOTS);
    bpf_map__set_max_entries(orders, meters->cpus);
    bpf_map__set_max_entries(states, (meters->count + 1) * 2 * meters->cpus);
    int result = bpf_loader_load(object, error);
    meters->counters_fd = bpf_map__fd(counters);
    meters->orders_fd = bpf_map__fd(orders);
    meters->states_fd = bpf_map__fd(states);
    return result;
}

int run_meters_start(struct run_meters *meters, uint32_t count, const struct counting *counting,
                     const struct cpus *present, struct error *error)
{
    *meters = (struct run_meters){.counting = counting,
                                  .cpus = counter_map_cpus(present),
                                  .count = count,
                                  .overheads = {.metered_ns = -1, .bare_ns = -1}};
    for (size_t i = 0; i < COUNT_OF(meters->at); i++)
        meters->at[i] = (struct run_meter){{-1, -1}};
    int result = load_object(meters, error);
    if (result < 0) {
        run_meters_stop(meters);
        return result;
    }
    return run_meters_attach(meters, count, bpf_program__fd(program_named(meters, "perfmote_empty")), error);
}

void run_meters_stop(struct run_meters *meters)
{
    for (uint32_t i = 0; meters->object && i <= meters->count; i++)
        run_meters_detach(meters, i);
    bpf_object__close(meters->object);
    meters->object = NULL;
}

static void order(const struct run_meters *meters, const struct cpu_counters *cpu, bool pause)
{
    size_t slots;
    counter_map_groups(&meters->counting->plan->cores[cpu->core], &slots);
    struct meter_order order = {meters->generation * meters->cpus + cpu->cpu, pause ? 0 : (uint32_t)slots};
    bpf_map_update_elem(meters->orders_fd, &cpu->cpu, &order, 0);
}

int run_meters_adopt(struct run_meters *meters, const struct cpu_counters *cpu, struct error *error)
{
    for (size_t slot = 0; slot < CHARGE_SLOTS; slot++) /* the groups may have changed */
        meters->overheads.slots[cpu->core][slot] = -1;
    counter_map_clear(meters->counters_fd, cpu->cpu);
    int result = counter_map_fill(meters->counters_fd, cpu, error);
    order(meters, cpu, result < 0);
    return result;
}

void run_meters_turn(struct run_meters *meters, size_t pausing)
{
    meters->generation ^= 1;
    for (size_t i = 0; i < meters->counting->cpu_count; i++)
        order(meters, &meters->counting->cpus[i], meters->counting->cpus[i].core == pausing);
}

static uint64_t take_state(const struct run_meters *meters, uint32_t meter, uint32_t generation, unsigned cpu,
                           struct charge_totals *sum)
{
    uint32_t key = (meter * 2 + generation) * meters->cpus + cpu;
    struct meter_state state;
    if (bpf_map_lookup_elem(meters->states_fd, &key, &state) < 0 || !(state.runs | state.open))
        return 0;
    bpf_map_update_elem(meters->states_fd, &key, &(struct meter_state){0}, 0);
    for (size_t slot = 0; slot < CHARGE_SLOTS; slot++) {
        sum->slots[slot].value += state.sum.slots[slot].value;
        sum->slots[slot].enabled_ns += state.sum.slots[slot].enabled_ns;
        sum->slots[slot].running_ns += state.sum.slots[slot].running_ns;
    }
    return state.runs;
}

uint64_t run_meters_collect(struct run_meters *meters, uint32_t meter, size_t core, struct charge_totals *sum)
{
    uint64_t runs = 0;
    *sum = (struct charge_totals){0};
    for (size_t i = 0; i < meters->counting->cpu_count; i++)
        if (meters->counting->cpus[i].core == core)
            runs += take_state(meters, meter, meters->generation ^ 1, meters->counting->cpus[i].cpu, sum);
    return runs;
}

static void keep_least(double *least, double value)
{
    *least = *least < 0 || value < *least ? value : *least;
}

/* Runs an empty program on a CPU, and keeps the least mean run time that the kernel's statistics give. */
static void run_batch(const struct bpf_program *program, unsigned cpu, double *least_ns)
{
    struct bpf_prog_info before;
    struct bpf_prog_info after;
    program_info(&before, bpf_program__fd(program));
    for (int i = 0; i < CALIBRATION_RUNS; i++) {
        LIBBPF_OPTS(bpf_test_run_opts, options, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
        bpf_prog_test_run_opts(bpf_program__fd(program), &options);
    }
    if (program_info(&after, bpf_program__fd(program)) && after.run_cnt > before.run_cnt)
        keep_least(least_ns, (double)(after.run_time_ns - before.run_time_ns) /
                                 (double)(after.run_cnt - before.run_cnt));
}

/* A group that is off the PMU just now keeps what was measured for it before. */
static void calibrate_core(struct run_meters *meters, size_t core, unsigned cpu, double *metered_ns)
{
    double least[CHARGE_SLOTS];
    for (size_t slot = 0; slot < CHARGE_SLOTS; slot++)
        least[slot] = -1;
    for (int batch = 0; batch < CALIBRATION_BATCHES; batch++) {
        struct charge_totals sum = {0};
        run_batch(program_named(meters, "perfmote_empty"), cpu, metered_ns);
        uint64_t runs = take_state(meters, meters->count, meters->generation, cpu, &sum);
        for (size_t slot = 0; runs && slot < CHARGE_SLOTS; slot++)
            if (sum.slots[slot].enabled_ns && sum.slots[slot].running_ns == sum.slots[slot].enabled_ns)
                keep_least(&least[slot], (double)sum.slots[slot].value / (double)runs);
    }
    for (size_t slot = 0; slot < CHARGE_SLOTS; slot++)
        if (least[slot] >= 0)
            meters->overheads.slots[core][slot] = least[slot];
}

void run_meters_calibrate(struct run_meters *meters)
{
    const struct counter_plan *plan = meters->counting->plan;
    struct run_overheads *overheads = &meters->overheads;
    overheads->bare_ns = overheads->metered_ns = -1;
    for (size_t core = 0; meters->object && core < plan->core_count; core++) {
        unsigned cpu = (unsigned)plan->cores[core].core.probe_cpu;
        for (int batch = 0; batch < CALIBRATION_BATCHES; batch++)
            run_batch(program_named(meters, "perfmote_bare"), cpu, &overheads->bare_ns);
        if (run_meters_work(meters))
            calibrate_core(meters, core, cpu, &overheads->metered_ns);
    }
}
