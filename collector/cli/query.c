#include "collector/query/query.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/cli/commands.h"
#include "collector/cli/remote.h"
#include "collector/debuginfo/library.h"
#include "collector/ingest/import.h"
#include "common/log.h"
#include "common/text.h"

static const char usage_head[] =
    "Usage: perfmote-collector query KIND (--file FILE | --data DIR | --clickhouse URL | --url URL) "
    "[FLAGS]\n\n"
    "Kinds, each with the flags that it takes beside --device, --label, --from and --to:";

struct source {
    struct buffer files; /* of const char * */
    struct buffer base_files;
    struct dictionary runs[2]; /* of those two lists */
    const char *output;
    struct store_place place;
    struct buffer symbols; /* of const char * */
    struct remote remote;
    struct buffer parameters; /* the request, as a query string */
    const char *binary;
    struct buffer binary_module;
};

static int add_file(void *field, const char *value, struct error *error)
{
    return flag_set_text(BUFFER_PUSH(field, const char *), value, error);
}

static const struct flag source_flags[] = {
    {"file", "FILE", "Read a file of batches, or a spool; repeatable", add_file,
     offsetof(struct source, files), true},
    {"base-file", "FILE", "For diff: compare --file with this one; repeatable", add_file,
     offsetof(struct source, base_files), true},
    {"output", "FILE", "Write the answer here; -o is short for it, and .html or .svg picks the format",
     flag_set_text, offsetof(struct source, output), false},
    {"data", "DIR", "Read a store's folder", flag_set_text, offsetof(struct source, place.folder), false},
    {"clickhouse", "URL", "Read a store in ClickHouse", flag_set_text,
     offsetof(struct source, place.clickhouse), false},
    {"symbols", "DIR", "Without --url: a folder of debug files and binaries; repeatable", library_add_folder,
     offsetof(struct source, symbols), true},
    {"binary", "FILE", "The program or library whose branches to show or export", flag_set_text,
     offsetof(struct source, binary), false},
    {0},
};

static int import_files(struct store *store, const struct buffer *files, struct dictionary *runs,
                        struct error *error)
{
    struct import_totals totals = {.runs = runs};
    int result = 0;
    for (size_t i = 0; result == 0 && i < BUFFER_COUNT(files, const char *); i++)
        result = import_path(store, BUFFER_ITEMS(files, const char *)[i], &totals, error);
    return result;
}

static int query_locally(struct source *source, const struct query_kind *kind, const struct request *request,
                         struct buffer *out, struct error *error)
{
    struct querier querier = {0};
    int result =
        store_open(&querier.store, &source->place, source->files.size ? STORE_TEMPORARY : STORE_READ, error);
    if (result == 0)
        result = library_open(&querier.symbols.library, &source->symbols, true, error);
    if (result == 0)
        result = import_files(querier.store, &source->files, &source->runs[0], error);
    if (result == 0)
        result = import_files(querier.store, &source->base_files, &source->runs[1], error);
    if (result == 0)
        result = query_run(&querier, kind, request, out, error);
    if (result == 0 && *querier.notes)
        log_info("%s", querier.notes);
    library_close(querier.symbols.library);
    querier_free(&querier);
    return result < 0 ? -EIO : 0;
}

/* The file is read here, since a collector opens no path that a request names. */
static int describe_binary(struct source *source, struct request *request, struct error *error)
{
    struct buffer layout = {0};
    int result = binary_layout_read(source->binary, &layout, &source->binary_module, error);
    if (result == 0 && !request->layout.count) {
        result = binary_layout_parse(&request->layout, buffer_text(&layout), error);
        remote_add_parameter(&source->parameters, "segments", buffer_text(&layout));
    }
    if (result == 0 && !request->module) {
        request->module = buffer_text(&source->binary_module);
        remote_add_parameter(&source->parameters, "module", request->module);
    }
    buffer_free(&layout);
    return result;
}

/* People write both `-o json` and `-o flame.html`. */
static void read_output(struct source *source, struct flag_set *request_set)
{
    const char *dot = strrchr(source->output, '.');
    const char *format = dot ? dot + 1 : source->output;
    const char *nearest;
    for (size_t i = 0; i < FORMATS && !(request_set->given &
                                        (flags_bit(request_set, "format") | flags_bit(request_set, "json")));
         i++) {
        if (strcasecmp(format, format_names[i]) != 0)
            continue;
        flags_apply(request_set, flags_find(request_set, 1, "format", &nearest), format,
                    &(struct error){{0}});
        source->output = dot ? source->output : NULL;
    }
}

static int check_output(const char *path, struct error *error)
{
    const char *dot = strrchr(path, '.');
    if (dot && text_list_has(".png .jpg .jpeg .pdf", ' ', dot))
        return error_set(error, EINVAL, "a picture is written as .html or .svg, and not as %s", dot);
    struct stat status;
    uint8_t start[BATCH_HEADER_MAX];
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    size_t size = file ? fread(start, 1, sizeof(start), file) : 0;
    if (file)
        fclose(file);
    if (batch_peek(&(struct batch_header){0}, start, size, &(struct error){{0}}) == 0)
        return error_set(error, EINVAL,
                         "%s holds batches, which the answer would replace; give -o another name", path);
    return 0;
}

static int write_answer(const char *path, const struct buffer *answer, struct error *error)
{
    FILE *file = path && strcmp(path, "-") != 0 ? fopen(path, "we") : stdout;
    bool is_whole = file && (!answer->size || fwrite(answer->bytes, answer->size, 1, file));
    if (file != stdout && (!file || fclose(file) != 0 || !is_whole))
        return error_set(error, EIO, "cannot write %s: %m", path);
    return 0;
}

/* Returns an exit status, or fails; with -EINVAL for a wrong call. */
static int answer(const struct command_line *line, struct source *source, struct request *request,
                  struct buffer *out, struct error *error)
{
    if (line->operand_count > 1)
        return error_set(error, EINVAL,
                         "unexpected argument '%s'; a file of batches goes after --file, and one to compare "
                         "it with after --base-file",
                         line->operands[1]);
    if (line->operand_count != 1)
        return error_set(error, EINVAL, "name one kind of query, such as `query profile`; --help lists them");
    if (source->binary && describe_binary(source, request, error) < 0)
        return -EINVAL;
    if (source->output)
        read_output(source, &line->sets[line->set_count - 1]);
    if (source->output && check_output(source->output, error) < 0)
        return -EINVAL;
    if (source->base_files.size && !source->files.size)
        return error_set(error, EINVAL, "--base-file is compared with a --file; give one");
    if (source->base_files.size) {
        request->selection.runs = &source->runs[0];
        request->base.runs = &source->runs[1];
    }
    const struct query_kind *kind = query_find(line->operands[0], request, error);
    if (!kind)
        return -EINVAL;
    const struct remote *remote = &source->remote;
    if ((source->files.size > 0) + (source->place.folder != NULL) + (source->place.clickhouse != NULL) +
            (remote->url != NULL) !=
        1)
        return error_set(
            error, EINVAL,
            "say where to read from, with one of --file FILE, --data DIR, --clickhouse URL and --url URL");
    if (!remote->url && (remote->token_file || remote->ca || remote->cert || remote->key))
        return error_set(error, EINVAL, "--token-file, --ca, --cert and --key are for --url; leave them out");
    if (remote->url && source->symbols.size)
        return error_set(error, EINVAL,
                         "with --url the collector finds the names; give --symbols to its `serve`");
    if (request->format == FORMAT_PPROF && !source->output && isatty(STDOUT_FILENO))
        return error_set(error, EINVAL,
                         "pprof is binary, and standard output is a terminal; add > profile.pb.gz");
    int result = remote->url ? remote_query(remote, kind->name, buffer_text(&source->parameters), out, error)
                             : query_locally(source, kind, request, out, error);
    if (result < 0 || (result = write_answer(source->output, out, error)) < 0)
        return result;
    return kind->status ? kind->status(buffer_text(out)) : EXIT_SUCCESS;
}

int command_query(int argc, char **argv)
{
    struct source source = {0};
    struct request request;
    request_init(&request);
    struct flag_set sets[] = {
        {.flags = source_flags, .target = &source},
        {.flags = remote_flags, .target = &source.remote},
        {.flags = request_flags,
         .target = &request,
         .observe = remote_note_parameter,
         .observer = &source.parameters},
    };
    struct buffer usage = {0};
    buffer_print(&usage, "%s", usage_head);
    query_kinds_describe(&usage);
    struct command_line line = {
        .usage = buffer_text(&usage), .sets = sets, .set_count = COUNT_OF(sets), .takes_operands = true};
    struct buffer out = {0};
    struct error error;
    int status;
    if (flags_parse(&line, argc, argv, &status)) {
        int result = answer(&line, &source, &request, &out, &error);
        status = command_status(result);
        if (result < 0)
            log_error("%s", error.text);
    }
    buffer_free(&usage);
    buffer_free(&out);
    buffer_free(&source.files);
    buffer_free(&source.base_files);
    dictionary_free(&source.runs[0]);
    dictionary_free(&source.runs[1]);
    buffer_free(&source.symbols);
    buffer_free(&source.parameters);
    buffer_free(&source.binary_module);
    request_free(&request);
    return status;
}
