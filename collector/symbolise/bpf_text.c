#include "collector/symbolise/bpf_text.h"

#include <linux/bpf.h>

#include "common/cursor.h"

/* Codes that are later than Debian's headers, or that only the verifier writes. */
enum {
    MODE_PROBE = 0x20,
    MODE_SIGNED = 0x80,
    JUMP_TAIL_CALL = 0xf0,
};

#define HELPER_NAME(name, ...) #name
static const char *const helpers[] = {__BPF_FUNC_MAPPER(HELPER_NAME)};

static const char *const arithmetic[16] = {
    "+=", "-=", "*=", "/=", "|=", "&=", "<<=", ">>=", NULL, "%=", "^=", "=", "s>>="};
static const char *const comparisons[16] = {NULL,  "==", ">",  ">=", "&",  "!=", "s>",
                                            "s>=", NULL, NULL, "<",  "<=", "s<", "s<="};

static void append_operand(struct buffer *out, struct bpf_insn insn, char width, bool in_hex)
{
    if (BPF_SRC(insn.code) == BPF_X)
        buffer_print(out, "%c%d", width, insn.src_reg);
    else if (in_hex)
        buffer_print(out, "0x%x", (unsigned)insn.imm);
    else
        buffer_print(out, "%d", insn.imm);
}

static bool append_arithmetic(struct buffer *out, struct bpf_insn insn)
{
    char width = BPF_CLASS(insn.code) == BPF_ALU ? 'w' : 'r';
    int operation = BPF_OP(insn.code);
    if (operation == BPF_NEG) {
        buffer_print(out, "%c%d = -%c%d", width, insn.dst_reg, width, insn.dst_reg);
    } else if (operation == BPF_END) {
        buffer_print(out, "r%d = %s%d r%d", insn.dst_reg,
                     width == 'r'                      ? "bswap"
                     : BPF_SRC(insn.code) == BPF_TO_BE ? "be"
                                                       : "le",
                     insn.imm, insn.dst_reg);
    } else if (arithmetic[operation >> 4] && (operation != BPF_MOV || insn.off >= 0)) {
        buffer_print(out, "%c%d %s%s ", width, insn.dst_reg, insn.off && operation != BPF_MOV ? "s" : "",
                     arithmetic[operation >> 4]);
        if (operation == BPF_MOV && insn.off)
            buffer_print(out, "(s%d)", insn.off);
        append_operand(out, insn, width, false);
    } else {
        return false;
    }
    return true;
}

/* The verifier has turned a helper's number into its distance in the kernel, which has no name here. */
static void append_call(struct buffer *out, struct bpf_insn insn)
{
    if (insn.src_reg == BPF_PSEUDO_CALL)
        buffer_print(out, "call pc%+d", insn.off);
    else if (!insn.src_reg && insn.imm > 0 && (size_t)insn.imm < COUNT_OF(helpers))
        buffer_print(out, "call bpf_%s#%d", helpers[insn.imm], insn.imm);
    else
        buffer_print(out, "call #%d", insn.imm);
}

static bool append_jump(struct buffer *out, struct bpf_insn insn)
{
    char width = BPF_CLASS(insn.code) == BPF_JMP32 ? 'w' : 'r';
    int operation = BPF_OP(insn.code);
    if (operation == BPF_CALL) {
        append_call(out, insn);
    } else if (operation == BPF_EXIT || operation == JUMP_TAIL_CALL) {
        buffer_print(out, operation == BPF_EXIT ? "exit" : "tail_call");
    } else if (operation == BPF_JA) {
        buffer_print(out, "goto%s pc%+d", width == 'w' ? "l" : "", width == 'w' ? insn.imm : insn.off);
    } else if (comparisons[operation >> 4]) {
        buffer_print(out, "if %c%d %s ", width, insn.dst_reg, comparisons[operation >> 4]);
        append_operand(out, insn, width, true);
        buffer_print(out, " goto pc%+d", insn.off);
    } else {
        return false;
    }
    return true;
}

static bool append_memory(struct buffer *out, struct bpf_insn insn)
{
    int bits = (const int[]){32, 16, 8, 64}[BPF_SIZE(insn.code) >> 3];
    int mode = BPF_MODE(insn.code);
    int class = BPF_CLASS(insn.code);
    const char *atomic = insn.imm & ~0xf1 ? NULL : arithmetic[insn.imm >> 4];
    if (class == BPF_LDX && (mode == BPF_MEM || mode == MODE_PROBE || mode == MODE_SIGNED))
        buffer_print(out, "r%d = *(%c%d *)(r%d %+d)", insn.dst_reg, mode == MODE_SIGNED ? 's' : 'u', bits,
                     insn.src_reg, insn.off);
    else if (class == BPF_STX && mode == BPF_MEM)
        buffer_print(out, "*(u%d *)(r%d %+d) = r%d", bits, insn.dst_reg, insn.off, insn.src_reg);
    else if (class == BPF_ST && mode == BPF_MEM)
        buffer_print(out, "*(u%d *)(r%d %+d) = %d", bits, insn.dst_reg, insn.off, insn.imm);
    else if (class == BPF_ST && mode == BPF_ATOMIC)
        buffer_print(out, "nospec");
    else if (class == BPF_STX && mode == BPF_ATOMIC &&
             (atomic || insn.imm == BPF_XCHG || insn.imm == BPF_CMPXCHG))
        buffer_print(out, "lock *(u%d *)(r%d %+d) %s r%d%s", bits, insn.dst_reg, insn.off,
                     atomic                 ? atomic
                     : insn.imm == BPF_XCHG ? "xchg"
                                            : "cmpxchg",
                     insn.src_reg, atomic && insn.imm & BPF_FETCH ? " (fetch)" : "");
    else
        return false;
    return true;
}

static void append_wide(struct buffer *out, struct bpf_insn insn, struct bpf_insn second)
{
    buffer_print(out, "r%d = ", insn.dst_reg);
    if (insn.src_reg == BPF_PSEUDO_MAP_FD)
        buffer_print(out, "map[id:%u]", (unsigned)insn.imm);
    else if (insn.src_reg == BPF_PSEUDO_MAP_VALUE)
        buffer_print(out, "map[id:%u][0]+%u", (unsigned)insn.imm, (unsigned)second.imm);
    else
        buffer_print(out, "0x%llx", (unsigned long long)(uint32_t)second.imm << 32 | (uint32_t)insn.imm);
}

size_t bpf_text_append(struct buffer *out, const uint8_t *code, size_t size)
{
    struct bpf_insn insns[2];
    struct cursor cursor = cursor_over(code, size);
    cursor_read(&cursor, &insns[0], sizeof(*insns));
    cursor_read(&cursor, &insns[1], sizeof(*insns));
    int class = BPF_CLASS(insns[0].code);
    if (insns[0].code == (BPF_LD | BPF_IMM | BPF_DW)) {
        append_wide(out, insns[0], insns[1]);
        return 2;
    }
    bool known = class == BPF_ALU || class == BPF_ALU64   ? append_arithmetic(out, insns[0])
                 : class == BPF_JMP || class == BPF_JMP32 ? append_jump(out, insns[0])
                                                          : append_memory(out, insns[0]);
    if (!known)
        buffer_print(out, "(code 0x%02x, r%d, r%d, offset %d, immediate %d)", insns[0].code, insns[0].dst_reg,
                     insns[0].src_reg, insns[0].off, insns[0].imm);
    return 1;
}
