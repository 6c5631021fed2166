/* The text of procfs and sysfs: every file that the agent opens there holds the input. */
#include "agent/linux/procfs.h"

#include <fcntl.h>

#include "agent/files/symbols/symbol_reader.h"
#include "agent/linux/cgroupfs.h"
#include "agent/linux/cpus.h"
#include "agent/linux/mounts.h"
#include "agent/sources/counters/sysfs_events.h"
#include "tests/fuzz/fuzz.h"

static const char *input_path; /* NULL between inputs, when libFuzzer opens files of its own */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __real_open(const char *path, int flags, mode_t mode);
int __wrap_open(const char *path, int flags, mode_t mode);

int __wrap_open(const char *path, int flags, mode_t mode)
{
    return __real_open(input_path ? input_path : path, flags, mode);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool check_mapping(void *context, const struct mapping_record *mapping)
{
    FUZZ_REQUIRE(strlen(mapping->path) <= *(size_t *)context);
    return true;
}

static void read_process(size_t size)
{
    char comm[COMM_BYTES];
    char path[40];
    FUZZ_REQUIRE(!procfs_comm(1, 1, comm) || strlen(comm) < COMM_BYTES);
    FUZZ_REQUIRE(!procfs_cgroup(1, 1, "", path, sizeof(path)) || strlen(path) < sizeof(path));
    procfs_mappings(1, 1, check_mapping, &size);
    procfs_pss_bytes(1);
}

static void read_symbols(void *context, const struct kernel_range *range)
{
    unsigned *modules = context;
    if (++*modules > 3)
        return;
    struct build_id id;
    struct symbol_reader reader = {0};
    struct symbol symbol;
    kernel_module_id(&id, range);
    FUZZ_REQUIRE(kernel_module_late_code(range) <= range->size);
    if (!symbol_reader_open_kernel(&reader, range))
        return;
    for (enum symbol_result result; (result = symbol_reader_next(&reader, &symbol)) <= SYMBOL_SKIPPED;)
        FUZZ_REQUIRE(result == SYMBOL_SKIPPED || strlen(symbol.name) <= sizeof(reader.kernel.lines.buffer));
    symbol_reader_close(&reader);
}

static void read_kernel(void)
{
    unsigned modules = 0;
    struct build_id id;
    struct kernel_range image = kernel_image_range();
    image.name = "";
    read_symbols(&modules, &image);
    kernel_image_id(&id);
    kernel_modules_list(read_symbols, &modules);
}

static void read_mounts(void)
{
    struct lines lines;
    mounts_open(&lines);
    for (struct mount mount; mounts_next(&lines, &mount);) {
        const char *upper = mount_take_option(&mount, "upperdir=");
        FUZZ_REQUIRE(!upper || strlen(upper) < sizeof(lines.buffer));
    }
    lines_close(&lines);
}

static void read_machine(void)
{
    struct cgroup_mount mount;
    cgroupfs_find(&mount, cgroupfs_sampled_controller());
    cgroupfs_count(&(struct cgroup_mount){.controller = "", .whole = true});

    char list[32];
    uint8_t boot_id[16];
    struct cpus cpus = cpus_present();
    cpus_format(&cpus, list, sizeof(list));
    file_boot_id(boot_id);

    struct error error;
    sysfs_apply_terms("pmu", "term=5,alias", &(struct event_code){0}, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    input_path = fuzz_file(bytes, size);
    read_process(size);
    read_kernel();
    read_mounts();
    read_machine();
    input_path = NULL;
    return 0;
}
