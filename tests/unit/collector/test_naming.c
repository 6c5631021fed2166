#include "collector/debuginfo/symbol_table.h"
#include "collector/symbolise/context.h"
#include "common/hash.h"
#include "tests/unit/unit.h"

TEST(a_gap_has_no_name_and_the_plainest_alias_wins)
{
    static const char names[] = "tail\0__libc_malloc\0malloc\0sizeless";
    WireSymbolChunk chunk = WIRE_INIT(SYMBOL_CHUNK);
    chunk.n_offset_delta = chunk.n_size = 4;
    chunk.offset_delta = (int64_t[]){0x500, -0x400, 0, 0x100};
    chunk.size = (uint32_t[]){0, 0x10, 0x10, 0};
    chunk.names = wire_bytes(names, sizeof(names));
    struct symbol_table table = {0};
    symbol_table_add(&table, &chunk);
    symbol_table_finish(&table);
    assert_null(symbol_table_find(&table, 0xff).name);
    assert_string_equal(symbol_table_find(&table, 0x10f).name, "malloc");
    assert_null(symbol_table_find(&table, 0x110).name);
    assert_string_equal(symbol_table_find(&table, 0x4ff).name, "sizeless");
    assert_string_equal(symbol_table_find(&table, 0x500).name, "tail");
    assert_null(symbol_table_find(&table, 0x100000).name);
    symbol_table_free(&table);
}

TEST(the_innermost_marker_decides_the_context)
{
    static const struct {
        const char *stack;
        enum context context;
        bool idle;
    } cases[] = {
        {"", CONTEXT_TASK, false},
        {"entry_SYSCALL_64 ksys_read", CONTEXT_TASK, false},
        {"asm_exc_page_fault handle_mm_fault", CONTEXT_TASK, false},
        {"cpu_startup_entry do_idle default_idle_call", CONTEXT_TASK, true},
        {"intel_idle", CONTEXT_TASK, true},
        {"do_idle asm_common_interrupt handle_irq_event igb_msix_ring", CONTEXT_IRQ, false},
        {"do_idle asm_common_interrupt __irq_exit_rcu handle_softirqs ip_rcv", CONTEXT_SOFTIRQ, false},
        {"do_idle el1h_64_irq ____do_softirq net_rx_action el1h_64_irq gic_handle_irq", CONTEXT_IRQ, false},
        {"udp_sendmsg do_softirq.part.0 ip_rcv", CONTEXT_SOFTIRQ, false},
        {"el0t_64_irq el0_interrupt do_notify_resume schedule", CONTEXT_TASK, false},
        {"irq_thread igb_poll", CONTEXT_TASK, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[128];
        uint8_t marks[8];
        size_t count = 0;
        snprintf(text, sizeof(text), "%s", cases[i].stack);
        for (const char *name = strtok(text, " "); name; name = strtok(NULL, " "))
            marks[count++] = (uint8_t)context_marks(name);
        assert_int_equal(context_of(marks, count).context, cases[i].context);
        assert_int_equal(context_of(marks, count).idle, cases[i].idle);
    }
    assert_int_equal(context_of((uint8_t[]){0, 0}, 2).context, CONTEXT_UNKNOWN);
}

TEST(entry_stubs_of_old_and_new_kernels_follow_an_interrupted_frame)
{
    char stubs[] = "el1_irq el1_sync el1_da el1_ia el1h_64_irq el1h_64_sync common_interrupt ret_from_intr "
                   "apic_timer_interrupt reschedule_interrupt call_function_single_interrupt page_fault "
                   "async_page_fault asm_common_interrupt asm_sysvec_apic_timer_interrupt asm_exc_page_fault";
    char called[] = "el1_sync_handler el1_abort el1_interrupt do_IRQ smp_apic_timer_interrupt do_page_fault";
    for (const char *name = strtok(stubs, " "); name; name = strtok(NULL, " "))
        assert_true(context_marks(name) & MARK_ENTRY);
    for (const char *name = strtok(called, " "); name; name = strtok(NULL, " "))
        assert_false(context_marks(name) & MARK_ENTRY);
}

/* Stores and batch files hold its values. The expected one was worked out with Python's big integers. */
TEST(the_hash_never_changes)
{
    assert_int_equal(hash_bytes(7, "perfmote-hash", 13), 0x11d1159e012bae3c);
}

RUN_TESTS(CASE(a_gap_has_no_name_and_the_plainest_alias_wins), CASE(the_innermost_marker_decides_the_context),
          CASE(entry_stubs_of_old_and_new_kernels_follow_an_interrupted_frame), CASE(the_hash_never_changes))
