#include "agent/counters/cgroup_counting.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "agent/bpf/cgroup_charge.h"
#include "agent/bpf/loader.h"

EMBED_FILE(cgroup_charge_object, "build/generated/cgroup_charge.bpf.o");

_Static_assert((int)CHARGE_CORES == (int)CORES_MAX, "each kind of core has a remainder");

enum {
    ELEMENT_OVERHEAD_BYTES = 112, /* a hash element's header, key and buckets */
    FIXED_BYTES = 80 * 1024,      /* the small maps, and the programs */
    CPU_BYTES = 2048,
};

static unsigned cpu_limit(const struct cpus *present)
{
    unsigned limit = CPUS_MAX;
    while (limit > 1 && !cpus_has(present, limit - 1))
        limit--;
    return limit;
}

size_t cgroup_counting_bytes(uint32_t cgroups, const struct cpus *present)
{
    return FIXED_BYTES + cgroups * (sizeof(struct charge_totals) + ELEMENT_OVERHEAD_BYTES) +
           cpu_limit(present) * CPU_BYTES;
}

size_t cgroup_counting_groups(const struct core_plan *plan, size_t *slots)
{
    size_t groups = 0;
    for (*slots = 0; groups < plan->group_count && *slots + plan->groups[groups].size <= CHARGE_SLOTS;
         groups++)
        *slots += plan->groups[groups].size;
    return groups;
}

static int start(struct cgroup_counting *cgroups, uint32_t capacity, const struct cpus *present,
                 struct error *error)
{
    struct bpf_object *object = cgroups->object = bpf_loader_open(
        "perfmote", cgroup_charge_object, (size_t)(cgroup_charge_object_end - cgroup_charge_object), error);
    if (!object)
        return -EINVAL;
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "counters"),
                             cpu_limit(present) * CHARGE_SLOTS);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "totals"), capacity);
    int result = bpf_loader_load(object, error);
    if (result < 0)
        return result;
    cgroups->counters_fd = bpf_object__find_map_fd_by_name(object, "counters");
    cgroups->totals_fd = bpf_object__find_map_fd_by_name(object, "totals");
    cgroups->remainders_fd = bpf_object__find_map_fd_by_name(object, "remainders");
    cgroups->flush_fd = bpf_program__fd(bpf_object__find_program_by_name(object, "flush"));
    static const char *const attached[COUNT_OF(cgroups->links)] = {"on_birth", "on_move", "on_switch"};
    for (size_t i = 0; i < COUNT_OF(attached); i++) {
        const struct bpf_program *program = bpf_object__find_program_by_name(object, attached[i]);
        if (!(cgroups->links[i] = bpf_program__attach(program)))
            return error_set(error, errno, "cannot attach to %s: %m", bpf_program__section_name(program));
    }
    return 0;
}

int cgroup_counting_start(struct cgroup_counting *cgroups, uint32_t capacity, const struct cpus *present,
                          struct error *error)
{
    *cgroups = (struct cgroup_counting){0};
    int result = start(cgroups, capacity, present, error);
    if (result < 0)
        cgroup_counting_stop(cgroups);
    return result;
}

void cgroup_counting_stop(struct cgroup_counting *cgroups)
{
    for (size_t i = 0; i < COUNT_OF(cgroups->links); i++)
        bpf_link__destroy(cgroups->links[i]);
    bpf_object__close(cgroups->object);
    *cgroups = (struct cgroup_counting){0};
}

static int flush(const struct cgroup_counting *cgroups, const struct counting *counting,
                 const struct cpu_counters *cpu, bool restart, bool pause)
{
    size_t slots;
    cgroup_counting_groups(&counting->plan->cores[cpu->core], &slots);
    struct charge_order order = {cgroups->generation, cpu->core, pause ? 0 : slots, restart};
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &order, .ctx_size_in = sizeof(order),
                .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu->cpu);
    return bpf_prog_test_run_opts(cgroups->flush_fd, &options);
}

/* The map keeps an event alive, so the old ones are taken out first. */
int cgroup_counting_adopt(struct cgroup_counting *cgroups, const struct counting *counting,
                          const struct cpu_counters *cpu, struct error *error)
{
    uint32_t first = cpu->cpu * CHARGE_SLOTS;
    for (uint32_t key = first; key < first + CHARGE_SLOTS; key++)
        bpf_map_delete_elem(cgroups->counters_fd, &key);
    int result = flush(cgroups, counting, cpu, true, false);
    if (result < 0) /* ENXIO is an offline CPU */
        return result == -ENXIO ? 0
                                : error_set(error, -result, "cannot run a BPF program on CPU %u: %s",
                                            cpu->cpu, strerror(-result));
    for (uint32_t slot = 0; slot < LESSER(cpu->open_slots, CHARGE_SLOTS); slot++)
        if (cpu->fds[slot] >= 0 &&
            bpf_map_update_elem(cgroups->counters_fd, &(uint32_t){first + slot}, &cpu->fds[slot], 0) < 0)
            return error_set(error, errno, "the kernel does not let BPF read these counters: %m");
    return 0;
}

void cgroup_counting_turn(struct cgroup_counting *cgroups, const struct counting *counting, size_t pausing)
{
    cgroups->generation ^= 1;
    for (size_t i = 0; i < counting->cpu_count; i++)
        flush(cgroups, counting, &counting->cpus[i], false, counting->cpus[i].core == pausing);
}

static void visit_groups(const struct core_plan *plan, struct counter_reading reading,
                         const struct charge_totals *totals, reading_visitor *visit, void *context)
{
    uint64_t values[CHARGE_SLOTS];
    for (size_t slot = 0; slot < CHARGE_SLOTS; slot++)
        values[slot] = totals->slots[slot].value;
    size_t slots;
    size_t groups = cgroup_counting_groups(plan, &slots);
    for (size_t slot = 0; reading.group < groups; slot += plan->groups[reading.group++].size) {
        reading.enabled_ns = totals->slots[slot].enabled_ns;
        reading.running_ns = totals->slots[slot].running_ns;
        reading.values = &values[slot];
        if (reading.enabled_ns)
            visit(context, &reading);
    }
}

void cgroup_counting_report(struct cgroup_counting *cgroups, const struct counter_plan *plan,
                            cgroup_namer *name, reading_visitor *visit, void *context)
{
    uint32_t ended = cgroups->generation ^ 1;
    struct charge_totals totals;
    struct charge_key next;
    /* The next key is fetched first: a walk from a key that has been deleted starts again. */
    for (bool more = bpf_map_get_next_key(cgroups->totals_fd, NULL, &next) == 0; more;) {
        struct charge_key key = next;
        more = bpf_map_get_next_key(cgroups->totals_fd, &key, &next) == 0;
        if (key.generation != ended || key.core >= plan->core_count ||
            bpf_map_lookup_elem(cgroups->totals_fd, &key, &totals) < 0)
            continue;
        bpf_map_delete_elem(cgroups->totals_fd, &key);
        visit_groups(&plan->cores[key.core],
                     (struct counter_reading){.core = key.core, .cgroup = name(context, key.cgroup_id)},
                     &totals, visit, context);
    }
    for (uint32_t core = 0; core < plan->core_count; core++) {
        uint32_t key = ended * CHARGE_CORES + core;
        if (bpf_map_lookup_elem(cgroups->remainders_fd, &key, &totals) < 0)
            continue;
        bpf_map_update_elem(cgroups->remainders_fd, &key, &(struct charge_totals){0}, 0);
        visit_groups(&plan->cores[core], (struct counter_reading){.core = core, .cgroup = "[other]"}, &totals,
                     visit, context);
    }
}
