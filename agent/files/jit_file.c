#include "agent/files/jit_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/files/descriptors.h"
#include "agent/linux/procfs.h"
#include "agent/linux/small_file.h"
#include "common/clock.h"

#define CLOCK_SLACK_NS (2 * NS_PER_S) /* some file systems keep whole seconds */

struct jit_form {
    struct open_file *file;
    struct jit_owner owner;
    uint64_t accepted;
    struct stat status;
    uint64_t offset;
    ssize_t size;
    uint8_t bytes[8192];
};

FORM_FITS(struct jit_form);

/* O_PATH opens nothing, so a FIFO cannot block and a device's driver is not called. */
static int locate(int root_fd, uint32_t pid, struct stat *status)
{
    char name[32];
    snprintf(name, sizeof(name), "perf-%u.map", pid);
    int folder_fd = openat(root_fd, "tmp", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int fd = folder_fd < 0 ? -1 : openat(folder_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    file_close(&folder_fd);
    if (fd >= 0 && (fstat(fd, status) < 0 || !S_ISREG(status->st_mode) || status->st_nlink != 1))
        file_close(&fd);
    return fd;
}

/* Through the descriptor, so that it is the very file that was checked. Closes that one. */
static int open_located(int located_fd, bool acceptable)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", located_fd);
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK; /* or its owner's lease would hold the agent up */
    int fd = acceptable ? open(path, flags | O_NOATIME) : -1;
    if (acceptable && fd < 0)
        fd = open(path, flags);
    file_close(&located_fd);
    return fd;
}

static bool written_within(const struct stat *status, int64_t span_ns)
{
    int64_t now_s = clock_ns(CLOCK_REALTIME) / NS_PER_S;
    int64_t written_s = status->st_mtim.tv_sec;
    return written_s <= now_s + CLOCK_SLACK_NS / NS_PER_S &&
           written_s >= now_s - (span_ns + CLOCK_SLACK_NS) / NS_PER_S;
}

static int open_root(uint32_t tid, struct process_identity *identity)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%u/root", tid);
    int fd = tid ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd >= 0 && !procfs_identity(tid, identity))
        file_close(&fd);
    return fd;
}

static int open_for_process(const struct jit_owner *owner, uint64_t accepted, struct stat *status)
{
    struct process_identity identity = {0};
    int root_fd = open_root(owner->user.tid, &identity);
    size_t generation = 0;
    for (; root_fd < 0 && generation < COUNT_OF(owner->user.relatives); generation++)
        root_fd = open_root(owner->user.relatives[generation], &identity);
    /* An ancestor cannot tell which id the process had in a namespace. */
    bool has_ended = generation > 1;
    if (has_ended && (identity.nested || !owner->born_ns))
        file_close(&root_fd);
    int fd = root_fd < 0 ? -1 : locate(root_fd, has_ended ? owner->pid : identity.own_pid, status);
    file_close(&root_fd);
    if (fd < 0)
        return -1;
    int64_t age_ns = has_ended ? monotonic_ns() - owner->born_ns : procfs_age_ns(owner->pid);
    return open_located(fd, status->st_uid == identity.uid &&
                                (status->st_ino == accepted || written_within(status, age_ns)));
}

static int open_below(const char *root, uint32_t pid, struct stat *status)
{
    int root_fd = open(*root ? root : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = root_fd < 0 ? -1 : locate(root_fd, pid, status);
    file_close(&root_fd);
    return fd < 0 ? -1 : open_located(fd, status->st_uid == 0 || status->st_uid == geteuid());
}

static void open_job(void *argument)
{
    struct jit_form *form = argument;
    const struct jit_owner *owner = &form->owner;
    int *open_fd = &form->file->mapped.fd;
    int fd = owner->root ? open_below(owner->root, owner->pid, &form->status)
                         : open_for_process(owner, form->accepted, &form->status);
    if (fd >= 0) {
        file_close(open_fd);
        *open_fd = fd;
    }
    if (*open_fd >= 0 && fstat(*open_fd, &form->status) < 0)
        file_close(open_fd);
}

static struct jit_form *offer(struct files *files, uint32_t pid, int64_t born_ns)
{
    struct open_file *file =
        descriptors_entry(files, hash_word(hash_word(0, pid), (uint64_t)born_ns), SUBJECT_JIT_MAPS);
    struct jit_form *form = file ? descriptors_offer_spare(files, SUBJECT_JIT_MAPS) : NULL;
    if (form)
        form->file = file;
    return form;
}

bool files_open_jit_map(struct files *files, const struct jit_owner *owner, uint64_t accepted,
                        struct stat *status)
{
    struct jit_form *form = offer(files, owner->pid, owner->born_ns);
    if (!form)
        return false;
    form->owner = *owner;
    form->accepted = accepted;
    if (!workers_run(&files->workers, open_job, NULL) || form->file->mapped.fd < 0)
        return false;
    *status = form->status;
    form->file->in_use = form->file->mapped.on_root_fs =
        true; /* so it stays until it has been idle for a while */
    return true;
}

static void read_job(void *argument)
{
    struct jit_form *form = argument;
    form->size = pread(form->file->mapped.fd, form->bytes, (size_t)form->size, (off_t)form->offset);
}

struct cursor files_read_jit_map(struct files *files, uint32_t pid, int64_t born_ns, uint64_t offset,
                                 size_t size)
{
    struct jit_form *form = offer(files, pid, born_ns);
    if (form) {
        form->offset = offset;
        form->size = (ssize_t)LESSER(size, sizeof(form->bytes));
    }
    if (!form || !workers_run(&files->workers, read_job, NULL) || form->size < 0)
        return (struct cursor){.failed = true};
    return cursor_over(form->bytes, (size_t)form->size);
}
