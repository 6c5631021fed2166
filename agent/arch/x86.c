/* x86-64 and i386. An instruction is first cut into its fields, by the opcode maps, and then given its
 * meaning. */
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
    INSTRUCTION_BYTES = 15,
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
    int word; /* in bytes */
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
        fields->base = has_sib || fields->word == 4 ? REGISTER_NONE : RIP;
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
        fields->rex *= fields->word == 8;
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
        letter = letter == 'r' && fields->word == 4 ? '.' : letter; /* inc and dec */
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
        return (size_t)fields->word >> fields->is_narrow;
    case 't':
        return fields->extension > 1 ? 0 : fields->opcode & 1 ? usual : 1;
    default:
        return 0;
    }
}

static bool read_fields(struct fields *fields, int word, struct cursor *code)
{
    *fields = (struct fields){word, .base = REGISTER_NONE, .index = REGISTER_NONE};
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
        if (opcode >= 0x40 && opcode <= 0x4f)
            return 'o';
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

/* Whether its operands are whole registers. */
static bool is_wide(const struct fields *fields)
{
    return fields->word == 8 ? fields->rex & REX_W : !fields->is_short;
}

static void push(const struct fields *fields, struct instruction *instruction, unsigned from)
{
    instruction_move(instruction, EFFECT_STORE, RSP, from, -fields->word);
    instruction_move(instruction, EFFECT_SET, RSP, RSP, -fields->word);
}

static void pop(const struct fields *fields, struct instruction *instruction, unsigned to, int64_t more_bytes)
{
    instruction_move(instruction, EFFECT_LOAD, to, RSP, 0);
    if (to != RSP)
        instruction_move(instruction, EFFECT_SET, RSP, RSP, fields->word + more_bytes);
}

/* Gives a register the r/m operand, as a whole word. */
static void fetch(const struct fields *fields, unsigned to, struct instruction *instruction)
{
    if (!fields->in_memory)
        instruction_move(instruction, EFFECT_SET, to, fields->base, 0);
    else if (fields->is_thread_local || (fields->index != REGISTER_NONE && fields->scale != fields->word))
        instruction->spoilt = register_bit(to);
    else if (fields->index == REGISTER_NONE)
        instruction_move(instruction, EFFECT_LOAD, to, fields->base, fields->displacement);
    else
        instruction_add(instruction, (struct effect){EFFECT_INDEX, to, fields->base, .size = fields->word,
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
        push(fields, instruction, fields->in_memory ? REGISTER_NONE : fields->base);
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
        push(fields, instruction, named);
        return true;
    case 0x58 ... 0x5f:
        pop(fields, instruction, named, 0);
        return true;
    case 0x68:
    case 0x6a:
    case 0x9c: /* pushf */
        push(fields, instruction, REGISTER_NONE);
        return true;
    case 0x8f:
    case 0x9d: /* popf */
        pop(fields, instruction, fields->in_memory ? REGISTER_NONE : fields->base, 0);
        return true;
    case 0xc9: /* leave */
        instruction_move(instruction, EFFECT_SET, RSP, RBP, 0);
        pop(fields, instruction, RBP, 0);
        return true;
    case 0xc2:
    case 0xc3:
        pop(fields, instruction, RIP,
            fields->word == 8 ? (uint16_t)fields->immediate : 0); /* as tables have it */
        instruction->flow = FLOW_RETURN;
        instruction->through = RIP;
        return true;
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3: /* loop, jrcxz */
    case 0x180 ... 0x18f:
        branch(instruction, FLOW_BRANCH, fields, next);
        return true;
    case 0xe8:
        if (fields->word == 4 && !fields->immediate) /* only to have its own address */
            push(fields, instruction, REGISTER_NONE);
        else
            branch(instruction, FLOW_CALL, fields, next);
        return true;
    case 0xcd: /* int */
        instruction->flow =
            fields->word == 4 && (uint8_t)fields->immediate == 0x80 ? FLOW_SYSTEM_CALL : FLOW_STOP;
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
    case 0x8d: /* i386 pads with a lea that changes nothing */
        instruction->flow = fields->word == 4 && fields->reg == fields->base && !fields->displacement &&
                                    fields->index == REGISTER_NONE
                                ? FLOW_PADDING
                                : FLOW_NEXT;
        return instruction->flow == FLOW_PADDING;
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
    bool on_register = is_wide(fields) && !fields->in_memory;
    if (fields->extension == 7)
        instruction_move(instruction, EFFECT_COMPARE, REGISTER_NONE, REGISTER_NONE,
                         fields->opcode == 0x80 ? (uint8_t)fields->immediate : fields->immediate);
    else if (on_register && fields->extension == 0)
        instruction_move(instruction, EFFECT_SET, fields->base, fields->base, fields->immediate);
    else if (on_register && fields->extension == 5)
        instruction_move(instruction, EFFECT_SET, fields->base, fields->base, -fields->immediate);
    return instruction->effect_count;
}

/* As i386 code adds an entry of a jump table to its base. */
static void add_entry(const struct fields *fields, struct instruction *instruction)
{
    fetch(fields, R8, instruction);
    instruction_add(instruction, (struct effect){EFFECT_ADD, fields->reg, fields->reg, .other = R8});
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
    else if (fields->opcode == 0x03 && fields->word == 4 && fields->scale == 4 && !is_plain)
        add_entry(fields, instruction);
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
    case 0x31: /* on i386 a system call's number is sometimes made by xor and inc */
        if (fields->word == 4 && !fields->in_memory && fields->reg == fields->base && is_wide(fields))
            instruction_move(instruction, EFFECT_SET, fields->reg, REGISTER_NONE, 0);
        return instruction->effect_count;
    case 0x40:
        instruction_move(instruction, EFFECT_SET, RAX, RAX, 1);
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
        return is_wide(fields) && describe_wide(fields, instruction);
    }
}

static void decode(struct cursor code, int word, uint64_t address, struct instruction *instruction)
{
    struct fields fields;
    size_t before = code.left = LESSER(code.left, INSTRUCTION_BYTES);
    *instruction = (struct instruction){.size = 1, .flow = FLOW_STOP};
    if (!read_fields(&fields, word, &code))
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

static void decode_wide(struct cursor code, uint64_t address, struct instruction *instruction)
{
    decode(code, 8, address, instruction);
}

/* clang-format off */
enum { EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI, EIP };
/* clang-format on */

/* DWARF numbers i386's registers otherwise. One that it lacks stays one that it lacks. */
static uint8_t narrow_number(unsigned number)
{
    static const uint8_t numbers[] = {EAX, EDX, ECX, EBX, ESI, EDI, EBP, ESP, RIP};
    return number < COUNT_OF(numbers) ? numbers[number] : number == RIP ? EIP : (uint8_t)number;
}

/* Position-independent code calls a stub for its own address, and at once adds the distance to its GOT. */
static void notice_own_address(struct cursor code, uint64_t address, struct instruction *instruction)
{
    cursor_take(&code, instruction->size);
    uint8_t opcode = cursor_u8(&code);
    unsigned number = opcode == 0x05 ? EAX : cursor_u8(&code) - 0xc0U;
    if (instruction->flow != FLOW_CALL || !instruction->target || (opcode != 0x05 && opcode != 0x81) ||
        number > EDI || number == ESP)
        return;
    instruction->flow = FLOW_NEXT;
    instruction->reads_own_address = true;
    instruction_move(instruction, EFFECT_SET, number, REGISTER_NONE, (int64_t)(address + instruction->size));
}

static void decode_narrow(struct cursor code, uint64_t address, struct instruction *instruction)
{
    decode(code, 4, address, instruction);
    for (size_t i = 0; i < instruction->effect_count; i++) {
        struct effect *effect = &instruction->effects[i];
        effect->to = narrow_number(effect->to);
        effect->from = narrow_number(effect->from);
        effect->other = narrow_number(effect->other);
    }
    instruction->through = narrow_number(instruction->through);
    uint64_t spoilt = instruction->spoilt;
    for (instruction->spoilt = 0; spoilt; spoilt &= spoilt - 1)
        instruction->spoilt |= register_bit(narrow_number((unsigned)__builtin_ctzll(spoilt)));
    notice_own_address(code, address, instruction);
}

#define NONE REGISTER_NONE
/* clang-format off */
static const uint8_t from_perf[] = {
    RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, RIP, NONE, NONE, NONE, NONE, NONE, NONE, NONE,
    R8, R9, R10, R11, R12, R13, R14, R15,
};
static const uint8_t from_signal[] = {R8, R9, R10, R11, R12, R13, R14, R15, RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP, RIP};
static const uint8_t narrow_from_perf[] = {EAX, EBX, ECX, EDX, ESI, EDI, EBP, ESP, EIP};
static const uint8_t narrow_from_signal[] = {NONE, NONE, NONE, NONE, EDI, ESI, EBP, ESP, EBX, EDX, ECX, EAX, NONE, NONE, EIP};
/* clang-format on */

const struct machine machine_x86_64 = {
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .word_bytes = 8,
    .sampled_registers = 0xff01ff,
    .narrow = &machine_i386,
    .from_perf = {from_perf, COUNT_OF(from_perf)},
    .pc = RIP,
    .sp = RSP,
    .followed = {RIP, RBP, RBX},
    .frame_pointers = 1 << RBP,
    .has_frame_records = true,
    .preserved = 1 << RBX | 1 << RBP | 0xf << R12,
    .stack_alignment = 16,
    .signals = {{15, 40}}, /* ucontext's flags, link and stack */
    .from_signal = {from_signal, COUNT_OF(from_signal)},
    .system_call = {.number = RAX, .result = RAX, .resumes = RCX, .bytes = 2, .exit = 60, .exit_group = 231},
    .instruction_alignment = 1,
    .call_sizes = {5, 2, 3, 6, 4, 7},
    .decode = decode_wide,
};

const struct machine machine_i386 = {
    .name = "i386",
    .elf_machine = EM_386,
    .word_bytes = 4,
    .sampled_registers = 0x1ff,
    .from_perf = {narrow_from_perf, COUNT_OF(narrow_from_perf)},
    .pc = EIP,
    .sp = ESP,
    .followed = {EIP, EBP, EBX},
    .frame_pointers = 1 << EBP,
    .has_frame_records = true,
    .preserved = 1 << EBX | 1 << EBP | 1 << ESI | 1 << EDI,
    .stack_alignment = 16,
    .signals = {{119, 0}, {173, 12 + 128 + 20}}, /* the handler's arguments, siginfo, the start of ucontext */
    .from_signal = {narrow_from_signal, COUNT_OF(narrow_from_signal)},
    .system_call = {.number = EAX, .result = EAX, .resumes = NONE, .bytes = 2, .exit = 1, .exit_group = 252},
    .instruction_alignment = 1,
    .call_sizes = {5, 2, 3, 6, 4, 7},
    .decode = decode_narrow,
};
