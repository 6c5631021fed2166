/* x86-64. An instruction is first cut into its fields, by the opcode maps, and then given its meaning. */
#include <elf.h>

#include "agent/arch/machine.h"

/* clang-format off */
enum {
    RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15,
    RIP, /* also holds the address that a jump or a return has loaded */
};

/* What follows each opcode, 32 to a line:
 *   m  ModRM        b  8 bits          w  16 bits   z  16 or 32   d  32   v  16, 32 or 64   o  an address
 *   B  m, then b    Z  m, then z       t  m, and B or Z for `test`        e  w, then b
 *   p  it is a prefix     r  it is REX       +  it leads to another map       x  it is invalid */
static const char operands[2][257] = {
    "mmmmbzxxmmmmbzx+" "mmmmbzxxmmmmbzxx"
    "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "rrrrrrrrrrrrrrrr" "................"
    "xx+mppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....."
    "oooo....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.++BZe.w..bx." "mmmmxxx.mmmmmmmm"
    "bbbbbbbbddxb...." "p.pp..tt......mm",
    /* After 0F. */
    "mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm"
    "mmmmxxxxmmmmmmmm" "......x.+x+xxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm" "BBBBmmm.mmxxmmmm"
    "dddddddddddddddd" "mmmmmmmmmmmmmmmm"
    "...mBmmm...mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm",
};

/* The general register that each writes. A capital means a byte of it.
 *   r  ModRM's reg     m  its r/m     x  both     o  the opcode's low bits     a  rax     d  rdx and rax */
static const char written[2][257] = {
    "MmRraa..MmRraa.." "MmRraa..MmRraa.."
    "MmRraa..MmRraa.." "MmRraa.........."
    "................" "................"
    "...r.....r.r...." "................"
    "Mm.m..XxMmRrmr.m" "ooooooooad.....a"
    "aa..........aa.." "OOOOOOOOoooooooo"
    "Mm....Mm........" "MmMm...a........"
    "................" "......Mm......Mm",
    /* After 0F. */
    "................" "................"
    "............rr.." ".d.............."
    "rrrrrrrrrrrrrrrr" "r..............."
    "................" "..............m."
    "................" "MMMMMMMMMMMMMMMM"
    "..d.mm.....mmm.r" "Mm.m..rrr.mmrrrr"
    "Xx...r..oooooooo" ".......r........"
    "................" "................",
};

static const uint8_t from_encoding[] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15};
/* clang-format on */

enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
    WORD = 8,
};

enum map {
    MAP_PLAIN,
    MAP_0F,
    MAP_0F38,
    MAP_0F3A,
    MAP_XOP_8 = 8,
    MAP_XOP_10 = 10,
};

struct fields {
    uint8_t rex;
    bool is_short;  /* prefix 66 */
    bool is_narrow; /* prefix 67 */
    bool repeats;   /* prefix F3 */
    bool is_vector; /* VEX, EVEX or XOP */
    bool is_thread_local;
    uint8_t map;
    uint8_t opcode;
    uint8_t extension; /* ModRM's reg, as part of the opcode */
    uint8_t reg;
    bool in_memory;
    uint8_t base; /* or the r/m register */
    uint8_t index;
    uint8_t scale;
    int64_t displacement;
    int64_t immediate;
};

static int64_t read_signed(struct cursor *code, size_t size)
{
    uint64_t value = 0;
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    cursor_read(code, &value, size);
    return (int64_t)((value ^ sign) - sign);
}

static uint8_t register_of(const struct fields *fields, unsigned low_bits, unsigned rex_bit)
{
    return from_encoding[(low_bits & 7) | (fields->rex & rex_bit ? 8 : 0)];
}

static void read_modrm(struct fields *fields, struct cursor *code)
{
    static const uint8_t displacement_sizes[] = {0, 1, 4};
    uint8_t modrm = cursor_u8(code);
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7;
    fields->extension = modrm >> 3 & 7;
    fields->reg = register_of(fields, modrm >> 3, REX_R);
    fields->in_memory = mode != 3;
    bool has_sib = fields->in_memory && base == 4;
    if (has_sib) {
        uint8_t sib = cursor_u8(code);
        uint8_t index = register_of(fields, sib >> 3, REX_X);
        fields->index = index == RSP ? REGISTER_NONE : index;
        fields->scale = 1 << (sib >> 6);
        base = sib & 7;
    }
    fields->base = register_of(fields, base, REX_B);
    size_t size = fields->in_memory ? displacement_sizes[mode] : 0;
    if (mode == 0 && base == 5) {
        fields->base = has_sib ? REGISTER_NONE : RIP;
        size = 4;
    }
    if (size)
        fields->displacement = read_signed(code, size);
}

/* Returns the letter for the operands of the opcode that it leads to. */
static char read_escape(struct fields *fields, struct cursor *code)
{
    uint8_t escape = fields->opcode;
    uint8_t first = cursor_u8(code);
    fields->is_vector = escape != 0x0f;
    fields->map = MAP_0F;
    if (fields->is_vector) {
        /* These prefixes hold REX's bits inverted. */
        fields->rex = (uint8_t)~first >> 5 & (escape == 0xc5 ? REX_R : REX_R | REX_X | REX_B);
        if (escape != 0xc5) {
            fields->map = first & (escape == 0x62 ? 0x07 : 0x1f);
            cursor_take(code, escape == 0x62 ? 2 : 1);
        }
        fields->opcode = cursor_u8(code);
    } else if (first == 0x38 || first == 0x3a) {
        fields->map = first == 0x38 ? MAP_0F38 : MAP_0F3A;
        fields->opcode = cursor_u8(code);
    } else {
        fields->opcode = first;
    }
    if (fields->map == MAP_0F3A || fields->map == MAP_XOP_8)
        return 'B';
    if (fields->map == MAP_XOP_10)
        return 'Z';
    if (fields->map != MAP_0F)
        return fields->map == MAP_PLAIN ? 'x' : 'm';
    char letter = operands[MAP_0F][fields->opcode];
    bool is_vzeroupper = fields->opcode == 0x77;
    return fields->is_vector && letter != 'B' && !is_vzeroupper ? 'm' : letter;
}

static char read_opcode(struct fields *fields, struct cursor *code)
{
    char letter;
    do {
        uint8_t byte = fields->opcode = cursor_u8(code);
        letter = operands[MAP_PLAIN][byte];
        if (letter != 'p' && letter != 'r')
            break;
        fields->rex = letter == 'r' ? byte : 0;
        fields->is_short |= byte == 0x66;
        fields->is_narrow |= byte == 0x67;
        fields->repeats |= byte == 0xf3;
        fields->is_thread_local |= byte == 0x64 || byte == 0x65;
    } while (!code->failed);
    bool is_xop = fields->opcode == 0x8f && code->left && (*code->at & 0x1f) >= MAP_XOP_8;
    return letter == '+' || is_xop ? read_escape(fields, code) : letter;
}

static size_t immediate_size(const struct fields *fields, char letter)
{
    size_t usual = fields->is_short && !(fields->rex & REX_W) ? 2 : 4;
    switch (letter) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
        return 4;
    case 'z':
    case 'Z':
        return usual;
    case 'v':
        return fields->rex & REX_W ? 8 : usual;
    case 'o':
        return fields->is_narrow ? 4 : 8;
    case 't':
        return fields->extension > 1 ? 0 : fields->opcode & 1 ? usual : 1;
    default:
        return 0;
    }
}

static bool read_fields(struct fields *fields, struct cursor *code)
{
    *fields = (struct fields){.base = REGISTER_NONE, .index = REGISTER_NONE};
    char letter = read_opcode(fields, code);
    if (letter == 'm' || letter == 'B' || letter == 'Z' || letter == 't')
        read_modrm(fields, code);
    size_t size = immediate_size(fields, letter);
    if (size)
        fields->immediate = read_signed(code, size);
    return letter != 'x' && !code->failed;
}

/* Without REX, the bytes that have the numbers of rsp, rbp, rsi and rdi are ah, ch, dh and bh. */
static uint64_t bit_of(const struct fields *fields, unsigned number, bool is_byte)
{
    static const uint8_t holders[] = {[RSP] = RAX, [RBP] = RCX, [RSI] = RDX, [RDI] = RBX};
    return register_bit(is_byte && !fields->rex && number >= RSI ? holders[number % R8] : number);
}

static char written_letter(const struct fields *fields)
{
    uint8_t opcode = fields->opcode;
    if (fields->map == MAP_0F38)
        return opcode >= 0xf0 && opcode != 0xf1 && opcode != 0xf3 ? 'r' : '.'; /* movbe, crc32 and BMI */
    if (fields->map > MAP_0F || (fields->is_vector && opcode != 0xd7) ||
        (fields->map == MAP_0F && opcode == 0x7e && fields->repeats))
        return '.';
    if (fields->map == MAP_PLAIN) {
        bool compares = opcode >= 0x80 && opcode <= 0x83 && fields->extension == 7;
        bool is_unary = opcode == 0xf6 || opcode == 0xf7; /* test, then not and neg, then mul and div */
        if (compares || (is_unary && fields->extension < 2))
            return '.';
        if (is_unary && fields->extension > 3)
            return 'd';
    }
    return written[fields->map][opcode];
}

static uint64_t spoilt_by(const struct fields *fields)
{
    char letter = written_letter(fields);
    bool is_byte = letter >= 'A' && letter <= 'Z';
    uint64_t reg = bit_of(fields, fields->reg, is_byte);
    uint64_t rm = fields->in_memory ? 0 : bit_of(fields, fields->base, is_byte);
    switch (is_byte ? letter - 'A' + 'a' : letter) {
    case 'r':
        return reg;
    case 'm':
        return rm;
    case 'x':
        return reg | rm;
    case 'o':
        return bit_of(fields, register_of(fields, fields->opcode, REX_B), is_byte);
    case 'a':
        return register_bit(RAX);
    case 'd':
        return register_bit(RAX) | register_bit(RDX);
    default:
        return 0;
    }
}

static void push(struct instruction *instruction, unsigned from)
{
    instruction_move(instruction, EFFECT_STORE, RSP, from, -WORD);
    instruction_move(instruction, EFFECT_SET, RSP, RSP, -WORD);
}

static void pop(struct instruction *instruction, unsigned to, int64_t more_bytes)
{
    instruction_move(instruction, EFFECT_LOAD, to, RSP, 0);
    if (to != RSP)
        instruction_move(instruction, EFFECT_SET, RSP, RSP, WORD + more_bytes);
}

/* Gives a register the r/m operand, as a whole word. */
static void fetch(const struct fields *fields, unsigned to, struct instruction *instruction)
{
    if (!fields->in_memory)
        instruction_move(instruction, EFFECT_SET, to, fields->base, 0);
    else if (fields->is_thread_local || (fields->index != REGISTER_NONE && fields->scale != WORD))
        instruction->spoilt = register_bit(to);
    else if (fields->index == REGISTER_NONE)
        instruction_move(instruction, EFFECT_LOAD, to, fields->base, fields->displacement);
    else
        instruction_add(instruction, (struct effect){EFFECT_INDEX, to, fields->base, .size = WORD,
                                                     .amount = fields->displacement});
}

/* The group of opcode FF. False for inc and dec. */
static bool describe_indirect(const struct fields *fields, struct instruction *instruction)
{
    static const uint8_t flows[] = {
        [2] = FLOW_CALL, [3] = FLOW_STOP, [4] = FLOW_INDIRECT_JUMP, [5] = FLOW_STOP, [7] = FLOW_STOP};
    instruction->flow = flows[fields->extension];
    instruction->through = RIP;
    if (instruction->flow == FLOW_INDIRECT_JUMP)
        fetch(fields, RIP, instruction);
    else if (fields->extension == 6)
        push(instruction, fields->in_memory ? REGISTER_NONE : fields->base);
    return fields->extension >= 2;
}

static void branch(struct instruction *instruction, enum instruction_flow flow, const struct fields *fields,
                   uint64_t next)
{
    unsigned condition = fields->opcode & 0x0f;
    instruction->flow = flow;
    instruction->target = next + (uint64_t)fields->immediate;
    instruction->is_range_check = flow == FLOW_BRANCH && (condition == 6 || condition == 7); /* jbe, ja */
}

/* Of those that move control or the stack pointer, whatever their size. False for any other. */
static bool describe_control(const struct fields *fields, uint64_t next, struct instruction *instruction)
{
    uint8_t named = register_of(fields, fields->opcode, REX_B);
    switch (fields->map << 8 | fields->opcode) {
    case 0x50 ... 0x57:
        push(instruction, named);
        return true;
    case 0x58 ... 0x5f:
        pop(instruction, named, 0);
        return true;
    case 0x68:
    case 0x6a:
    case 0x9c: /* pushf */
        push(instruction, REGISTER_NONE);
        return true;
    case 0x8f:
    case 0x9d: /* popf */
        pop(instruction, fields->in_memory ? REGISTER_NONE : fields->base, 0);
        return true;
    case 0xc9: /* leave */
        instruction_move(instruction, EFFECT_SET, RSP, RBP, 0);
        pop(instruction, RBP, 0);
        return true;
    case 0xc2:
    case 0xc3:
        pop(instruction, RIP, (uint16_t)fields->immediate);
        instruction->flow = FLOW_RETURN;
        instruction->through = RIP;
        return true;
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3: /* loop, jrcxz */
    case 0x180 ... 0x18f:
        branch(instruction, FLOW_BRANCH, fields, next);
        return true;
    case 0xe8:
        branch(instruction, FLOW_CALL, fields, next);
        return true;
    case 0xe9:
    case 0xeb:
        branch(instruction, FLOW_JUMP, fields, next);
        return true;
    case 0xff:
        return describe_indirect(fields, instruction);
    case 0x105:
        instruction->flow = FLOW_SYSTEM_CALL;
        instruction->spoilt = register_bit(RCX) | register_bit(R11);
        return true;
    case 0x90: /* unless it is pause, or an exchange with r8 */
        instruction->flow = named == RAX && !fields->repeats ? FLOW_PADDING : FLOW_NEXT;
        return named == RAX;
    case 0x11f:
        instruction->flow = FLOW_PADDING;
        return true;
    case 0x00: /* zeros, as a linker leaves between sections */
        instruction->flow = fields->in_memory && fields->base == RAX && fields->reg == RAX &&
                                    fields->index == REGISTER_NONE && !fields->displacement
                                ? FLOW_STOP
                                : FLOW_NEXT;
        return instruction->flow == FLOW_STOP;
    case 0xc8:          /* enter, which no compiler writes */
    case 0xca ... 0xcc: /* far returns, int3 */
    case 0xcf:
    case 0xf4:  /* hlt */
    case 0x10b: /* ud2, ud1 */
    case 0x1b9:
        instruction->flow = FLOW_STOP;
        return true;
    default:
        return false;
    }
}

/* The group of opcodes 80 to 83, on an operand and a constant. */
static bool describe_arithmetic(const struct fields *fields, struct instruction *instruction)
{
    bool on_register = fields->rex & REX_W && !fields->in_memory;
    if (fields->extension == 7)
        instruction_move(instruction, EFFECT_COMPARE, REGISTER_NONE, REGISTER_NONE,
                         fields->opcode == 0x80 ? (uint8_t)fields->immediate : fields->immediate);
    else if (on_register && fields->extension == 0)
        instruction_move(instruction, EFFECT_SET, fields->base, fields->base, fields->immediate);
    else if (on_register && fields->extension == 5)
        instruction_move(instruction, EFFECT_SET, fields->base, fields->base, -fields->immediate);
    return instruction->effect_count;
}

/* Of those on whole registers that frames and jump tables are made with. False for any other. */
static bool describe_wide(const struct fields *fields, struct instruction *instruction)
{
    bool is_plain = fields->index == REGISTER_NONE && !fields->is_thread_local;
    unsigned reg = fields->reg;
    unsigned rm = fields->base;
    if (fields->opcode == 0x8b)
        fetch(fields, reg, instruction);
    else if (fields->opcode == 0x89 && !fields->in_memory)
        instruction_move(instruction, EFFECT_SET, rm, reg, 0);
    else if (fields->opcode == 0x89 && is_plain)
        instruction_move(instruction, EFFECT_STORE, rm, reg, fields->displacement);
    else if (fields->opcode == 0x8d && is_plain)
        instruction_move(instruction, EFFECT_SET, reg, rm, fields->displacement);
    else if (fields->opcode == 0x63 && fields->scale == 4 && !is_plain) /* movslq */
        instruction_add(instruction, (struct effect){EFFECT_INDEX, reg, rm, .size = 4, .is_signed = true,
                                                     .amount = fields->displacement});
    else if (!fields->in_memory && fields->opcode == 0x01)
        instruction_add(instruction, (struct effect){EFFECT_ADD, rm, rm, .other = reg});
    else if (!fields->in_memory && fields->opcode == 0x29)
        instruction_add(instruction, (struct effect){EFFECT_SUBTRACT, rm, rm, .other = reg});
    else if (!fields->in_memory && fields->opcode == 0x39 && rm == RSP && reg == R11)
        /* cmp %r11,%rsp: a loop that probes a large frame ends when the two are equal. */
        instruction_move(instruction, EFFECT_SET, RSP, R11, 0);
    else
        return false;
    return true;
}

static bool describe_data(const struct fields *fields, struct instruction *instruction)
{
    switch (fields->opcode) {
    case 0x3c: /* cmp, with al or eax */
    case 0x3d:
        instruction_move(instruction, EFFECT_COMPARE, REGISTER_NONE, REGISTER_NONE,
                         fields->opcode == 0x3c ? (uint8_t)fields->immediate : fields->immediate);
        return true;
    case 0x80 ... 0x83:
        return describe_arithmetic(fields, instruction);
    case 0xb0: /* a system call's number is sometimes set through al alone */
    case 0xb8 ... 0xbf:
        instruction_move(instruction, EFFECT_SET, register_of(fields, fields->opcode, REX_B), REGISTER_NONE,
                         fields->immediate);
        return true;
    case 0xc7:
        if (!fields->in_memory && !fields->extension)
            instruction_move(instruction, EFFECT_SET, fields->base, REGISTER_NONE, fields->immediate);
        return true;
    default:
        return fields->rex & REX_W && describe_wide(fields, instruction);
    }
}

static void decode(struct cursor code, uint64_t address, struct instruction *instruction)
{
    struct fields fields;
    size_t before = code.left = LESSER(code.left, INSTRUCTION_BYTES_MAX);
    *instruction = (struct instruction){.size = 1, .flow = FLOW_STOP};
    if (!read_fields(&fields, &code))
        return;
    instruction->size = (uint8_t)(before - code.left);
    instruction->flow = FLOW_NEXT;
    uint64_t next = address + instruction->size;
    instruction->uses_frame = fields.in_memory && fields.base == RSP && fields.displacement >= 0;
    if (fields.base == RIP) {
        fields.base = REGISTER_NONE;
        fields.displacement = (int64_t)((uint64_t)fields.displacement + next);
    }
    bool described = !fields.is_vector && (describe_control(&fields, next, instruction) ||
                                           (fields.map == MAP_PLAIN && describe_data(&fields, instruction)));
    if (!described)
        instruction->spoilt = spoilt_by(&fields);
}

#define NONE REGISTER_NONE
/* clang-format off */
static const uint8_t from_perf[] = {
    RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, RIP, NONE, NONE, NONE, NONE, NONE, NONE, NONE,
    R8, R9, R10, R11, R12, R13, R14, R15,
};
static const uint8_t from_signal[] = {R8, R9, R10, R11, R12, R13, R14, R15, RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP, RIP};
/* clang-format on */

const struct machine machine_x86_64 = {
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .word_bytes = WORD,
    .sampled_registers = 0xff01ff,
    .from_perf = from_perf,
    .pc = RIP,
    .sp = RSP,
    .followed = {RIP, RBP, RBX},
    .preserved = 1 << RBX | 1 << RBP | 0xf << R12,
    .stack_alignment = 16,
    .signal_offset = 40, /* ucontext's flags, link and stack */
    .from_signal = from_signal,
    .system_call = {.number = RAX,
                    .result = RAX,
                    .resumes = RCX,
                    .bytes = 2,
                    .exit = 60,
                    .exit_group = 231,
                    .signal_return = 15},
    .instruction_alignment = 1,
    .call_sizes = {5, 2, 3, 6, 4, 7},
    .decode = decode,
};
