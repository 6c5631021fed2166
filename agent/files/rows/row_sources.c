#include "agent/files/rows/row_sources.h"

#include "agent/files/rows/exidx.h"
#include "agent/files/rows/instruction_set.h"
#include "agent/files/rows/landmarks.h"

enum {
    INSTRUCTIONS_MAX = 64000, /* for one row */
    PROLOGUE_COST_MAX = 8,
};

struct question {
    struct file_tables *tables;
    struct code_search *search;
    struct code_reader code;
    uint64_t pc;
    enum row_use use;
    int32_t signal_offset; /* once the place has been found to be a trampoline */
};

/* A source gives a row with the uses for which it holds, and the span around the pc in which it does. */
struct answer {
    struct unwind_row row;
    struct row_span span;
    bool met_damage;
};

typedef bool row_source(struct question *question, struct answer *answer);

/* For a row that holds for the question as it was asked, and no other. */
static bool answer_exactly(const struct question *question, struct answer *answer)
{
    answer->row.flags |= question->use == ROW_FOR_SUSPECT ? ROW_FOR_SUSPECT | ROW_FOR_CALL : question->use;
    answer->span = (struct row_span){question->pc, question->pc + 1};
    return true;
}

static bool answer_kind(const struct question *question, enum row_kind kind, struct answer *answer)
{
    answer->row = (struct unwind_row){.kind = kind, .cfa.offset = question->signal_offset};
    return answer_exactly(question, answer);
}

/* Looks at the instructions at the place. Returns ROW_RULES if they are what the walk takes them for. */
static enum row_kind examine(struct question *question, struct instruction *call)
{
    bool interrupted = question->use == ROW_FOR_INTERRUPTED;
    uint64_t address = question->pc + !interrupted;
    int32_t offset;
    if (landmark_is_trampoline(&question->code, address, interrupted, &offset)) {
        question->signal_offset = offset;
        return ROW_SIGNAL;
    }
    if (interrupted || code_read_call_before(&question->code, address, call))
        return ROW_RULES;
    return landmark_starts_function(&question->code, address) ? ROW_PLANTED : ROW_UNCALLED;
}

/* Go's runtime makes up return addresses of its own, so none is suspect for following no call. */
static bool ask_go_table(struct question *question, struct answer *answer)
{
    if (!go_table_find(&question->tables->go, question->code.reader, question->pc, &answer->row,
                       &answer->span))
        return false;
    answer->row.flags |= ROW_FOR_INTERRUPTED | ROW_FOR_CALL | ROW_FOR_SUSPECT;
    return true;
}

/* Before version 15, clang describes an ARM64 prologue only at its end, and an epilogue not at all. So its
 * first row runs too far, and that of the body runs to the function's end. And much of glibc's assembly for
 * i386 pushes without a word in its table. */
static bool is_coarse(const struct machine *machine, const struct answer *answer, struct row_span function)
{
    if (machine == &machine_i386)
        return answer->row.cfa.base == machine->sp &&
               answer->row.followed[FOLLOWED_RETURN].kind == RULE_SAVED;
    if (!machine->has_link_register || answer->row.followed[FOLLOWED_RETURN].kind == RULE_UNDEFINED)
        return false;
    if (answer->row.cfa.offset)
        return answer->span.end == function.end;
    return answer->span.start == function.start && answer->span.end != function.end;
}

/* musl pushes around `call *%gs:0x10` in inline assembly, of which the compiler's table knows nothing. */
static bool calls_i386_kernel(struct question *question)
{
    static const uint64_t call = 0x1015ff6500; /* in the last 7 of 8 bytes */
    uint64_t bytes;
    return question->code.reader->machine == &machine_i386 && question->use != ROW_FOR_INTERRUPTED &&
           code_read_number(&question->code, question->pc + 1 - sizeof(bytes), sizeof(bytes), false,
                            &bytes) &&
           (bytes & ~0xffULL) == call;
}

static bool refine(struct question *question, struct answer *answer)
{
    unsigned cost_max = answer->row.cfa.offset ? 0 : PROLOGUE_COST_MAX;
    uint32_t allowance = question->code.allowance;
    struct unwind_row row;
    if (code_rows_find_ahead(question->search, &question->code, question->pc, cost_max, &row)) {
        row.flags |= answer->row.flags & ROW_LINKED;
        answer->row = row;
    }
    question->code.allowance = allowance;
    struct row_span span = code_rows_span(&question->code, question->pc, &answer->row);
    answer->span =
        (struct row_span){GREATER(span.start, answer->span.start), LESSER(span.end, answer->span.end)};
    answer->row.flags |= ROW_FOR_INTERRUPTED;
    return true;
}

static bool ask_frame_table(struct question *question, struct eh_frame *table, struct answer *answer)
{
    struct unwind_row *row = &answer->row;
    struct row_span function;
    eh_frame_find(table, question->code.reader, question->pc, row, &answer->span, &function);
    bool is_outermost = row->followed[FOLLOWED_RETURN].kind == RULE_UNDEFINED;
    bool is_usable = row->kind == ROW_RULES && (is_outermost || row->cfa.base != REGISTER_NONE);
    answer->met_damage |= !is_usable && row->kind != ROW_NO_TABLE;
    if (!is_usable)
        return false;

    bool coarse = is_coarse(question->code.reader->machine, answer, function);
    if (coarse && calls_i386_kernel(question))
        return false;

    /* A return address right after a function may as well be the start of the next. */
    bool is_last_byte = question->pc + 1 == function.end;
    if (question->use == ROW_FOR_SUSPECT || is_last_byte || row->flags & ROW_INTERRUPTS) {
        enum row_kind kind = examine(question, &(struct instruction){0});
        if (kind == ROW_SIGNAL || (kind != ROW_RULES && !(row->flags & ROW_INTERRUPTS)))
            return answer_kind(question, kind, answer);
        return answer_exactly(question, answer);
    }
    if (coarse && question->use == ROW_FOR_INTERRUPTED)
        return refine(question, answer);
    if (coarse && question->code.reader->machine == &machine_i386)
        return answer_exactly(question, answer);
    answer->span.end = LESSER(answer->span.end, function.end - 1);
    row->flags |= coarse ? ROW_FOR_CALL : ROW_FOR_CALL | ROW_FOR_INTERRUPTED;
    return true;
}

static bool ask_eh_frame(struct question *question, struct answer *answer)
{
    return ask_frame_table(question, &question->tables->eh_frame, answer);
}

static bool ask_debug_frame(struct question *question, struct answer *answer)
{
    return ask_frame_table(question, &question->tables->debug_frame, answer);
}

static bool find_in_exidx(struct question *question, struct answer *answer)
{
    struct file_tables *tables = question->tables;
    return exidx_find(&tables->exidx, tables->eh_frame.pivots, &question->code, question->pc, &answer->row) &&
           answer_exactly(question, answer);
}

/* An entry also covers whatever code without one follows its function, so it does not vouch for a call. */
static bool ask_exidx(struct question *question, struct answer *answer)
{
    return question->tables->exidx.count && question->use != ROW_FOR_INTERRUPTED &&
           examine(question, &(struct instruction){0}) == ROW_RULES && find_in_exidx(question, answer);
}

/* Code whose instructions do not tell is seldom a prologue or an epilogue. */
static bool guess_by_exidx(struct question *question, struct answer *answer)
{
    question->code.allowance = INSTRUCTIONS_MAX;
    bool found = find_in_exidx(question, answer);
    answer->row.basis = BASIS_GUESS;
    return found;
}

static bool ask_instructions(struct question *question, struct answer *answer)
{
    struct instruction call = {0};
    enum row_kind kind = examine(question, &call);
    bool interrupted = question->use == ROW_FOR_INTERRUPTED;
    struct code_place place = {question->pc + !interrupted, interrupted ? NULL : &call};
    /* On i386 an entry may call the function right after it, which reads as a push of the pc. */
    if (kind != ROW_SIGNAL && landmark_is_outermost(&question->code, place, question->tables->entry)) {
        answer->row = (struct unwind_row){.followed[FOLLOWED_RETURN].kind = RULE_UNDEFINED};
        return answer_exactly(question, answer);
    }
    if (kind != ROW_RULES)
        return answer_kind(question, kind, answer);
    if (!code_rows_find(question->search, &question->code, place, &answer->row))
        return false;
    answer_exactly(question, answer);
    question->code.allowance = INSTRUCTIONS_MAX;
    if (interrupted)
        answer->span = code_rows_span(&question->code, question->pc, &answer->row);
    else
        answer->row.flags |= ROW_FOR_SUSPECT;
    return true;
}

static bool give_up(struct question *question, struct answer *answer)
{
    return answer_kind(question, answer->met_damage ? ROW_BAD_TABLE : ROW_NO_TABLE, answer);
}

static row_source *const sources[] = {ask_go_table,     ask_eh_frame,   ask_debug_frame, ask_exidx,
                                      ask_instructions, guess_by_exidx, give_up};

struct unwind_row row_sources_find(struct file_tables *tables, struct row_workspace *workspace,
                                   uint32_t offset, enum row_use use)
{
    struct question question = {
        tables, &workspace->search, {&workspace->reader, &tables->segments, INSTRUCTIONS_MAX}, .use = use};
    struct answer answer = {0};
    workspace->search.waypoints = &tables->waypoints;
    bool is_code = segments_place_code(&tables->segments, offset, &question.pc);
    const struct machine *machine = workspace->reader.machine;
    if (is_code && machine->thumb && use == ROW_FOR_INTERRUPTED &&
        instruction_set_is_thumb(&question.code, question.pc, tables->enters_thumb))
        workspace->reader.machine = machine->thumb;
    for (size_t i = is_code ? 0 : COUNT_OF(sources) - 1; i < COUNT_OF(sources); i++)
        if (sources[i](&question, &answer))
            break;
    workspace->reader.machine = machine;
    struct unwind_row row = answer.row;
    row.start = offset - (uint32_t)LESSER(question.pc - answer.span.start, offset);
    row.size = offset - row.start + (uint32_t)LESSER(answer.span.end - question.pc, UINT32_MAX - offset);
    return row;
}
