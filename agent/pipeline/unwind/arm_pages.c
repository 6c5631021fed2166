#include "agent/pipeline/unwind/arm_pages.h"

#define HELPERS_PAGE 0xffff0000U
#define PLAIN_FRAME_MARK 0x5ac3c35aU /* the frame of a handler without SA_SIGINFO starts with it */

enum {
    TRAMPOLINES = 0x500, /* where ARM64 kernels before 5.2 have them */
    TRAMPOLINES_BYTES = 0x20,
    FIRST_FRAMELESS_HELPER = 0xfa0,
    STACK_POINTER = 13,
};

static const struct code helpers = {.name = "[vectors]", .kind = WIRE_MODULE(USER)};
static const struct unwind_row frameless = {.basis = BASIS_RETURN, .cfa = {RULE_VALUE, STACK_POINTER, 0}};
const struct unwind_row arm_pages_signal = {.kind = ROW_SIGNAL};

uint32_t arm_pages_signal_offset(uint32_t first_word)
{
    return machine_arm.signals[first_word != PLAIN_FRAME_MARK].offset;
}

bool arm_pages_place(uint64_t address, struct frame *frame)
{
    bool is_helper = address - HELPERS_PAGE < 4096;
    if (is_helper)
        *frame = (struct frame){&helpers, address - HELPERS_PAGE};
    return is_helper;
}

const struct unwind_row *arm_pages_row(const struct frame *frame)
{
    if (frame->code == &helpers && frame->offset - TRAMPOLINES < TRAMPOLINES_BYTES)
        return &arm_pages_signal;
    if (frame->code == &helpers)
        return frame->offset >= FIRST_FRAMELESS_HELPER ? &frameless : NULL;
    return !frame->code->id.size && strcmp(frame->code->name, "[sigpage]") == 0 ? &arm_pages_signal : NULL;
}
