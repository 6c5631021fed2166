#include "agent/files/rows/landmarks.h"

enum {
    ENTRY_BYTES_MAX = 128,
    EXIT_INSTRUCTIONS_MAX = 6,
};

/* Whether the first thing that the code does is to make that system call. */
static bool makes_system_call(struct code_reader *code, uint64_t address, int instructions_max, int number)
{
    const struct machine *machine = code->reader->machine;
    struct frame_state state;
    struct instruction instruction = {0};
    frame_state_start(&state);
    for (int i = 0; i < instructions_max && instruction.flow == FLOW_NEXT; i++) {
        frame_state_apply(&state, machine, &instruction);
        code_read(code, address += instruction.size, &instruction);
    }
    struct value value = state.registers[machine->system_call.number];
    return instruction.flow == FLOW_SYSTEM_CALL && value_is_constant(value) && value.offset == number;
}

bool landmark_is_trampoline(struct code_reader *code, uint64_t address, bool interrupted)
{
    static const uint8_t first_sizes[] = {4, 5, 7};
    int number = code->reader->machine->system_call.signal_return;
    struct instruction instruction;
    code_read(code, address, &instruction);
    if (instruction.flow != FLOW_SYSTEM_CALL)
        return instruction.effect_count && instruction.effects[0].amount == number &&
               makes_system_call(code, address, 2, number);
    for (size_t i = 0; interrupted && i < COUNT_OF(first_sizes); i++)
        if (makes_system_call(code, address - first_sizes[i], 2, number))
            return true;
    return false;
}

/* Both ABIs have the outermost function clear the frame pointer, which no other could do without saving it.
 * That tells a real entry from the start of a library's code, which some linkers give in its place. */
static bool is_at_entry(struct code_reader *code, struct code_place place, uint64_t entry)
{
    const struct machine *machine = code->reader->machine;
    struct frame_state state;
    struct instruction instruction = {0};
    /* A call that never returns, as at the end of main, may stand right before the entry. */
    uint64_t within = place.call ? place.address - 1 : place.address;
    if (within - entry >= ENTRY_BYTES_MAX)
        return false;
    frame_state_start(&state);
    bool clears = false;
    uint64_t end = entry;
    for (; end - entry < ENTRY_BYTES_MAX && instruction.flow < FLOW_CALL; end += instruction.size) {
        code_read(code, end, &instruction);
        bool is_saved = state.slot_count;
        frame_state_apply(&state, machine, &instruction);
        struct value frame = state.registers[machine->followed[FOLLOWED_FRAME]];
        clears |= !is_saved && (frame.kind == VALUE_UNKNOWN || value_is_constant(frame));
    }
    return clears && (place.call ? place.address <= end : place.address < end);
}

/* clone calls a thread's function through a register, and ends the thread as soon as that returns. */
bool landmark_is_outermost(struct code_reader *code, struct code_place place, uint64_t entry)
{
    return is_at_entry(code, place, entry) || (place.call && !place.call->target &&
                                               makes_system_call(code, place.address, EXIT_INSTRUCTIONS_MAX,
                                                                 code->reader->machine->system_call.exit));
}

bool landmark_starts_function(struct code_reader *code, uint64_t address)
{
    struct run_start starts[RUN_WINDOW_BYTES];
    struct instruction first;
    code_read(code, address, &first);
    if (first.flow == FLOW_PADDING) /* it holds the place of a landing pad */
        address += first.size;
    return code_list_runs(code, (struct row_span){address, address + 1}, starts);
}
