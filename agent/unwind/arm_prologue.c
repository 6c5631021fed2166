#include "agent/unwind/arm_prologue.h"

static int signed_field(uint32_t word, unsigned lowest, unsigned width)
{
    int sign = 1 << (width - 1);
    return ((int)(word >> lowest & ((1U << width) - 1)) ^ sign) - sign;
}

void arm_prologue_apply(struct cursor code, struct unwind_row *row)
{
    int depth = 0;
    while (code.left >= sizeof(uint32_t)) {
        uint32_t word = cursor_u32(&code);
        int pair_offset = 8 * signed_field(word, 15, 7);
        bool pushes_pair = (word & 0xffc003e0) == 0xa98003e0 || (word & 0xffc003e0) == 0x6d8003e0;
        if (pushes_pair) /* stp of x or d registers, [sp,#n]! */
            depth -= pair_offset;
        else if ((word & 0xfbe00fe0) == 0xf8000fe0) /* str of either, [sp,#n]! */
            depth -= signed_field(word, 12, 9);
        else if ((word & 0xff8003ff) == 0xd10003ff) /* sub sp,sp,#n */
            depth += (int)(word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0);
        if ((word & 0xff407fff) == 0xa9007bfd) /* stp x29,x30,[sp,#n], with or without the ! */
            row->followed[FOLLOWED_FRAME] = rule_make(
                RULE_SAVED, REGISTER_CFA, (uint64_t)(int64_t)((pushes_pair ? 0 : pair_offset) - depth));
    }
    row->cfa = rule_make(RULE_VALUE, row->cfa.base, (uint64_t)(int64_t)depth);
}
