/* Attribution from hand-built records. Ids above the kernel's largest are used, so that /proc knows none. */
#include <unistd.h>

#include "agent/box/live_box.h"
#include "agent/linux/small_file.h"
#include "common/text.h"
#include "tests/unit/unit.h"

#define FAR 5000000U
#define TEXT 0x400000U

static struct attributor attributor;
static struct live_box live;
static struct files files;
static struct attributed_sample sample;
static unsigned fates;

static unsigned look_ahead(void *context, uint32_t pid, uint32_t tid)
{
    (void)context, (void)pid, (void)tid;
    return fates;
}

static void no_remaps(void *context, uint32_t pid, range_visitor *visit, void *visitor_context)
{
    (void)context, (void)pid, (void)visit, (void)visitor_context;
}

static void start(void)
{
    struct arena arena = test_arena();
    fates = 0;
    files_init(&files, &arena, (struct files_capacity){.workers = 1}, live_box_opener);
    attributor_init(&attributor, &arena,
                    (struct attributor_capacity){live_box_tasks(128), .modules = 64, .kernel_pieces = 8},
                    &live.box, &files);
    live_box_init(&live, &arena, 8, &attributor, &files, (struct event_sink){0});
    live.reader.look_ahead = (struct look_ahead){look_ahead, no_remaps, NULL};
}

static void map(uint32_t pid, uint64_t address, uint64_t offset, const char *path)
{
    struct mapping_record mapping = {
        .start = address, .size = 0x2000, .offset = offset, .inode = path[1] != '/', .path = path};
    live.box.follow(&live.box,
                    &(struct record){.kind = RECORD_MAPPING, .pid = pid, .tid = pid, .mapping = mapping});
}

static void exec(uint32_t pid, const char *comm, const char *path)
{
    live.box.follow(&live.box, &(struct record){.kind = RECORD_EXEC, .pid = pid, .tid = pid, .comm = comm});
    map(pid, TEXT, 0x1000, path);
}

static void task(enum record_kind kind, uint32_t pid, uint32_t tid, uint32_t parent)
{
    live.box.follow(
        &live.box,
        &(struct record){.kind = kind, .pid = pid, .tid = tid, .parent = {.pid = parent, .tid = parent}});
}

static void expect_at(struct record *record, int64_t time_ns, const char *comm, const char *module,
                      uint64_t offset)
{
    record->time_ns = (uint64_t)time_ns;
    attributor_explain(&attributor, record, &sample);
    assert_string_equal(sample.comm, comm);
    assert_int_equal(sample.user.count, 1);
    assert_string_equal(sample.user.at[0].code->name, module);
    assert_int_equal(sample.user.at[0].offset, offset);
}

static void expect(uint32_t pid, uint32_t tid, uint64_t address, const char *comm, const char *module,
                   uint64_t offset)
{
    struct record record = {.pid = pid, .tid = tid, .sample.user = {(const uint8_t *)&address, 1}};
    expect_at(&record, monotonic_ns(), comm, module, offset);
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
    for (struct process *process = lru_oldest(&attributor.tasks.processes); process;
         process = lru_newer(&attributor.tasks.processes, process))
        mappings_release(&attributor.tasks.mappings, process->mappings);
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

TEST(after_a_gap_proc_is_believed_only_once_two_readings_agree)
{
    uint32_t self = (uint32_t)getpid();
    uint64_t address = (uintptr_t)start;
    struct record record = {.pid = self, .tid = self, .sample.user = {(const uint8_t *)&address, 1}};
    char comm[COMM_BYTES + 1];
    if (file_read(comm, sizeof(comm), "/proc/%u/comm", self) > 0 && text_after(comm, "qemu-")) {
        print_message("under an emulator, /proc has the emulator's mappings\n");
        skip();
    }
    start();
    fates = TASK_UNSEEN;
    for (int i = 0; i < 2; i++)
        expect_at(&record, 1, "[unknown]", "[unknown]", 0);
    record.time_ns = (uint64_t)monotonic_ns();
    attributor_explain(&attributor, &record, &sample);
    assert_string_not_equal(sample.comm, "[unknown]");
    assert_string_equal(sample.user.at[0].code->name, "test_attribution");
}

TEST(a_process_with_thousands_of_files_evicts_no_other_and_keeps_its_program)
{
    for (int path_bytes = 10; path_bytes < 4000; path_bytes *= 7) {
        start();
        for (uint32_t pid = FAR + 1; pid < FAR + 50; pid++)
            exec(pid, "idle", "/no/idle");
        exec(FAR, "hoard", "/no/hoard");
        for (uint64_t i = 0; i < 5000; i++) {
            char path[4096] = "";
            text_append(path, sizeof(path), "/no/%0*d", path_bytes, (int)i);
            map(FAR, 0x10000000 + i * 0x4000, 0, path);
        }
        expect(FAR, FAR, TEXT, "hoard", "hoard", 0x1000);
        expect(FAR, FAR, 0x10000000 + 2500 * 0x4000, "hoard", "[unknown]", 0);
        assert_true(attributor.tasks.overflowed);
        for (uint32_t pid = FAR + 1; path_bytes < 1000 && pid < FAR + 50; pid++)
            expect(pid, pid, TEXT, "idle", "idle", 0x1000);
    }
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

enum {
    PAGES = 400,
    SPACES = 4,
};

/* A list, and for each page the offset in the file that it must give, or 0. */
struct space {
    mapping_list list;
    uint32_t offsets_4k[PAGES];
};

static void check_space(struct mappings *pool, const struct space *space, uint64_t *seed)
{
    struct mapping_search search = {.list = space->list};
    for (int i = 0; i < 20; i++) {
        uint64_t page = draw(seed, PAGES);
        uint64_t address = page << 12 | 0xfff * draw(seed, 2);
        const struct mapping *found = mappings_find(pool, &search, address);
        if (found || !mappings_are_partial(pool, space->list))
            assert_int_equal(found ? mapping_file_offset(found, address) >> 12 : 0, space->offsets_4k[page]);
    }
}

TEST(the_newest_of_overlapping_mappings_is_found_or_none_however_lists_are_shared_and_thinned)
{
    struct arena arena = test_arena();
    struct mappings pool;
    mappings_init(&pool, &arena, 1000);
    for (uint64_t seed = 1, trial = 0; trial < 40; trial++) {
        struct space spaces[SPACES] = {0};
        for (uint32_t step = 1; step <= 1000; step++) {
            struct space *space = &spaces[draw(&seed, SPACES)];
            uint64_t first = draw(&seed, PAGES - 16);
            struct mapping node = {first << 12, 1 + (uint32_t)draw(&seed, 16), .offset_4k = step * 16};
            space->list = mappings_push(&pool, space->list, node);
            for (uint32_t i = 0; i < node.size_4k; i++)
                space->offsets_4k[first + i] = node.offset_4k + i;
            if (!draw(&seed, 60))
                mappings_thin(&pool, space->list);
            if (!draw(&seed, 40)) {
                struct space *child = &spaces[draw(&seed, SPACES)];
                mappings_share(&pool, space->list);
                mappings_release(&pool, child->list);
                *child = *space;
            }
            check_space(&pool, &spaces[draw(&seed, SPACES)], &seed);
        }
        for (size_t i = 0; i < SPACES; i++)
            mappings_release(&pool, spaces[i].list);
        assert_int_equal(pool.count, 0);
    }
}

RUN_TESTS(CASE(after_a_gap_proc_is_believed_only_once_two_readings_agree),
          CASE(a_process_with_thousands_of_files_evicts_no_other_and_keeps_its_program),
          CASE(the_newest_of_overlapping_mappings_is_found_or_none_however_lists_are_shared_and_thinned),
          CASE(a_child_inherits_until_it_execs_and_leaves_its_parent_alone),
          CASE(a_reused_id_has_nothing_of_its_last_owner),
          CASE(no_address_survives_in_a_frame_outside_a_file),
          CASE(a_busy_process_outlasts_20000_others_that_fill_every_table),
          CASE(a_process_from_before_the_agent_is_read_from_proc_unless_it_has_since_been_replaced),
          CASE(generated_code_has_the_name_of_its_own_time))
