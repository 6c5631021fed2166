#include "agent/files/rows/code_reader.h"

#include "agent/linux/breather.h"

#include "agent/files/rows/instruction_set.h"

enum {
    BEHIND_BYTES = 256, /* loops lead back, and so does the search for a prologue */
    READ_BYTES = 1536,
    /* Instructions of varying length that are decoded from a wrong start fall into step within this. */
    SYNCHRONISING_BYTES = 96,
    PROLOGUE_BYTES = 48, /* between two steps by which one makes its frame */
};

void code_read(struct code_reader *code, uint64_t address, struct instruction *instruction)
{
    struct table_reader *reader = code->reader;
    const struct machine *machine = reader->machine;
    const struct elf_segment *segment = segments_find(code->segments, address, true);
    struct cursor bytes = {0};
    if (segment && code->allowance && !(address & (machine->instruction_alignment - 1U))) {
        uint64_t offset = segment_offset(segment, address);
        size_t size = LESSER(INSTRUCTION_BYTES_MAX, segment->file.size - (address - segment->address));
        if (!table_reader_holds(reader, offset, size))
            table_reader_view(reader, offset - LESSER(offset, BEHIND_BYTES), READ_BYTES);
        bytes = table_reader_view(reader, offset, size);
    }
    code->allowance -= code->allowance > 0;
    if (code->allowance % 32 == 0)
        breather_pause();
    machine->decode(bytes, address, instruction);
}

bool code_read_number(struct code_reader *code, uint64_t address, size_t size, bool is_signed,
                      uint64_t *number)
{
    const struct elf_segment *segment = segments_find(code->segments, address, false);
    if (!segment || !code->allowance)
        return false;
    code->allowance--;
    struct cursor bytes = table_reader_view(code->reader, segment_offset(segment, address), size);
    *number = cursor_sized(&bytes, size, is_signed);
    return !bytes.failed;
}

bool code_read_call_before(struct code_reader *code, uint64_t address, struct instruction *call)
{
    for (const uint8_t *size = code->reader->machine->call_sizes; *size; size++) {
        code_read(code, address - *size, call);
        if ((call->flow == FLOW_CALL || call->reads_own_address) && call->size == *size &&
            (!call->target || segments_find(code->segments, call->target, true)))
            return true;
    }
    return false;
}

/* A linker fills the room between two sections with zeros, and an odd number of them would hide the
 * instruction that follows. No compiler starts a run with two. */
static uint64_t skip_zeros(struct code_reader *code, uint64_t address, uint64_t end)
{
    uint64_t bytes;
    if (code->reader->machine->instruction_alignment > 1 ||
        !code_read_number(code, address, 2, false, &bytes) || bytes)
        return address;
    while (address < end && code_read_number(code, address, 1, false, &bytes) && !bytes)
        address++;
    return address;
}

size_t code_list_runs(struct code_reader *code, struct row_span window,
                      struct run_start starts[RUN_WINDOW_BYTES])
{
    const struct elf_segment *segment = segments_find(code->segments, window.end - 1, true);
    if (!segment)
        return 0;
    uint64_t address = window.start - LESSER(window.start, SYNCHRONISING_BYTES);
    address = GREATER(address & -(uint64_t)code->reader->machine->instruction_alignment, segment->address);
    uint8_t last_flow = address == segment->address ? FLOW_STOP : FLOW_NEXT;
    size_t count = 0;
    uint64_t prologue_end = 0;
    uint64_t pool_end = 0;
    for (struct instruction instruction; address < window.end && code->allowance;
         address += instruction.size) {
        if (last_flow > FLOW_CALL && (address = skip_zeros(code, address, window.end)) >= window.end)
            break;
        code_read(code, address, &instruction);
        if (instruction.flow == FLOW_PADDING)
            continue;
        if (code->reader->machine->thumb && last_flow >= FLOW_CALL &&
            instruction_set_is_pool(code, address, address == pool_end)) {
            instruction.size = 4;
            pool_end = address + 4;
            last_flow = FLOW_STOP;
            continue;
        }
        /* 32-bit Arm has constants between its functions, and one that is not known for that seems to run on
         * into the next. */
        bool lowers = code->reader->machine->thumb &&
                      instruction_stack_rise(&instruction, code->reader->machine->sp) < 0;
        bool starts_prologue = lowers && address >= prologue_end;
        prologue_end = lowers ? address + PROLOGUE_BYTES : instruction.flow >= FLOW_CALL ? 0 : prologue_end;
        if (address >= window.start && (last_flow >= FLOW_CALL || starts_prologue))
            starts[count++] = (struct run_start){(uint16_t)(address - window.start), last_flow == FLOW_CALL};
        last_flow = instruction.flow;
    }
    return count;
}
