/* Usage: storms ACT [ARGUMENT...]
 *
 * Acts that make work for a profiler. Each prints a line once it is under way, and never ends.
 *   hoard COUNT FOLDER|-  holds so many executable mappings, of files or anonymous, and adds 50 a second
 *   among COUNT LIBRARY   loads the library in the middle of so many mappings, and runs its main
 *   load LIBRARY          loads it, runs its main, unloads it and marks it as changed, over and over
 *   swap FILE FILE        maps the two in turn at one address, and runs only the first
 *   deep                  works at the bottom of a deep stack
 *   map, protect, rename, fork, exec   does that as fast as it can */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

#define CODE (PROT_READ | PROT_EXEC)

static size_t page;

static void announce(void)
{
    puts("begun");
    fflush(stdout);
}

static char *map(char *address, size_t size, int protection, int fd)
{
    int flags = MAP_PRIVATE | (address ? MAP_FIXED : 0) | (fd < 0 ? MAP_ANONYMOUS : 0);
    char *mapped = mmap(address, size, protection, flags, fd, 0);
    if (mapped == MAP_FAILED) {
        perror("mmap");
        exit(1);
    }
    return mapped;
}

/* The page after it keeps the kernel from merging it with the next. */
static void add_mapping(const char *folder, int number)
{
    int fd = -1;
    if (strcmp(folder, "-") != 0) {
        char path[4096];
        snprintf(path, sizeof(path), "%s/code-%d", folder, number);
        fd = open(path, O_RDONLY | O_CREAT, 0600);
    }
    map(map(NULL, 2 * page, PROT_NONE, -1), page, CODE, fd);
    if (fd >= 0)
        close(fd);
}

static WORK void hoarding(void)
{
    SPIN_FOR(0.02);
}

static void hoard(int count, const char *folder)
{
    for (int number = 0;; number++) {
        add_mapping(folder, number);
        if (number == count)
            announce();
        if (number >= count)
            hoarding();
    }
}

static void among(int count, const char *path)
{
    void *library = NULL;
    for (int number = 0; number < count; number++) {
        add_mapping("-", number);
        if (number == count / 2)
            library = dlopen(path, RTLD_NOW);
    }
    int (*entry)(int, const char **) = library ? dlsym(library, "main") : NULL;
    announce();
    if (entry)
        entry(2, (const char *[]){path, "600"});
}

static void load(const char *path)
{
    for (announce();;) {
        void *library = dlopen(path, RTLD_NOW);
        int (*entry)(int, const char **) = library ? dlsym(library, "main") : NULL;
        if (!entry)
            exit(1);
        entry(2, (const char *[]){path, "0.02"});
        dlclose(library);
        utimensat(AT_FDCWD, path, (struct timespec[]){{0}, {.tv_sec = 1, .tv_nsec = clock() % 1000000000}},
                  0);
    }
}

static WORK void descend(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth)
        descend(depth - 1);
    else
        SPIN(100000);
}

static void swap(const char *run_path, const char *decoy_path)
{
    int run = open(run_path, O_RDONLY);
    int decoy = open(decoy_path, O_RDONLY);
    char *code = map(NULL, page, CODE, run);
    for (announce();;) {
        map(code, page, CODE, run);
        ((void (*)(void))code)();
        for (int i = 0; i < 4; i++)
            map(code, page, CODE, decoy);
    }
}

static WORK void storming(const char *act, char *code, unsigned turn)
{
    if (strcmp(act, "map") == 0) {
        map(code + turn % 4096 * 2 * page, page, CODE, -1);
    } else if (strcmp(act, "protect") == 0) {
        mprotect(code, page, turn % 2 ? CODE : PROT_READ);
    } else if (strcmp(act, "rename") == 0) {
        prctl(PR_SET_NAME, "storms");
    } else if (strcmp(act, "deep") == 0) {
        descend(60 + (int)(turn % 60));
    } else if (fork()) {
        wait(NULL);
    } else {
        if (strcmp(act, "exec") == 0)
            execl("/proc/self/exe", "storms", NULL);
        _exit(0);
    }
}

int main(int count, char **arguments)
{
    page = (size_t)getpagesize();
    if (count == 4 && strcmp(arguments[1], "hoard") == 0)
        hoard((int)strtol(arguments[2], NULL, 10), arguments[3]);
    if (count == 4 && strcmp(arguments[1], "among") == 0)
        among((int)strtol(arguments[2], NULL, 10), arguments[3]);
    if (count == 4 && strcmp(arguments[1], "swap") == 0)
        swap(arguments[2], arguments[3]);
    if (count == 3 && strcmp(arguments[1], "load") == 0)
        load(arguments[2]);
    if (count != 2)
        return 2;
    char *code = map(NULL, 8192 * page, PROT_NONE, -1);
    announce();
    for (unsigned turn = 0;; turn++)
        storming(arguments[1], code, turn);
}
