#include "collector/symbolise/stages.h"

#include <fnmatch.h>
#include <stdio.h>

EMBED_FILE(stage_table, "board/stages.txt");

const char *const stage_names[STAGES] = {"driver",    "xdp",    "gro",     "bridge", "tc",
                                         "conntrack", "filter", "routing", "crypto", "qdisc",
                                         "transmit",  "other",  "user"};

/* In place of a stage. */
enum {
    ENTERS_PATH = STAGES
};

/* The table is each pattern's stage, the pattern and a zero. */
static void read_table(struct buffer *table)
{
    struct buffer text = {0};
    buffer_append(&text, stage_table, (size_t)(stage_table_end - stage_table) + 1);
    for (char *rest = (char *)text.bytes, *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, " ");
        uint8_t stage = 0;
        while (stage < STAGES && strcmp(name, stage_names[stage]) != 0)
            stage++;
        for (const char *pattern; *name != '#' && (pattern = strsep(&line, " "));) {
            buffer_append(table, &stage, *pattern != '\0');
            buffer_append(table, pattern, *pattern ? strlen(pattern) + 1 : 0);
        }
    }
    buffer_free(&text);
}

static struct stack_stage *remembered(struct buffer *list, uint32_t number)
{
    size_t size = (number + (size_t)1) * sizeof(struct stack_stage);
    if (list->size < size)
        buffer_extend(list, size - list->size);
    return &BUFFER_ITEMS(list, struct stack_stage)[number];
}

static struct stack_stage look_up(struct stager *stager, const char *function)
{
    char name[64]; /* without what the compiler added */
    struct stack_stage found = {STAGES, .is_known = true};
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(function, "."), function);
    if (!stager->table.size)
        read_table(&stager->table);
    for (const char *at = (const char *)stager->table.bytes, *end = at + stager->table.size; at < end;
         at += strlen(at + 1) + 2) {
        if (fnmatch(at + 1, name, 0) != 0)
            continue;
        found.is_on_path |= *at == ENTERS_PATH;
        found.stage = found.stage == STAGES ? (uint8_t)*at : found.stage;
    }
    return found;
}

/* An interrupt, or another softirq, that has come in the middle of the path is no part of it. A BPF program
 * that a driver runs is XDP. */
static struct stack_stage walk(struct stager *stager, const struct named_profile *profile, uint32_t stack)
{
    const uint32_t *functions = dictionary_key(&profile->stacks, stack);
    struct stack_stage found = {STAGES, .is_known = true};
    bool in_program = false;
    for (size_t i = dictionary_key_size(&profile->stacks, stack) / sizeof(*functions);
         i-- > 0 && !(found.is_on_path && found.stage < STAGES);) {
        struct function function = namer_describe(&profile->namer, functions[i]);
        struct stack_stage *own = remembered(&stager->functions, functions[i]);
        if (!own->is_known)
            *own = look_up(stager, function.named && function.origin == ORIGIN_KERNEL ? function.name : "");
        if (!own->is_on_path && namer_marks(&profile->namer, functions[i]) & (MARK_IRQ | MARK_SOFTIRQ))
            break;
        in_program |= function.origin == ORIGIN_BPF;
        found.is_on_path |= own->is_on_path;
        if (found.stage == STAGES)
            found.stage = in_program && own->stage == STAGE_DRIVER ? STAGE_XDP : own->stage;
    }
    return found;
}

struct stack_stage stager_find(struct stager *stager, const struct named_profile *profile,
                               uint32_t kernel_stack)
{
    struct stack_stage *stack = remembered(&stager->stacks, kernel_stack);
    if (!stack->is_known)
        *stack = walk(stager, profile, kernel_stack);
    return *stack;
}

void stager_free(struct stager *stager)
{
    buffer_free(&stager->table);
    buffer_free(&stager->functions);
    buffer_free(&stager->stacks);
}
