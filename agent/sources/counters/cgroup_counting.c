#include "agent/sources/counters/cgroup_counting.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "agent/linux/bpf/loader.h"
#include "agent/linux/cgroupfs.h"

EMBED_FILE(cgroup_charge_object, "build/generated/cgroup_charge.bpf.o");

_Static_assert((int)CHARGE_CORES == (int)CORES_MAX, "each kind of core has a remainder");

enum {
    ELEMENT_OVERHEAD_BYTES = 112, /* a hash element's header, key and buckets */
    FIXED_BYTES = 80 * 1024,      /* the small maps, and the programs */
    CPU_BYTES = 2048,
};

size_t cgroup_counting_bytes(uint32_t cgroups, const struct cpus *present)
{
    return FIXED_BYTES + cgroups * (sizeof(struct charge_totals) + ELEMENT_OVERHEAD_BYTES) +
           counter_map_cpus(present) * CPU_BYTES;
}

static int start(struct cgroup_counting *cgroups, uint32_t capacity, const struct cpus *present,
                 struct error *error)
{
    struct bpf_object *object = cgroups->object = bpf_loader_open(
        "perfmote", cgroup_charge_object, (size_t)(cgroup_charge_object_end - cgroup_charge_object), error);
    if (!object)
        return -EINVAL;
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "counters"),
                             counter_map_cpus(present) * CHARGE_SLOTS);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "totals"), capacity);
    int result = bpf_loader_load(object, error);
    if (result < 0)
        return result;
    cgroups->counters_fd = bpf_object__find_map_fd_by_name(object, "counters");
    cgroups->totals_fd = bpf_object__find_map_fd_by_name(object, "totals");
    cgroups->remainders_fd = bpf_object__find_map_fd_by_name(object, "remainders");
    cgroups->flush_fd = bpf_program__fd(bpf_object__find_program_by_name(object, "perfmote_flush"));
    static const char *const attached[COUNT_OF(cgroups->links)] = {"perfmote_birth", "perfmote_move",
                                                                   "perfmote_switch"};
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
    counter_map_groups(&counting->plan->cores[cpu->core], &slots);
    struct charge_order order = {cgroups->generation, cpu->core, pause ? 0 : slots, restart};
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &order, .ctx_size_in = sizeof(order),
                .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu->cpu);
    return bpf_prog_test_run_opts(cgroups->flush_fd, &options);
}

int cgroup_counting_adopt(struct cgroup_counting *cgroups, const struct counting *counting,
                          const struct cpu_counters *cpu, struct error *error)
{
    counter_map_clear(cgroups->counters_fd, cpu->cpu);
    int result = flush(cgroups, counting, cpu, true, false);
    if (result < 0) /* ENXIO is an offline CPU */
        return result == -ENXIO ? 0
                                : error_set(error, -result, "cannot run a BPF program on CPU %u: %s",
                                            cpu->cpu, strerror(-result));
    return counter_map_fill(cgroups->counters_fd, cpu, error);
}

void cgroup_counting_turn(struct cgroup_counting *cgroups, const struct counting *counting, size_t pausing)
{
    cgroups->generation ^= 1;
    for (size_t i = 0; i < counting->cpu_count; i++)
        flush(cgroups, counting, &counting->cpus[i], false, counting->cpus[i].core == pausing);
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
        counter_map_visit(&plan->cores[key.core],
                          (struct counter_reading){.core = key.core,
                                                   .cgroup = name(context, cgroupfs_inode(key.cgroup_id))},
                          &totals, visit, context);
    }
    for (uint32_t core = 0; core < plan->core_count; core++) {
        uint32_t key = ended * CHARGE_CORES + core;
        if (bpf_map_lookup_elem(cgroups->remainders_fd, &key, &totals) < 0)
            continue;
        bpf_map_update_elem(cgroups->remainders_fd, &key, &(struct charge_totals){0}, 0);
        counter_map_visit(&plan->cores[core], (struct counter_reading){.core = core, .cgroup = "[other]"},
                          &totals, visit, context);
    }
}
