#include "agent/linux/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/linux/rights.h"
#include "agent/linux/small_file.h"
#include "common/clock.h"
#include "common/descriptor.h"
#include "common/text.h"

#define TICK_NS (10 * NS_PER_MS)
#define HOST_PID_NAMESPACE_INODE 0xeffffffcU /* PROC_PID_INIT_INO, fixed since Linux 3.8 */

bool procfs_comm(uint32_t pid, uint32_t tid, char comm[COMM_BYTES])
{
    char text[80];
    ssize_t size = file_read(text, sizeof(text), "/proc/%u/task/%u/comm", pid, tid);
    if (size <= 0)
        return false;
    text[size - 1] = '\0';
    text_copy(comm, COMM_BYTES, text);
    return true;
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
bool procfs_parse_mapping(char *line, struct mapping_record *mapping, bool with_data)
{
    char *range = lines_word(&line);
    bool is_data = !strchr(lines_word(&line), 'x');
    if (is_data && !with_data)
        return false;
    *mapping = (struct mapping_record){.start = strtoull(range, &range, 16), .is_data = is_data};
    mapping->size = strtoull(range + (*range == '-'), NULL, 16) - mapping->start;
    mapping->offset = strtoull(line, &line, 16);
    mapping->major = (uint32_t)strtoul(line, &line, 16);
    mapping->minor = (uint32_t)strtoul(line + (*line == ':'), &line, 16);
    mapping->inode = strtoull(line, &line, 10);
    mapping->path = line + strspn(line, " ");
    return true;
}

void procfs_visit_maps(uint32_t pid, uint32_t tid, struct maps_visit *visit)
{
    struct lines lines;
    struct mapping_record mapping;
    char *line;
    lines_open(&lines, "/proc/%u/task/%u/maps", pid, tid);
    for (visit->lines = 0; (line = lines_next(&lines)) && visit->lines++ < visit->lines_max;)
        if (procfs_parse_mapping(line, &mapping, visit->with_data) && !visit->visit(visit->context, &mapping))
            break;
    visit->whole = !line && !lines.failed;
    lines_close(&lines);
}

void procfs_mappings(uint32_t pid, uint32_t tid,
                     bool (*visit)(void *context, const struct mapping_record *mapping), void *context)
{
    procfs_visit_maps(pid, tid,
                      &(struct maps_visit){.visit = visit, .context = context, .lines_max = MAPS_LINES_MAX});
}

int procfs_open_memory(uint32_t tid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%u/mem", tid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Gives the line's last number, and returns how many it has. */
static size_t last_number(char *line, uint32_t *number)
{
    size_t count = 0;
    for (const char *word; *(word = lines_word(&line)); count++)
        *number = (uint32_t)strtoul(word, NULL, 10);
    return count;
}

/* The last of `Uid` is the one for files. A kernel without PID namespaces has no `NStgid`. */
bool procfs_identity(uint32_t tid, struct process_identity *identity)
{
    struct lines lines;
    bool found = false;
    *identity = (struct process_identity){0};
    lines_open(&lines, "/proc/%u/status", tid);
    for (char *line; (line = lines_next(&lines));) {
        const char *key = lines_word(&line);
        if (strcmp(key, "Uid:") == 0)
            found = last_number(line, &identity->uid);
        else if (strcmp(key, "Tgid:") == 0 || strcmp(key, "NStgid:") == 0)
            identity->nested = last_number(line, &identity->own_pid) > 1;
    }
    lines_close(&lines);
    return found;
}

bool procfs_status(uint32_t pid, struct process_status *status)
{
    enum field { /* from the state on */
        FLAGS = 6,
        USER_TIME = 11,
        SYSTEM_TIME,
        START_TIME = 19,
        VIRTUAL_BYTES,
        RESIDENT_PAGES,
        FIELDS,
    };
    enum {
        FORKED_NOT_EXECED = 0x40,
        KERNEL_THREAD = 0x200000,
    };
    char text[512];
    uint64_t fields[FIELDS];
    file_read(text, sizeof(text), "/proc/%u/stat", pid);
    const char *name = strchr(text, '(');
    char *rest = strrchr(text, ')');
    if (!name || !rest)
        return false;
    *rest++ = '\0';
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = strtoull(lines_word(&rest), NULL, 10);
    *status =
        (struct process_status){.started_ticks = fields[START_TIME],
                                .cpu_ticks = (uint32_t)(fields[USER_TIME] + fields[SYSTEM_TIME]),
                                .rss_kb = (uint32_t)(fields[RESIDENT_PAGES] * ((size_t)getpagesize() / KIB)),
                                .is_kernel_thread = fields[FLAGS] & KERNEL_THREAD,
                                .has_memory = fields[VIRTUAL_BYTES],
                                .is_fork = fields[FLAGS] & FORKED_NOT_EXECED};
    text_copy(status->comm, sizeof(status->comm), name + 1);
    return true;
}

uint64_t procfs_ticks(void)
{
    return (uint64_t)(clock_ns(CLOCK_BOOTTIME) / TICK_NS);
}

int64_t procfs_age_ns(uint32_t pid)
{
    struct process_status status;
    uint64_t now_ticks = procfs_ticks();
    return procfs_status(pid, &status)
               ? (int64_t)(now_ticks - LESSER(status.started_ticks, now_ticks)) * TICK_NS
               : 0;
}

long procfs_oom_kills(void)
{
    struct lines lines;
    const char *count = NULL;
    lines_open(&lines, "/proc/vmstat");
    for (const char *line; !count && (line = lines_next(&lines));)
        count = text_after(line, "oom_kill ");
    lines_close(&lines);
    return count ? strtol(count, NULL, 10) : -1;
}

static void visit_numbers(const char *path, bool (*visit)(void *context, uint32_t pid), void *context)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        uint32_t pid = (uint32_t)strtoul(entry->d_name, NULL, 10);
        if (pid && !visit(context, pid))
            break;
    }
    closedir(folder);
}

void procfs_processes(bool (*visit)(void *context, uint32_t pid), void *context)
{
    visit_numbers("/proc", visit, context);
}

void procfs_threads(uint32_t pid, bool (*visit)(void *context, uint32_t tid), void *context)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%u/task", pid);
    visit_numbers(path, visit, context);
}

char procfs_thread_state(uint32_t pid, uint32_t tid)
{
    char text[64];
    file_read(text, sizeof(text), "/proc/%u/task/%u/stat", pid, tid);
    const char *name_end = strrchr(text, ')');
    return (char)(name_end && name_end[1] ? name_end[2] : 0);
}

/* NUMBER:CONTROLLERS:PATH */
bool procfs_cgroup(uint32_t pid, uint32_t tid, const char *controller, char *path, size_t capacity)
{
    struct lines lines;
    bool found = false;
    lines_open(&lines, "/proc/%u/task/%u/cgroup", pid, tid);
    for (char *line; !found && (line = lines_next(&lines));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        found = line && text_list_has(controllers, ',', controller) && text_copy(path, capacity, line);
    }
    lines_close(&lines);
    return found;
}

uint64_t procfs_pss_bytes(int pid)
{
    struct lines lines;
    uint64_t bytes = 0;
    bool in_ring = false;
    lines_open(&lines, "/proc/%d/smaps", pid);
    for (const char *line; (line = lines_next(&lines));) {
        const char *size = text_after(line, "Pss:");
        if (size) {
            bytes += in_ring ? 0 : strtoull(size, NULL, 10) * KIB;
            in_ring = false;
        } else if (*line < 'A' || *line > 'Z') {
            in_ring = strstr(line, "[perf_event]");
        }
    }
    lines_close(&lines);
    return bytes;
}

bool procfs_sees_host_pids(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) < 0 || status.st_ino == HOST_PID_NAMESPACE_INODE;
}

bool procfs_sees_other_users(void)
{
    return rights_capable(CAPABILITY(SYS_PTRACE)) && access("/proc/self/maps", R_OK) == 0;
}

static bool look_for_vdso(void *found, const struct mapping_record *mapping)
{
    if (strcmp(mapping->path, "[vdso]") != 0)
        return true;
    *(struct mapping_record *)found = *mapping;
    return false;
}

int procfs_copy_vdso(uint32_t tid, bool is_narrow)
{
    struct mapping_record vdso = {0};
    procfs_mappings(tid, tid, look_for_vdso, &vdso);
    int memory = vdso.size && is_narrow == (vdso.start <= UINT32_MAX) ? procfs_open_memory(tid) : -1;
    int copy = memory >= 0 ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    char bytes[1024];
    for (uint64_t at = 0; copy >= 0 && at < vdso.size; at += sizeof(bytes))
        if (pread(memory, bytes, sizeof(bytes), (off_t)(vdso.start + at)) != sizeof(bytes) ||
            file_write_all(copy, bytes, sizeof(bytes)) < 0)
            file_close(&copy);
    file_close(&memory);
    return copy;
}
