#include "collector/debuginfo/reader.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "collector/debuginfo/demangle.h"
#include "collector/debuginfo/image.h"
#include "collector/debuginfo/reader_link.h"
#include "common/cursor.h"
#include "common/descriptor.h"

enum {
    OPEN_FILES_MAX = 192, /* each may take five descriptors */
    IDLE_MS = 600 * 1000,
    FILE_CPU_MS = 60 * 1000, /* for one question */
    NAME_CPU_MS = 200,
};

struct open_file {
    uint64_t key;
    uint64_t used; /* 0 while the slot is free */
    bool sound;
    struct image image;
};

struct reader {
    struct open_file files[OPEN_FILES_MAX];
    uint64_t questions;
    struct buffer question;
    struct buffer answer;
};

static void close_file(struct open_file *file)
{
    if (file->used)
        image_close(&file->image);
    file->used = 0;
}

static bool is_unchanged(int fd, uint64_t stamp)
{
    struct stat status;
    return fstat(fd, &status) == 0 && file_stamp(&status) == stamp;
}

static int open_stamped(const char *path, uint64_t stamp)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && !is_unchanged(fd, stamp))
        file_close(&fd);
    return fd;
}

static struct image *image_for(struct reader *reader, const struct question *question, const char *path,
                               const char *shared_path)
{
    uint64_t key = hash_word(hash_word(question->stamp, question->shared_stamp), question->module_kind);
    struct open_file *file = reader->files;
    for (struct open_file *other = reader->files; other < reader->files + OPEN_FILES_MAX; other++) {
        if (other->used && other->key == key) {
            other->used = reader->questions;
            return other->sound && is_unchanged(other->image.fd, question->stamp) ? &other->image : NULL;
        }
        file = other->used < file->used ? other : file;
    }
    close_file(file);
    int fd = open_stamped(path, question->stamp);
    if (fd < 0)
        return NULL;
    *file = (struct open_file){.key = key, .used = reader->questions};
    file->sound = image_open(&file->image, fd);
    if (file->sound)
        image_load(&file->image, question->module_kind, open_stamped(shared_path, question->shared_stamp));
    return file->sound ? &file->image : NULL;
}

static void append_text(struct buffer *answer, const char *text)
{
    buffer_append(answer, text, strnlen(text, ANSWER_TEXT_MAX));
    buffer_append(answer, "", 1);
}

/* 0 lifts the limit. Past it, the kernel ends the process. */
static void limit_cpu(int limit_ms)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {limit_ms / 1000, limit_ms % 1000 * 1000}}, NULL);
}

static void append_demangled(struct buffer *answer, const char *name)
{
    char plain[ANSWER_TEXT_MAX + 1];
    if (name_is_mangled(name)) {
        limit_cpu(NAME_CPU_MS);
        name = demangle(name, plain) ? plain : name;
    }
    append_text(answer, name);
}

static void append_frame(struct buffer *answer, const struct source_frame *frame)
{
    buffer_append(answer, &frame->line, sizeof(frame->line));
    append_demangled(answer, frame->name);
    if (*frame->file && *frame->file != '/' && *frame->folder == '/')
        buffer_print(answer, "%.*s/", ANSWER_TEXT_MAX, frame->folder);
    append_text(answer, frame->file);
}

static void answer_facts(struct buffer *answer, int fd)
{
    struct image image;
    if (image_open(&image, fd)) {
        struct buffer unit_ids = {0};
        struct file_facts facts = image_facts(&image, &unit_ids);
        buffer_append(answer, &facts, sizeof(facts));
        buffer_append(answer, unit_ids.bytes, unit_ids.size);
        buffer_free(&unit_ids);
    }
    image_close(&image);
}

static struct package package_for(struct reader *reader, const struct question *question, const char *path)
{
    if (!question->package_stamp)
        return (struct package){0};
    const struct image *image =
        image_for(reader, &(struct question){.stamp = question->package_stamp}, path, "");
    return (struct package){image ? image->elf : NULL, question->package_stamp};
}

static void answer_place(struct buffer *answer, struct image *image, const struct question *question,
                         struct package package)
{
    struct source_place place;
    struct place_answer head;
    image_place(image, question, package, &head, &place);
    buffer_append(answer, &head, sizeof(head));
    for (size_t i = 0; i < place.count; i++) {
        append_frame(answer, &place.frames[i]);
        if (question->with_checksums)
            *BUFFER_PUSH(answer, struct source_checksum) = source_lines_checksum(&place.frames[i]);
    }
}

static void answer_question(struct reader *reader)
{
    struct cursor cursor = cursor_over(reader->question.bytes, reader->question.size);
    struct question question;
    cursor_read(&cursor, &question, sizeof(question));
    const char *path = cursor_string(&cursor);
    const char *shared_path = cursor_string(&cursor);
    const char *package_path = cursor_string(&cursor);
    limit_cpu(FILE_CPU_MS);
    reader->questions++;
    reader_message_begin(&reader->answer);
    struct image *image;
    if (question.kind == ASK_DEMANGLED)
        append_demangled(&reader->answer, path);
    else if (question.kind == ASK_FACTS)
        answer_facts(&reader->answer, open_stamped(path, question.stamp));
    else if ((image = image_for(reader, &question, path, shared_path)) && question.kind == ASK_PLACE)
        answer_place(&reader->answer, image, &question, package_for(reader, &question, package_path));
    else if (image)
        image_code(image, &question, &reader->answer);
    limit_cpu(0);
}

/* It ends with the collector and not by the terminal's signals, and is the first to go if memory runs out. */
static void settle(void)
{
    closefrom(STDERR_FILENO + 1);
    prctl(PR_SET_NAME, "perfmote-reader");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGPROF, SIG_DFL);
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        file_write_all(fd, "1000", 4);
    file_close(&fd);
    elf_version(EV_CURRENT);
}

static void await_question(struct reader *reader)
{
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, IDLE_MS) != 0)
        return;
    for (size_t i = 0; i < OPEN_FILES_MAX; i++)
        close_file(&reader->files[i]);
    malloc_trim(0);
}

int reader_run(void)
{
    static struct reader reader;
    settle();
    do {
        await_question(&reader);
        if (!reader_message_receive(STDIN_FILENO, &reader.question))
            break;
        answer_question(&reader);
    } while (reader_message_send(STDIN_FILENO, &reader.answer));
    return EXIT_SUCCESS;
}
