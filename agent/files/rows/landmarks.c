#include "agent/files/rows/landmarks.h"

enum {
    ENTRY_BYTES_MAX = 128,
    EXIT_INSTRUCTIONS_MAX = 6,
};

/* The number of the system call that is the first thing which the code does, or 0; and by how much the stack
 * pointer rises before it. */
static int32_t first_system_call(struct code_reader *code, uint64_t address, int instructions_max,
                                 int32_t *rise)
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
    *rise = state.registers[machine->sp].offset;
    return instruction.flow == FLOW_SYSTEM_CALL && value_is_constant(value) ? value.offset : 0;
}

/* It sets the call's number and makes it. On i386 it may first pop the handler's argument. */
bool landmark_is_trampoline(struct code_reader *code, uint64_t address, bool interrupted, int32_t *offset)
{
    static const uint8_t first_sizes[] = {4, 5, 7, 2};
    const struct machine *machine = code->reader->machine;
    const struct signal_frame *frame = NULL;
    struct instruction instruction;
    code_read(code, address, &instruction);
    if (instruction.effect_count && instruction.effects[0].to == machine->system_call.number)
        frame =
            machine_signal(machine, first_system_call(code, address, 1 + instruction.effect_count, offset));
    for (size_t i = 0;
         interrupted && instruction.flow == FLOW_SYSTEM_CALL && !frame && i < COUNT_OF(first_sizes); i++)
        frame = machine_signal(machine, first_system_call(code, address - first_sizes[i], 2, offset));
    if (frame)
        *offset += frame->offset;
    return frame;
}

/* Each ABI has the outermost function clear the frame pointer, which no other could do without saving it.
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

/* Old Arm code gets there by a call to a jump. */
static bool calls_through_register(struct code_reader *code, const struct instruction *call)
{
    struct instruction first = {.flow = FLOW_INDIRECT_JUMP};
    if (call->target)
        code_read(code, call->target, &first);
    return first.flow == FLOW_INDIRECT_JUMP && (!call->target || code->reader->machine->thumb);
}

/* clone calls a thread's function through a register, and ends the thread as soon as that returns. */
bool landmark_is_outermost(struct code_reader *code, struct code_place place, uint64_t entry)
{
    return is_at_entry(code, place, entry) ||
           (place.call &&
            first_system_call(code, place.address, EXIT_INSTRUCTIONS_MAX, &(int32_t){0}) ==
                code->reader->machine->system_call.exit &&
            calls_through_register(code, place.call));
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
