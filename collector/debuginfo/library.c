#include "collector/debuginfo/library.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#include "collector/debuginfo/downloads.h"
#include "collector/debuginfo/source_files.h"
#include "collector/debuginfo/symbol_table.h"
#include "common/clock.h"
#include "common/log.h"

#define REMEMBERED_BYTES_MAX (192 * MIB)
/* For how long a server's query waits for a scan, and then for downloads. */
#define WAIT_NS (500 * NS_PER_MS)

struct remembered {
    uint32_t start;
    uint32_t size;
};

struct library {
    bool patient;
    struct folder_index index;
    struct downloads downloads;

    /* Each lock is for what follows it. With two, a slow file holds up no query whose answers are known. */
    pthread_mutex_t reading;
    struct reader_link reader;
    struct dictionary mishaps; /* by stamp: how many readers the file has ended */
    pthread_mutex_t remembering;
    struct dictionary questions; /* the value is a struct remembered, in `answers` */
    struct buffer answers;
    struct dictionary unpackaged; /* stamps of the files whose lack of a package has been logged */
};

int library_add_folder(void *folders, const char *value, struct error *error)
{
    DIR *folder = opendir(value);
    if (!folder)
        return error_set(error, EINVAL, "cannot read '%s': %m; give a folder of debug files or binaries",
                         value);
    closedir(folder);
    *BUFFER_PUSH(folders, const char *) = value;
    return 0;
}

int library_open(struct library **library, const struct buffer *folders, bool patient, struct error *error)
{
    struct library *opened = *library = must_allocate(1, sizeof(*opened));
    opened->patient = patient;
    opened->questions.value_size = sizeof(struct remembered);
    opened->mishaps.value_size = sizeof(unsigned);
    pthread_mutex_init(&opened->reading, NULL);
    pthread_mutex_init(&opened->remembering, NULL);
    int code = downloads_start(&opened->downloads);
    if (!code)
        code = folder_index_start(&opened->index, BUFFER_ITEMS(folders, const char *),
                                  BUFFER_COUNT(folders, const char *));
    if (!code)
        return 0;
    library_close(opened);
    *library = NULL;
    return error_set(error, code, "cannot start looking for debug files: %s", strerror(code));
}

void library_close(struct library *library)
{
    if (!library)
        return;
    folder_index_stop(&library->index);
    downloads_stop(&library->downloads);
    reader_link_close(&library->reader);
    dictionary_free(&library->questions);
    dictionary_free(&library->mishaps);
    dictionary_free(&library->unpackaged);
    buffer_free(&library->answers);
    free(library);
}

int64_t library_begin_query(struct library *library)
{
    folder_index_refresh(&library->index, library->patient ? INT64_MAX : monotonic_ns() + WAIT_NS);
    return library->patient ? INT64_MAX : monotonic_ns() + WAIT_NS;
}

static bool recall(struct library *library, WireBytes key, struct buffer *answer)
{
    pthread_mutex_lock(&library->remembering);
    const struct remembered *remembered = dictionary_find(&library->questions, key.data, key.len);
    bool known = remembered;
    answer->size = 0;
    if (known)
        buffer_append(answer, library->answers.bytes + remembered->start, remembered->size);
    pthread_mutex_unlock(&library->remembering);
    return known;
}

/* An empty answer is not kept: the file may only have been out of reach. */
static void remember(struct library *library, WireBytes key, const struct buffer *answer)
{
    if (!answer->size)
        return;
    pthread_mutex_lock(&library->remembering);
    if (library->answers.size + dictionary_bytes(&library->questions) > REMEMBERED_BYTES_MAX) {
        dictionary_free(&library->questions);
        buffer_free(&library->answers);
    }
    *(struct remembered *)dictionary_entry(&library->questions, key.data, key.len, NULL) =
        (struct remembered){(uint32_t)library->answers.size, (uint32_t)answer->size};
    buffer_append(&library->answers, answer->bytes, answer->size);
    pthread_mutex_unlock(&library->remembering);
}

/* A file that ends a reader is read without its DWARF from then on, and after a second not at all. A package
 * is asked about only where the file alone has done no harm, so it takes the blame, and is given up at once.
 */
static void ask_reader(struct library *library, struct question question, struct question_paths paths,
                       struct buffer *answer)
{
    uint64_t suspect = paths.package ? question.package_stamp : question.stamp;
    unsigned *mishaps = dictionary_entry(&library->mishaps, &suspect, sizeof(suspect), NULL);
    while (*mishaps < 2) {
        question.without_dwarf = *mishaps;
        if (reader_link_ask(&library->reader, &question, paths, answer) != -EBADMSG)
            return;
        *mishaps += paths.package ? 2 : 1;
        log_warning("%s gives no %s until it is replaced: it is damaged, or too large to read",
                    paths.package ? paths.package : paths.file, *mishaps == 1 ? "lines" : "names");
    }
}

static struct cursor ask(struct library *library, const struct question *question,
                         struct question_paths paths, struct buffer *answer)
{
    WireBytes key = wire_bytes(question, sizeof(*question));
    if (!recall(library, key, answer)) {
        pthread_mutex_lock(&library->reading);
        ask_reader(library, *question, paths, answer);
        pthread_mutex_unlock(&library->reading);
        remember(library, key, answer);
    }
    return cursor_over(answer->bytes, answer->size);
}

/* Replaces the file if a server has a better one. What a server sends must have the id that was asked for. */
static void download(struct library *library, enum download_kind kind, WireBytes id, int64_t deadline_ns,
                     struct debug_file *file)
{
    struct debug_file sent = {0};
    struct stat status;
    if (!downloads_get(&library->downloads, kind, id, "", deadline_ns, sent.path) ||
        stat(sent.path, &status) < 0)
        return;
    sent.stamp = file_stamp(&status);
    struct buffer answer = {0};
    struct cursor facts = ask(library, &(struct question){.kind = ASK_FACTS, .stamp = sent.stamp},
                              (struct question_paths){.file = sent.path}, &answer);
    cursor_read(&facts, &sent.facts, sizeof(sent.facts));
    buffer_free(&answer);
    bool is_better = kind == DOWNLOAD_EXECUTABLE ? sent.facts.has_code
                                                 : !file->stamp || sent.facts.grade > file->facts.grade;
    if (is_better && sent.facts.id.size == id.len && memcmp(sent.facts.id.bytes, id.data, id.len) == 0)
        *file = sent;
}

static WireBytes bytes_of(const struct build_id *id)
{
    return wire_bytes(id->bytes, id->size);
}

static void find_shared(struct library *library, struct library_module *module, int64_t deadline_ns)
{
    WireBytes id = bytes_of(&module->names.facts.shared_id);
    if (id.len)
        folder_index_find(&library->index, id, &module->shared, NULL);
    if (id.len && !module->shared.stamp)
        download(library, DOWNLOAD_DEBUG_FILE, id, deadline_ns, &module->shared);
}

/* Stripping may move a file's segments, so the box's word on them comes first. */
static struct question question_about(const struct library_module *found, const WireModule *module)
{
    struct question question = {.stamp = found->names.stamp,
                                .shared_stamp = found->shared.stamp,
                                .kind = ASK_PLACE,
                                .module_kind = module->kind};
    for (size_t i = 0; module->kind == WIRE_MODULE(USER) && i < WIRE_CODE_OFFSETS_MAX; i++)
        question.code_offsets[i] =
            i < module->n_code_offsets ? module->code_offsets[i] + 1 : found->code.facts.code_offsets[i];
    return question;
}

struct library_module *library_find(struct library *library, const WireModule *module, int64_t deadline_ns)
{
    if (!module->build_id.len || (!library->index.folder_count && !library->downloads.client))
        return NULL;
    struct library_module *found = must_allocate(1, sizeof(*found));
    folder_index_find(&library->index, module->build_id, &found->names, &found->code);
    if (found->names.facts.grade < GRADE_DWARF)
        download(library, DOWNLOAD_DEBUG_FILE, module->build_id, deadline_ns, &found->names);
    if (found->names.facts.grade == GRADE_NONE) {
        free(found);
        return NULL;
    }
    if (found->names.facts.has_code)
        found->code = found->names;
    find_shared(library, found, deadline_ns);
    found->question = question_about(found, module);
    return found;
}

static void ask_place(struct library *library, const struct question *question, struct question_paths paths,
                      struct buffer *buffer, struct library_place *place)
{
    struct cursor answer = ask(library, question, paths, buffer);
    cursor_read(&answer, &place->extent, sizeof(place->extent));
    for (place->count = 0; answer.left && place->count < PLACE_FRAMES_MAX; place->count++) {
        struct library_frame *frame = &place->frames[place->count];
        frame->line = cursor_u32(&answer);
        frame->name = cursor_string(&answer);
        frame->file = cursor_string(&answer);
        if (question->with_checksums)
            cursor_read(&answer, &place->checksums[place->count], sizeof(*place->checksums));
    }
}

static void warn_of_package(struct library *library, const struct debug_file *file)
{
    bool added;
    pthread_mutex_lock(&library->remembering);
    dictionary_add(&library->unpackaged, &file->stamp, sizeof(file->stamp), &added);
    pthread_mutex_unlock(&library->remembering);
    if (added)
        log_warning(
            "%s lacks inlined functions: it was built with -gsplit-dwarf; put its .dwp in a --symbols folder",
            file->path);
}

/* False if no package has the unit that the place lacks. */
static bool ask_with_package(struct library *library, const struct library_module *module,
                             struct question question, struct buffer *buffer, struct library_place *place)
{
    struct debug_file package = {0};
    folder_index_find_package(&library->index, place->extent.missing_unit, &package);
    if (!package.stamp)
        return false;
    question.package_stamp = package.stamp;
    ask_place(library, &question,
              (struct question_paths){module->names.path, module->shared.path, package.path}, buffer, place);
    return buffer->size && !place->extent.missing_unit;
}

static void locate(struct library *library, const struct library_module *module, struct question question,
                   struct buffer *buffer, struct library_place *place)
{
    struct question_paths paths = {.file = module->names.path, .shared = module->shared.path};
    ask_place(library, &question, paths, buffer, place);
    if (place->extent.missing_unit && !ask_with_package(library, module, question, buffer, place)) {
        warn_of_package(library, &module->names);
        ask_place(library, &question, paths, buffer, place);
    }
    /* A debug file has no code, and so no stubs. */
    if (!place->count && module->code.stamp && module->code.stamp != module->names.stamp) {
        question.stamp = module->code.stamp;
        question.shared_stamp = 0;
        ask_place(library, &question, (struct question_paths){.file = module->code.path}, buffer, place);
    }
}

void library_locate(struct library *library, const struct library_module *module, uint64_t offset,
                    struct buffer *buffer, struct library_place *place)
{
    struct question question = module->question;
    question.offset = offset;
    locate(library, module, question, buffer, place);
}

void library_locate_source(struct library *library, const struct library_module *module, uint64_t offset,
                           struct buffer *buffer, struct library_place *place)
{
    struct question question = module->question;
    question.offset = offset;
    question.with_checksums = true;
    locate(library, module, question, buffer, place);
}

struct cursor library_code(struct library *library, struct library_module *module, uint64_t offset,
                           uint64_t size, int64_t deadline_ns, struct buffer *buffer, const char **arch)
{
    if (!module->code.stamp && !module->code_sought)
        download(library, DOWNLOAD_EXECUTABLE, bytes_of(&module->names.facts.id), deadline_ns, &module->code);
    module->code_sought = true;
    struct question question = module->question;
    question.kind = ASK_CODE;
    question.stamp = module->code.stamp;
    question.shared_stamp = 0;
    question.size = (uint16_t)LESSER(size, UINT16_MAX);
    question.offset = offset;
    struct cursor answer =
        question.stamp ? ask(library, &question, (struct question_paths){.file = module->code.path}, buffer)
                       : cursor_over("", 0);
    *arch = cursor_string(&answer);
    return answer;
}

bool library_source(struct library *library, const struct library_module *module, const char *file,
                    int64_t deadline_ns, char path[PATH_MAX])
{
    return source_file_find(&library->index, &module->names, file, path) ||
           (*file == '/' && downloads_get(&library->downloads, DOWNLOAD_SOURCE,
                                          bytes_of(&module->names.facts.id), file, deadline_ns, path));
}

const char *library_demangle(struct library *library, const char *name, struct buffer *buffer)
{
    if (!library || !name_is_mangled(name) || strlen(name) > ANSWER_TEXT_MAX)
        return name;
    if (!recall(library, wire_text(name), buffer)) {
        pthread_mutex_lock(&library->reading);
        if (reader_link_ask(&library->reader, &(struct question){.kind = ASK_DEMANGLED},
                            (struct question_paths){.file = name}, buffer) == -EBADMSG)
            buffer_append(buffer, name, strlen(name) + 1);
        pthread_mutex_unlock(&library->reading);
        remember(library, wire_text(name), buffer);
    }
    return buffer->size ? buffer_text(buffer) : name;
}
