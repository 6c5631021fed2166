#include "agent/linux/bpf/loader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/linux/bpf/bare_program.h"
#include "agent/linux/locked_memory.h"
#include "common/arena.h"
#include "common/log.h"

enum {
    LOG_LINES = 20
};

struct bpf_object *bpf_loader_open(const char *name, const void *bytes, size_t size, struct error *error)
{
    libbpf_set_print(NULL);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name);
    struct bpf_object *object = bpf_object__open_mem(bytes, size, &options);
    if (!object)
        error_write(error, "cannot open the BPF object: %m");
    return object;
}

static void log_tail(char *log)
{
    char *start = log + strlen(log);
    for (int lines = 0; start > log && lines <= LOG_LINES; lines += *start == '\n')
        start--;
    for (const char *line; (line = strsep(&start, "\n"));)
        if (*line)
            log_info("verifier: %s", line);
}

int bpf_loader_load(struct bpf_object *object, struct error *error)
{
    struct arena log;
    if (arena_map(&log, BPF_LOG_BYTES) < 0)
        return error_set(error, ENOMEM, "no memory for the verifier's log");
    struct bpf_program *program;
    bpf_object__for_each_program (program, object)
        bpf_program__set_log_buf(program, (char *)log.block, log.size - 1);
    bool diverted = locked_memory_divert();
    int result = bpf_object__load(object);
    locked_memory_end_diversion(diverted);
    if (result < 0 && log.block[0]) {
        log_tail((char *)log.block);
        error_write(error, "the kernel's verifier refused the program");
    } else if (result < 0) {
        error_write(error, "cannot load the program: %s", strerror(-result));
    }
    arena_unmap(&log);
    return result;
}

uint64_t bpf_loader_map_bytes(const struct bpf_object *object)
{
    uint64_t bytes = 0;
    const struct bpf_map *map;
    bpf_object__for_each_map (map, object)
        bytes += bare_map_bytes(bpf_map__fd(map));
    return bytes;
}
