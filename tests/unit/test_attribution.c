/* Attribution from hand-built records. Ids above the kernel's largest are used, so that /proc knows none. */
#include <unistd.h>

#include "agent/attribute/attributor.h"
#include "tests/unit/unit.h"

#define FAR 5000000U
#define TEXT 0x400000U

static struct attributor attributor;
static struct attributed_sample sample;
static unsigned fates;

static unsigned look_ahead(void *context, uint32_t pid, uint32_t tid)
{
    (void)context, (void)pid, (void)tid;
    return fates;
}

static void start(void)
{
    struct arena arena = test_arena();
    fates = 0;
    attributor_init(
        &attributor, &arena,
        (struct attributor_capacity){.processes = 128, .modules = 64, .kernel_pieces = 8, .cgroups = 8},
        (struct look_ahead){look_ahead, NULL}, (struct event_sink){0});
}

static void map(uint32_t pid, uint64_t address, uint64_t offset, const char *path)
{
    struct mapping_record mapping = {
        .start = address, .size = 0x2000, .offset = offset, .inode = path[1] != '/', .path = path};
    attributor_follow(&attributor,
                      &(struct record){.kind = RECORD_MAPPING, .pid = pid, .tid = pid, .mapping = mapping});
}

static void exec(uint32_t pid, const char *comm, const char *path)
{
    attributor_follow(&attributor,
                      &(struct record){.kind = RECORD_EXEC, .pid = pid, .tid = pid, .comm = comm});
    map(pid, TEXT, 0x1000, path);
}

static void task(enum record_kind kind, uint32_t pid, uint32_t tid, uint32_t parent)
{
    attributor_follow(
        &attributor,
        &(struct record){.kind = kind, .pid = pid, .tid = tid, .parent = {.pid = parent, .tid = parent}});
}

static void expect(uint32_t pid, uint32_t tid, uint64_t address, const char *comm, const char *module,
                   uint64_t offset)
{
    struct record record = {.pid = pid, .tid = tid, .sample.user = {(const uint8_t *)&address, 1}};
    attributor_explain(&attributor, &record, &sample);
    assert_string_equal(sample.comm, comm);
    assert_int_equal(sample.user.count, 1);
    assert_string_equal(sample.user.at[0].code->name, module);
    assert_int_equal(sample.user.at[0].offset, offset);
}

TEST(a_child_inherits_until_it_execs_and_leaves_its_parent_alone)
{
    start();
    exec(FAR, "shell", "/no/shell");
    task(RECORD_FORK, FAR + 1, FAR + 1, FAR);
    expect(FAR + 1, FAR + 1, TEXT + 5, "shell", "shell", 0x1005);
    map(FAR + 1, TEXT + 0x1000, 0, "/no/plugin (deleted)");
    expect(FAR + 1, FAR + 1, TEXT + 0x1001, "shell", "plugin", 1);
    expect(FAR, FAR, TEXT + 0x1001, "shell", "shell", 0x2001);
    exec(FAR + 1, "tool", "/no/tool");
    expect(FAR + 1, FAR + 1, TEXT + 0x1001, "tool", "tool", 0x2001);
}

TEST(a_reused_id_has_nothing_of_its_last_owner)
{
    start();
    exec(FAR, "first", "/no/first");
    task(RECORD_EXIT, FAR, FAR, 0);
    expect(FAR, FAR, TEXT, "first", "first", 0x1000);
    task(RECORD_FORK, FAR, FAR, FAR + 9);
    expect(FAR, FAR, TEXT, "[unknown]", "[unknown]", 0);
    assert_int_equal(attributor.unattributed, 1);
}

TEST(no_address_survives_in_a_frame_outside_a_file)
{
    start();
    exec(FAR, "node", "/no/node");
    map(FAR, 0x7f0000000000, 0x7f0000000000, "//anon");
    expect(FAR, FAR, 0x7f0000000123, "node", "[jit]", 0);
    expect(FAR, FAR, 0x7e0000000123, "node", "[unknown]", 0);
}

TEST(a_busy_process_outlasts_20000_others_that_fill_every_table)
{
    start();
    exec(FAR, "daemon", "/no/daemon");
    for (uint32_t pid = FAR + 1; pid <= FAR + 20000; pid++) {
        char path[32];
        snprintf(path, sizeof(path), "/no/%u", pid);
        task(RECORD_FORK, pid, pid, FAR);
        exec(pid, "job", path);
        expect(pid, pid, TEXT, "job", path + 4, 0x1000);
        if (pid % 2)
            task(RECORD_EXIT, pid, pid, FAR);
    }
    expect(FAR, FAR, TEXT, "daemon", "daemon", 0x1000);
    attributor_follow(&attributor, &(struct record){.kind = RECORD_GAP});
    for (struct module *module = lru_oldest(&attributor.modules.table); module;
         module = lru_newer(&attributor.modules.table, module))
        assert_int_equal(module->references, 0);
}

TEST(a_process_from_before_the_agent_is_read_from_proc_unless_it_has_since_been_replaced)
{
    uint32_t self = (uint32_t)getpid();
    start();
    assert_true(tasks_process(&attributor.tasks, self, self)->known);
    assert_true(tasks_thread(&attributor.tasks, self, self)->named);
    start();
    fates = TASK_REPLACED;
    expect(self, self, (uintptr_t)start, "[unknown]", "[unknown]", 0);
}

static const char *kernel_name_at(uint64_t address)
{
    kernel_code_resolve(&attributor.kernel, (struct call_chain){(const uint8_t *)&address, 1}, 0,
                        &sample.kernel);
    return sample.kernel.at[0].code->name;
}

TEST(generated_code_has_the_name_of_its_own_time)
{
    start();
    attributor.kernel.image =
        (struct kernel_piece){.start = 0x1000, .size = 0x1000, .code = {.name = "image"}};
    kernel_code_follow(&attributor.kernel, &(struct record){.ksymbol = {0x9000, 0x100, false, "first"}});
    assert_string_equal(kernel_name_at(0x90ff), "first");
    assert_string_equal(kernel_name_at(0x9100), "[kernel]");
    kernel_code_follow(&attributor.kernel, &(struct record){.ksymbol = {0x9000, 0x100, true, "first"}});
    assert_string_equal(kernel_name_at(0x9000), "[kernel]");
    assert_int_equal(sample.kernel.at[0].offset, 0);
    kernel_code_follow(&attributor.kernel, &(struct record){.ksymbol = {0x8ff0, 0x100, false, "second"}});
    assert_string_equal(kernel_name_at(0x9000), "second");
    assert_string_equal(kernel_name_at(0x1fff), "image");
}

TEST(the_newest_of_overlapping_mappings_is_found_whatever_was_asked_before)
{
    enum {
        PAGES = 48
    };
    struct arena arena = test_arena();
    struct mappings pool;
    mappings_init(&pool, &arena, 8);
    struct module modules[8];
    for (uint64_t seed = 1, trial = 0; trial < 300; trial++) {
        const struct module *owners[PAGES] = {0};
        struct mapping_search search = {0};
        for (struct module *module = modules; module < modules + COUNT_OF(modules); module++) {
            uint64_t first = draw(&seed, PAGES - 16);
            uint64_t count = 1 + draw(&seed, 16);
            *module = (struct module){.references = 1};
            search.list =
                mappings_add(&pool, search.list,
                             &(struct mapping_record){.start = first << 12, .size = count << 12}, module);
            while (count--)
                owners[first + count] = module;
        }
        for (int i = 0; i < 100; i++) {
            uint64_t page = draw(&seed, PAGES);
            const struct mapping *found = mappings_find(&pool, &search, page << 12 | 0xfff * draw(&seed, 2));
            assert_ptr_equal(found ? found->module : NULL, owners[page]);
        }
        mappings_release(&pool, search.list);
    }
}

RUN_TESTS(CASE(the_newest_of_overlapping_mappings_is_found_whatever_was_asked_before),
          CASE(a_child_inherits_until_it_execs_and_leaves_its_parent_alone),
          CASE(a_reused_id_has_nothing_of_its_last_owner),
          CASE(no_address_survives_in_a_frame_outside_a_file),
          CASE(a_busy_process_outlasts_20000_others_that_fill_every_table),
          CASE(a_process_from_before_the_agent_is_read_from_proc_unless_it_has_since_been_replaced),
          CASE(generated_code_has_the_name_of_its_own_time))
