#include "agent/pipeline/unwind/unwinder.h"

#include <errno.h>

#include "agent/pipeline/unwind/arm_pages.h"

/* What a step comes to: an enum truncation, or one of these. */
enum {
    WHOLE = TRUNCATIONS,
    GOES_ON,
};

enum {
    AHEAD_BYTES = 512,
    CACHE_LINE_BYTES = 64,
    FRAME_BYTES_MAX = 8 << 20,
    NARROWEST_ADDRESS_BITS = 39,
    CHECKED_FRAME_BYTES_MAX = 1024,
    PUSHED_BYTES_MAX = 20,
    AUXILIARY_WORDS_LEAST = 28,
    START_FRAME_BYTES = 64, /* musl's start-up code has less than this on the stack, and main adds to it */
};

static const struct code truncated = {.name = "[truncated]", .kind = WIRE_MODULE(PLACEHOLDER)};
static const struct code unknown = {.name = "[unknown]", .kind = WIRE_MODULE(PLACEHOLDER)};
static const struct code skipped = {.name = "[skipped]", .kind = WIRE_MODULE(PLACEHOLDER)};
static const struct unwind_row no_table = {.kind = ROW_NO_TABLE};

#define IN_EACH_STEP inline __attribute__((always_inline))

struct walk {
    const struct machine *machine;
    uint64_t word_bytes;
    const struct sample_record *sample;
    struct code_finder finder;
    struct frames *frames;
    uint64_t values[REGISTERS];
    uint64_t known; /* a bit for each of those */
    uint64_t copy_start;
    bool met_pending;
    bool read_late;      /* some of the stack, since the sample was taken */
    size_t fetched;      /* of the copy */
    uint64_t first_link; /* where the kernel's chain started */
    size_t chained;      /* the next address in that chain, once the walk has left the copy */
    /* Of the newest frame. */
    const struct module *module;
    bool interrupted;
    bool in_thumb;  /* as its return address said */
    bool linked_to; /* a frame record led to it */
    uint8_t basis;  /* of the step that did */
    /* If it is not 0, the frames past this many rest on a guess. */
    size_t certain;
    enum truncation doubt;
};

static bool knows(const struct walk *walk, unsigned number)
{
    return walk->known >> number & 1;
}

static void learn(struct walk *walk, unsigned number, uint64_t value)
{
    walk->values[number] = value;
    walk->known |= (uint64_t)(number != REGISTER_NONE) << number;
}

static const uint8_t *find_late_word(struct walk *walk, uint64_t address)
{
    if (address - walk->copy_start >= walk->sample->state.room_bytes || address % walk->word_bytes)
        return NULL;
    const uint8_t *word = walk->finder.read_stack(walk->finder.context, address);
    walk->read_late |= word != NULL;
    return word;
}

static IN_EACH_STEP const uint8_t *find_word(struct walk *walk, uint64_t address)
{
    const struct user_state *state = &walk->sample->state;
    uint64_t offset = address - walk->copy_start;
    return offset < state->stack_bytes && state->stack_bytes - offset >= walk->word_bytes
               ? state->stack + offset
               : find_late_word(walk, address);
}

static IN_EACH_STEP bool load_inline(struct walk *walk, uint64_t address, uint64_t *word)
{
    const uint8_t *found = find_word(walk, address);
    struct cursor bytes = cursor_over(found, walk->word_bytes);
    if (found)
        *word = walk->word_bytes == sizeof(*word) ? cursor_u64(&bytes) : cursor_u32(&bytes);
    return found;
}

static bool load(struct walk *walk, uint64_t address, uint64_t *word)
{
    return load_inline(walk, address, word);
}

static void doubt(struct walk *walk, enum truncation reason)
{
    if (!walk->certain) {
        walk->certain = walk->frames->count;
        walk->doubt = reason;
    }
}

/* The authentication code fills the bits above the kernel's width of an address, which a sample does not
 * state. */
static bool push(struct walk *walk, uint64_t address, bool may_be_signed)
{
    static const uint8_t widths[] = {48, 47, 42, NARROWEST_ADDRESS_BITS};
    walk->in_thumb = walk->machine->thumb && address & 1;
    address -= walk->in_thumb;
    struct frame frame = walk->finder.find(walk->finder.context, address, &walk->module);
    if (walk->machine->thumb && arm_pages_place(address, &frame))
        walk->module = NULL;
    for (size_t i = 0; !frame.code && may_be_signed && i < COUNT_OF(widths); i++)
        frame = walk->finder.find(walk->finder.context, address & ~(UINT64_MAX << widths[i]), &walk->module);
    if (walk->read_late)
        doubt(walk, TRUNCATED_STACK_COPY);
    if (frame.code)
        walk->frames->at[walk->frames->count++] = frame;
    return frame.code;
}

static int follow_chain(struct walk *walk)
{
    const struct sample_record *sample = walk->sample;
    if (walk->chained >= sample->user.count)
        return sample->user.count + sample->kernel.count >= RECORD_FRAMES_MAX ? TRUNCATED_DEPTH
                                                                              : TRUNCATED_STACK_COPY;
    walk->interrupted = false;
    return push(walk, call_chain_at(sample->user, walk->chained++), walk->machine->signs_returns)
               ? GOES_ON
               : TRUNCATED_STACK_COPY;
}

/* For a frame record outside the copy. The kernel has read it, if its chain gets there. */
static int join_chain(struct walk *walk, uint64_t record)
{
    struct call_chain chain = walk->sample->user;
    size_t position = 1;
    for (uint64_t link = walk->first_link, back; link != record; position++)
        if (position >= chain.count || !load(walk, link + walk->word_bytes, &back) ||
            !load(walk, link, &link) || (uint32_t)back != (uint32_t)call_chain_at(chain, position))
            return TRUNCATED_STACK_COPY;
    walk->chained = position;
    return follow_chain(walk);
}

/* Returns GOES_ON with the value, or why there is none. */
static IN_EACH_STEP int evaluate(struct walk *walk, struct rule rule, uint64_t *value)
{
    if (rule.kind == RULE_UNDEFINED || !knows(walk, rule.base))
        return TRUNCATED_BAD_TABLE;
    *value = walk->values[rule.base] + (uint64_t)(int64_t)rule.offset;
    return rule.kind == RULE_VALUE || load_inline(walk, *value, value) ? GOES_ON : TRUNCATED_STACK_COPY;
}

static int find_cfa(struct walk *walk, const struct unwind_row *row)
{
    const struct machine *machine = walk->machine;
    unsigned frame = machine->followed[FOLLOWED_FRAME];
    uint64_t cfa = 0;
    int outcome = evaluate(walk, row->cfa, &cfa);
    cfa += (uint64_t)row->cfa_addend;
    /* On ARM64 a frame record does not tell where its caller's frame starts, but the caller's own record
     * does. */
    if (outcome == TRUNCATED_BAD_TABLE && !knows(walk, machine->sp)) {
        cfa =
            walk->values[frame] - (uint64_t)(int64_t)row->followed[FOLLOWED_RETURN].offset + walk->word_bytes;
        outcome = row->flags & ROW_LINKED && knows(walk, frame) ? GOES_ON : TRUNCATED_NO_TABLE;
    }
    if (outcome != GOES_ON)
        return outcome;
    learn(walk, REGISTER_CFA, cfa);
    uint64_t sp = walk->values[machine->sp];
    bool rises = cfa > sp || (cfa == sp && walk->interrupted);
    return rises || row->flags & ROW_INTERRUPTS ? GOES_ON : TRUNCATED_BAD_ADDRESS;
}

/* In an epilogue the table may still place a register below the stack pointer, from where it has been popped.
 */
static IN_EACH_STEP bool recover(struct walk *walk, struct rule rule, unsigned number, uint64_t *value)
{
    int outcome = rule.kind == RULE_SAME ? GOES_ON : evaluate(walk, rule, value);
    if (rule.kind != RULE_SAME && (outcome != TRUNCATED_STACK_COPY || *value >= walk->copy_start))
        return outcome == GOES_ON;
    *value = walk->values[number];
    return knows(walk, number);
}

/* A process's first function may have nothing to say that it is. But right above its frame lies what the
 * kernel gave the process: argc, as many rising addresses past the auxiliary vector, and a zero. */
static bool is_at_process_start(struct walk *walk, uint64_t sp)
{
    uint64_t step = walk->word_bytes;
    for (uint64_t at = sp, count; at - sp < START_FRAME_BYTES && load(walk, at, &count); at += step) {
        uint64_t seen = 0;
        uint64_t word = 1;
        for (uint64_t floor = at + AUXILIARY_WORDS_LEAST * step;
             seen <= count && load(walk, at + step * (seen + 1), &word) && word > floor &&
             word - at < FRAME_BYTES_MAX;
             floor = word)
            seen++;
        if (count && seen == count && !word)
            return true;
    }
    return false;
}

/* A stack may end with a return address of zero. But where the rules may be wrong, that is also the likeliest
 * thing to find. The first function of a fiber never returns, so its row comes from its prologue. */
static bool ends_at_zero(struct walk *walk, const struct unwind_row *row)
{
    /* glibc's 32-bit assembly routines may have moved the stack pointer, and not said so. */
    bool follows_narrow_leaf = walk->word_bytes == 4 && walk->frames->count == 2;
    bool is_sure = (row->basis == BASIS_TABLE || row->basis == BASIS_ENTRY) && !follows_narrow_leaf;
    return (is_sure && !walk->interrupted && !walk->certain) ||
           is_at_process_start(walk, walk->values[REGISTER_CFA]);
}

static int step_by_rules(struct walk *walk, const struct unwind_row *row)
{
    const struct machine *machine = walk->machine;
    unsigned frame = machine->followed[FOLLOWED_FRAME];
    int outcome = find_cfa(walk, row);
    if (outcome != GOES_ON)
        return outcome;
    struct rule rule = row->followed[FOLLOWED_RETURN];
    if (rule.kind == RULE_SAME)
        rule =
            (struct rule){RULE_VALUE, machine->has_link_register ? machine->followed[0] : REGISTER_NONE, 0};
    uint64_t back = 0;
    outcome = evaluate(walk, rule, &back);
    if (outcome == TRUNCATED_STACK_COPY && machine->has_frame_records && knows(walk, frame) &&
        back == walk->values[frame] + walk->word_bytes)
        return join_chain(walk, walk->values[frame]);
    if (outcome != GOES_ON)
        return outcome;
    bool is_zero = row->flags & ROW_SIGNED ? !(back << (64 - NARROWEST_ADDRESS_BITS)) : !back;
    if (is_zero && ends_at_zero(walk, row))
        return WHOLE;

    uint64_t values[FOLLOWED] = {0};
    bool recovered[FOLLOWED];
    for (size_t i = FOLLOWED_FRAME; i < FOLLOWED; i++)
        recovered[i] = recover(walk, row->followed[i], machine->followed[i], &values[i]);
    walk->known = 0;
    for (size_t i = FOLLOWED_FRAME; i < FOLLOWED; i++)
        learn(walk, recovered[i] ? machine->followed[i] : REGISTER_NONE, values[i]);
    learn(walk, machine->sp, walk->values[REGISTER_CFA]);
    walk->interrupted = row->flags & ROW_INTERRUPTS;
    walk->linked_to = false;
    return push(walk, back, row->flags & ROW_SIGNED) ? GOES_ON : TRUNCATED_BAD_ADDRESS;
}

static int step_through_signal(struct walk *walk, const struct unwind_row *row)
{
    const struct machine *machine = walk->machine;
    uint64_t saved = walk->values[machine->sp];
    uint64_t first;
    if (row == &arm_pages_signal && load(walk, saved, &first))
        saved += arm_pages_signal_offset((uint32_t)first);
    saved += (uint64_t)row->cfa.offset;
    /* On ARM64 the kernel puts a frame record above the signal's frame, whose size varies. */
    if (!knows(walk, machine->sp))
        return TRUNCATED_NO_TABLE;
    for (unsigned i = 0; i < machine->from_signal.count; i++, saved += walk->word_bytes) {
        uint64_t value;
        if (!load(walk, saved, &value))
            return TRUNCATED_STACK_COPY;
        learn(walk, register_at(machine->from_signal, i), value);
    }
    walk->interrupted = true;
    walk->linked_to = false;
    return push(walk, walk->values[machine->pc], false) ? GOES_ON : TRUNCATED_BAD_ADDRESS;
}

static bool is_above(const struct walk *walk, uint64_t address, uint64_t floor)
{
    return address % walk->word_bytes == 0 && address - floor < FRAME_BYTES_MAX;
}

static int follow_record(struct walk *walk, uint64_t record, uint64_t next, uint64_t back)
{
    const struct machine *machine = walk->machine;
    uint64_t end = record + 2 * walk->word_bytes;
    walk->known = 0;
    learn(walk, machine->followed[FOLLOWED_FRAME], next);
    walk->values[machine->sp] = end; /* on ARM64, no more than a floor */
    if (!machine->has_link_register)
        learn(walk, machine->sp, end);
    walk->interrupted = false;
    walk->linked_to = true;
    return push(walk, back, machine->signs_returns) ? GOES_ON : TRUNCATED_BAD_ADDRESS;
}

/* If the newest frame has no record of its own, the frame pointer leads past its caller. Then the address
 * that it returns to lies between, or is still in the link register. */
static bool hides_no_caller(struct walk *walk, uint64_t record)
{
    const struct machine *machine = walk->machine;
    const struct module *module;
    uint64_t word;
    uint64_t at = walk->values[machine->sp];
    if (record - at > CHECKED_FRAME_BYTES_MAX || !load(walk, record + walk->word_bytes, &word))
        return false;
    if (walk->interrupted && machine->has_link_register &&
        (uint32_t)word != (uint32_t)walk->values[machine->followed[FOLLOWED_RETURN]])
        return false;
    for (; at < record; at += walk->word_bytes)
        if (!load(walk, at, &word) || walk->finder.find(walk->finder.context, word, &module).code)
            return false;
    return true;
}

/* Code without a row may use the register for anything; only a JIT is expected to keep a frame pointer. A
 * record that does not lead on to another, further up the same stack, is believed only if the walk goes on
 * from it to the thread's first function. */
static int step_by_frame_pointer(struct walk *walk, enum truncation reason)
{
    const struct machine *machine = walk->machine;
    unsigned frame = machine->followed[FOLLOWED_FRAME];
    uint64_t record = walk->values[frame];
    if (!machine->has_frame_records || !knows(walk, frame) ||
        (walk->module && !hides_no_caller(walk, record)))
        return reason;
    if (!record)
        return walk->linked_to && !walk->certain ? WHOLE : (int)reason;
    uint64_t next;
    uint64_t back;
    uint64_t back_at = record + walk->word_bytes;
    bool on_this_stack = is_above(walk, back_at, walk->values[machine->sp]);
    if (!load(walk, record, &next) || !load(walk, back_at, &back)) {
        if (!on_this_stack || !walk->linked_to)
            doubt(walk, reason);
        int outcome = join_chain(walk, record);
        /* Two more links are as good as one that can be seen to lead upwards. */
        if (outcome == GOES_ON && on_this_stack && walk->certain + 1 == walk->frames->count &&
            walk->chained + 1 < walk->sample->user.count)
            walk->certain = 0;
        return outcome;
    }
    if (!on_this_stack)
        return reason;
    if (next ? !is_above(walk, next, back_at + walk->word_bytes) : !walk->linked_to)
        doubt(walk, reason);
    return follow_record(walk, record, next, back) == GOES_ON ? GOES_ON : (int)reason;
}

/* Go's runtime does some of a goroutine's work on the thread's own stack, and may leave the frame pointer
 * leading back. */
static int step_across_stacks(struct walk *walk, const struct unwind_row *row)
{
    unsigned frame = walk->machine->followed[FOLLOWED_FRAME];
    uint64_t record = walk->values[frame];
    uint64_t next;
    uint64_t back;
    if (!walk->chained && (!knows(walk, frame) || !record))
        return TRUNCATED_STACK_COPY;
    if (row->flags & ROW_SKIPS_CALLER) {
        if (walk->frames->count + 1 == RECORD_FRAMES_MAX)
            return TRUNCATED_DEPTH;
        walk->frames->at[walk->frames->count++] = (struct frame){&skipped, 0};
    }
    if (walk->chained)
        return follow_chain(walk);
    if (!load(walk, record, &next) || !load(walk, record + walk->word_bytes, &back))
        return join_chain(walk, record);
    return follow_record(walk, record, next, back);
}

/* The copy is in no cache, and each word that is needed from it is known only after the one before. */
static void read_ahead(struct walk *walk)
{
    const struct user_state *state = &walk->sample->state;
    uint64_t reached = LESSER(walk->values[walk->machine->sp] - walk->copy_start, state->stack_bytes);
    size_t end = LESSER(reached + AHEAD_BYTES, state->stack_bytes);
    for (walk->fetched = GREATER(walk->fetched, reached); walk->fetched < end;
         walk->fetched += CACHE_LINE_BYTES)
        __builtin_prefetch(state->stack + walk->fetched);
}

static IN_EACH_STEP const struct unwind_row *find_row(const struct walk *walk, struct row_cache *cache,
                                                      uint64_t offset)
{
    const struct machine *machine = walk->machine;
    const struct unwind_row *row =
        machine->thumb ? arm_pages_row(&walk->frames->at[walk->frames->count - 1]) : NULL;
    if (row || !walk->module)
        return row ? row : &no_table;
    if (walk->interrupted)
        return row_cache_find(cache, machine, walk->module, offset, ROW_FOR_INTERRUPTED);
    return row_cache_find(cache, walk->in_thumb ? machine->thumb : machine, walk->module, offset - 1,
                          walk->basis == BASIS_TABLE && !walk->read_late ? ROW_FOR_CALL : ROW_FOR_SUSPECT);
}

static int step_without_row(struct walk *walk, enum row_kind kind)
{
    walk->basis = BASIS_GUESS;
    if (walk->chained)
        return walk->module ? TRUNCATED_STACK_COPY : follow_chain(walk);
    if (!walk->interrupted && kind != ROW_NO_FILE &&
        is_at_process_start(walk, walk->values[walk->machine->sp]))
        return WHOLE;
    if (kind == ROW_NO_FILE)
        return step_by_frame_pointer(walk, TRUNCATED_NO_FILE);
    return step_by_frame_pointer(walk, kind == ROW_NO_TABLE ? TRUNCATED_NO_TABLE : TRUNCATED_BAD_TABLE);
}

static int step_by_guess(struct walk *walk, const struct unwind_row *row)
{
    uint64_t sp = walk->values[walk->machine->sp];
    bool interrupted = walk->interrupted;
    doubt(walk, TRUNCATED_NO_TABLE);
    int outcome = step_by_rules(walk, row);
    return outcome != GOES_ON && !interrupted && is_at_process_start(walk, sp) ? WHOLE : outcome;
}

/* The table of glibc's memcpy for i386 miscounts its pushes, and its ways out are jump tables that hide them
 * too. Where a leaf's row leads to no code, the first word on the stack that does is a guess. */
static int step_from_i386_leaf(struct walk *walk, const struct unwind_row *row)
{
    const struct module *module;
    struct unwind_row guess = {
        .basis = BASIS_GUESS, .cfa = row->cfa, .followed[FOLLOWED_RETURN] = row->followed[FOLLOWED_RETURN]};
    uint64_t sp = walk->values[walk->machine->sp];
    uint64_t word;
    if (!load(walk, sp + (uint64_t)(row->cfa.offset - 4), &word) ||
        walk->finder.find(walk->finder.context, word, &module).code)
        return step_by_rules(walk, row);
    for (guess.cfa.offset = 4; guess.cfa.offset <= PUSHED_BYTES_MAX; guess.cfa.offset += 4) {
        if (load(walk, sp + (uint64_t)(guess.cfa.offset - 4), &word) &&
            walk->finder.find(walk->finder.context, word, &module).code) {
            walk->basis = BASIS_GUESS;
            return step_by_guess(walk, &guess);
        }
    }
    return step_by_rules(walk, row);
}

static int step(struct walk *walk, struct row_cache *cache)
{
    read_ahead(walk);
    struct frame *frame = &walk->frames->at[walk->frames->count - 1];
    const struct unwind_row *row = find_row(walk, cache, frame->offset);
    if (row->kind == ROW_UNCALLED || (row->kind == ROW_PLANTED && walk->basis == BASIS_GUESS)) {
        walk->frames->count--;
        return TRUNCATED_BAD_ADDRESS;
    }
    /* The collector names every frame but the leaf by the byte before it. */
    bool follows_no_call = walk->interrupted || row->kind == ROW_SIGNAL || row->kind == ROW_PLANTED;
    if (walk->module && walk->frames->count > 1 && follows_no_call)
        frame->offset++;
    if (row->kind == ROW_PLANTED ||
        (row->kind == ROW_RULES && row->followed[FOLLOWED_RETURN].kind == RULE_UNDEFINED))
        return WHOLE;
    if (walk->frames->count == RECORD_FRAMES_MAX)
        return TRUNCATED_DEPTH;
    walk->basis = row->basis;
    switch (row->kind) {
    case ROW_RULES:
        if (walk->chained)
            return row->flags & ROW_LINKED ? follow_chain(walk) : TRUNCATED_STACK_COPY;
        if (walk->interrupted && walk->machine == &machine_i386 && row->basis == BASIS_TABLE &&
            row->cfa.kind == RULE_VALUE && row->cfa.base == walk->machine->sp)
            return step_from_i386_leaf(walk, row);
        return row->basis == BASIS_GUESS ? step_by_guess(walk, row) : step_by_rules(walk, row);
    case ROW_SIGNAL:
        return walk->chained ? TRUNCATED_STACK_COPY : step_through_signal(walk, row);
    case ROW_SWITCHED:
        return step_across_stacks(walk, row);
    case ROW_PENDING:
        walk->met_pending = true;
        walk->basis = BASIS_GUESS;
        return walk->chained ? TRUNCATED_FILE_PENDING : step_by_frame_pointer(walk, TRUNCATED_FILE_PENDING);
    case ROW_TOO_COSTLY:
        return TRUNCATED_EFFORT;
    default:
        return step_without_row(walk, row->kind);
    }
}

/* A signal's trampoline ends with its system call, so a thread that is in that call seems to be at the start
 * of whatever comes next. */
static void step_back_into_trampoline(struct walk *walk, struct row_cache *cache)
{
    const struct machine *machine = walk->machine;
    struct frame *leaf = walk->frames->at;
    unsigned resumes = machine->system_call.resumes;
    unsigned number = machine->system_call.number;
    bool may_be_in_call = resumes != REGISTER_NONE ? walk->values[resumes] == walk->values[machine->pc]
                          : number == machine->system_call.result
                              ? (int32_t)walk->values[number] == -ENOSYS
                              : machine_signal(machine, (int64_t)walk->values[number]) != NULL;
    if (!may_be_in_call || !walk->sample->kernel.count)
        return;
    for (uint64_t bytes = machine->thumb ? 2 : machine->system_call.bytes;
         bytes <= machine->system_call.bytes && bytes <= leaf->offset; bytes *= 2) {
        if (find_row(walk, cache, leaf->offset - bytes)->kind == ROW_SIGNAL) {
            leaf->offset -= bytes;
            return;
        }
    }
}

static void take_registers(struct walk *walk)
{
    const struct machine *machine = walk->machine;
    struct call_chain words = {walk->sample->state.registers, 0};
    for (uint64_t mask = walk->sample->state.register_mask; mask; mask &= mask - 1, words.count++) {
        uint64_t value = call_chain_at(words, words.count);
        learn(walk, register_at(machine->from_perf, (unsigned)__builtin_ctzll(mask)),
              machine->word_bytes == 4 ? (uint32_t)value : value);
    }
    walk->copy_start = walk->values[machine->sp];
    walk->first_link = walk->values[machine->followed[FOLLOWED_FRAME]];
}

bool unwinder_walk(struct unwinder *unwinder, const struct record *record, struct code_finder finder,
                   struct frames *frames)
{
    const struct machine *machine = unwinder->machine;
    const struct sample_record *sample = &record->sample;
    if (machine && machine->narrow && sample->state.word_bytes != machine->word_bytes)
        machine = machine->narrow;

    if (!machine || !sample->state.registers || sample->state.word_bytes != machine->word_bytes)
        return false;
    struct walk walk = {.machine = machine,
                        .word_bytes = sample->state.word_bytes,
                        .sample = sample,
                        .finder = finder,
                        .frames = frames,

                        .interrupted = true};
    unwinder->cache.walks++;
    take_registers(&walk);
    frames->count = 0;
    if (!knows(&walk, machine->pc) || !knows(&walk, machine->sp))
        return false;
    int outcome = push(&walk, walk.values[machine->pc], false) ? GOES_ON : TRUNCATED_BAD_ADDRESS;
    if (!frames->count)
        frames->at[frames->count++] = (struct frame){&unknown, 0};
    if (outcome == GOES_ON)
        step_back_into_trampoline(&walk, &unwinder->cache);
    while (outcome == GOES_ON)
        outcome = step(&walk, &unwinder->cache);
    unwinder->met_pending = walk.met_pending;
    if (outcome == WHOLE)
        return true;
    if (walk.certain) {
        frames->count = walk.certain;
        outcome = walk.doubt;
    }
    frames->count -= frames->at[frames->count - 1].code == &skipped;
    unwinder->truncated[outcome]++;
    frames->count = LESSER(frames->count, RECORD_FRAMES_MAX - 1);
    frames->at[frames->count++] = (struct frame){&truncated, 0};
    return true;
}
