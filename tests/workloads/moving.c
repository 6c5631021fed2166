/* Usage: moving ACT SECONDS [ARGUMENT]
 *
 * Runs code in anonymous memory. Before each run and at the end, it prints its id and the address, and waits
 * for a line.
 *   remap, copy      moves its own code there, by mremap or by mapping over it, and works in `hot`
 *   library PATH     the same for a library's code, and runs its main
 *   successor PATH   unloads the library, and runs a loop of its own making where that one's main was
 *   jit [NAME...]    runs a loop at one address, under each name in turn in its perf-PID.map, or under none
 */
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

#define ANY (PROT_READ | PROT_WRITE | PROT_EXEC)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

/* It counts down from 2^21, in a frame of its own. */
#ifdef __x86_64__
static const uint8_t loop[] = {0x55, 0x48, 0x89, 0xe5, 0xb9, 0,    0,   0x20,
                               0,    0xff, 0xc9, 0x75, 0xfc, 0x5d, 0xc3};
#else
static const uint32_t loop[] = {0xa9bf7bfd, 0x910003fd, 0x52a00400, 0x71000400,
                                0x54ffffe1, 0xa8c17bfd, 0xd65f03c0};
#endif

struct text {
    char *inside;
    char *start;
    size_t size;
};

static double seconds;

static void require(int condition)
{
    if (!condition)
        abort();
}

static void pause_for_test(const void *code)
{
    printf("%d %lx\n", getpid(), (unsigned long)code);
    fflush(stdout);
    getchar();
}

static int look_for_text(struct dl_phdr_info *file, size_t size, void *context)
{
    (void)size;
    struct text *text = context;
    uintptr_t page = (uintptr_t)getpagesize();
    for (const ElfW(Phdr) *segment = file->dlpi_phdr; segment < file->dlpi_phdr + file->dlpi_phnum;
         segment++) {
        uintptr_t start = file->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD || (uintptr_t)text->inside - start >= segment->p_memsz)
            continue;
        text->start = text->inside - ((uintptr_t)text->inside - (start & -page));
        text->size = (start % page + segment->p_memsz + page - 1) & -page;
    }
    return 0;
}

static struct text text_around(void *function)
{
    struct text text = {.inside = function};
    dl_iterate_phdr(look_for_text, &text);
    return text;
}

/* It is run from the spare copy, so it uses nothing but its arguments. */
static WORK __attribute__((no_stack_protector)) void
copy_back(char *start, const volatile char *spare, size_t size, int (*unmap)(void *, size_t),
          void *(*map)(void *, size_t, int, int, int, off_t))
{
    unmap(start, size);
    map(start, size, ANY, ANONYMOUS | MAP_FIXED, -1, 0);
    for (size_t i = 0; i < size; i++)
        start[i] = spare[i];
}

static void move(struct text text, int by_remap)
{
    char *spare = mmap(NULL, text.size, ANY, ANONYMOUS, -1, 0);
    memcpy(spare, text.start, text.size);
    __builtin___clear_cache(spare, spare + text.size);
    if (by_remap) {
        require(mremap(spare, text.size, text.size, MREMAP_FIXED | MREMAP_MAYMOVE, text.start) == text.start);
    } else {
        __typeof__(copy_back) *copy = (void *)(spare + ((char *)copy_back - text.start));
        copy(text.start, spare, text.size, dlsym(RTLD_DEFAULT, "munmap"), dlsym(RTLD_DEFAULT, "mmap"));
    }
    require(mprotect(text.start, text.size, PROT_READ | PROT_EXEC) == 0);
}

static WORK void hot(void)
{
    SPIN_FOR(seconds);
}

static WORK void middle(void)
{
    hot();
}

static WORK void run_loop(char *code)
{
    memcpy(code, loop, sizeof(loop));
    __builtin___clear_cache(code, code + sizeof(loop));
    for (double until = thread_seconds() + seconds; thread_seconds() < until;)
        ((void (*)(void))code)();
}

static void act_with_library(const char *act, const char *path, const char *span)
{
    void *library = dlopen(path, RTLD_NOW);
    require(library != NULL);
    int (*entry)(int, const char **) = dlsym(library, "main");
    struct text text = text_around(entry);
    if (strcmp(act, "library") == 0) {
        move(text, 1);
        pause_for_test(entry);
        entry(2, (const char *[]){path, span});
        return;
    }
    dlclose(library);
    require(mmap(text.start, text.size, ANY, ANONYMOUS | MAP_FIXED, -1, 0) == text.start);
    pause_for_test(entry);
    run_loop(text.inside);
}

static WORK void act_jit(char **names)
{
    char path[32];
    char *code = mmap(NULL, sizeof(loop), ANY, ANONYMOUS, -1, 0);
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = *names ? fopen(path, "w") : NULL;
    do {
        if (map) {
            fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof(loop), *names++);
            fflush(map);
        }
        pause_for_test(code);
        run_loop(code);
    } while (*names);
}

int main(int count, char **arguments)
{
    require(count >= 3);
    const char *act = arguments[1];
    seconds = strtod(arguments[2], NULL);
    if (strcmp(act, "jit") == 0) {
        act_jit(arguments + 3);
    } else if (count == 4) {
        act_with_library(act, arguments[3], arguments[2]);
    } else {
        move(text_around(main), strcmp(act, "remap") == 0);
        pause_for_test(main);
        middle();
    }
    pause_for_test(NULL);
    return 0;
}
