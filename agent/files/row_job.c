#include "agent/files/row_job.h"

#include "agent/files/descriptors.h"
#include "agent/files/rows/row_sources.h"

enum {
    /* A file's share of the agent's time, in the reader's units. A row takes about a hundred. */
    EFFORT_PER_WALK = 4000,
    EFFORT_SAVED_MAX = 1 << 20,
};

struct row_form {
    struct module_form head;
    struct unwound_file *unwound;
    struct row_question question;
    struct unwind_row row;
};

FORM_FITS(struct row_form);

static void row_job(void *argument)
{
    struct row_form *form = argument;
    struct unwound_file *unwound = form->unwound;
    struct row_workspace *workspace = (void *)((uint8_t *)argument + FORM_BYTES);
    struct table_reader *reader = &workspace->reader;
    int fd = descriptors_open(&form->head);
    form->row = (struct unwind_row){.kind = ROW_NO_FILE};
    if (fd < 0)
        return;
    reader->machine = form->question.machine;
    if (!unwound->located) {
        table_reader_start(reader, fd);
        file_tables_locate(&unwound->tables, reader);
        unwound->located = true;
    }
    table_reader_start(reader, fd);
    reader->effort = 0;
    form->row = row_sources_find(&unwound->tables, workspace, form->question.offset, form->question.use);
    unwound->effort_left -= (int64_t)reader->effort;
}

static struct unwound_file *find_tables(struct files *files, uint64_t key, uint64_t subject)
{
    struct unwound_file *unwound = lru_use(&files->tables, key);
    if (unwound)
        return unwound;
    for (unwound = lru_oldest(&files->tables); unwound && lru_full(&files->tables);)
        if (workers_stalled(&files->workers, unwound->subject))
            unwound = lru_newer(&files->tables, unwound);
        else
            lru_remove(&files->tables, unwound);
    if ((unwound = lru_add(&files->tables, key))) {
        unwound->subject = subject;
        unwound->effort_left = EFFORT_SAVED_MAX;
    }
    return unwound;
}

/* So that a file whose every row is hard to find, by chance or by design, costs only its own stacks. */
static bool may_spend(struct unwound_file *unwound, uint64_t walks)
{
    int64_t earned = (int64_t)(walks - unwound->credited_walks) * EFFORT_PER_WALK;
    unwound->effort_left = LESSER(unwound->effort_left + earned, EFFORT_SAVED_MAX);
    unwound->credited_walks = walks;
    return unwound->effort_left > 0;
}

struct unwind_row files_find_row(struct files *files, const struct module *module,
                                 struct row_question question)
{
    const struct unwind_row pending = {.kind = ROW_PENDING};
    struct row_form *form = descriptors_offer(files, module);
    if (form && form->head.file->missing)
        return (struct unwind_row){.kind = ROW_NO_FILE};
    uint64_t key = module_content_key(module) + question.machine->word_bytes;
    if (!form || !(form->unwound = find_tables(files, key, form->head.file->subject)))
        return pending;
    const struct worker_hooks *hooks = &files->workers.hooks;
    if (!may_spend(form->unwound, question.walks) || (hooks->is_behind && hooks->is_behind(hooks->context)))
        return (struct unwind_row){.kind = ROW_TOO_COSTLY};
    form->question = question;
    return workers_run(&files->workers, row_job, NULL) ? form->row : pending;
}
