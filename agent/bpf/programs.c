#include "agent/bpf/programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/text.h"

enum {
    FUNCTIONS_MAX = 256 /* the kernel's BPF_MAX_SUBPROGS */
};

static void visit_program(int fd, kernel_range_visitor *visit, void *context)
{
    uint64_t starts[FUNCTIONS_MAX] = {0};
    uint32_t sizes[FUNCTIONS_MAX] = {0};
    struct bpf_prog_info info = {
        .nr_jited_ksyms = FUNCTIONS_MAX,
        .jited_ksyms = (uintptr_t)starts,
        .nr_jited_func_lens = FUNCTIONS_MAX,
        .jited_func_lens = (uintptr_t)sizes,
    };
    uint32_t info_size = sizeof(info);
    if (bpf_obj_get_info_by_fd(fd, &info, &info_size) < 0)
        return;
    char tag[2 * sizeof(info.tag) + 1];
    char name[64];
    text_to_hex(tag, info.tag, sizeof(info.tag));
    snprintf(name, sizeof(name), "bpf_prog_%s%s%.16s", tag, info.name[0] ? "_" : "", info.name);
    for (size_t i = 0; i < FUNCTIONS_MAX && starts[i]; i++)
        visit(context, &(struct kernel_range){.start = starts[i], .size = sizes[i], .name = name});
}

bool bpf_programs_listable(void)
{
    uint32_t id;
    return bpf_prog_get_next_id(0, &id) == 0 || errno == ENOENT;
}

bool bpf_programs_list(kernel_range_visitor *visit, void *context)
{
    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
        int fd = bpf_prog_get_fd_by_id(id);
        if (fd < 0)
            continue;
        visit_program(fd, visit, context);
        close(fd);
    }
    return errno == ENOENT;
}
