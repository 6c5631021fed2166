#include "agent/linux/bpf/bare_program.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/linux/bpf/blank.h"
#include "agent/linux/locked_memory.h"
#include "agent/linux/small_file.h"
#include "common/text.h"

static int create(enum bpf_cmd command, union bpf_attr *attr)
{
    bool diverted = locked_memory_divert();
    int fd = (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
    locked_memory_end_diversion(diverted);
    return fd;
}

int bare_map_create(const char *name, enum bpf_map_type type, size_t key_bytes, size_t value_bytes,
                    uint32_t entries)
{
    union bpf_attr attr;
    memset(&attr, 0, sizeof(attr));
    attr.map_type = type;
    attr.key_size = (uint32_t)key_bytes;
    attr.value_size = (uint32_t)value_bytes;
    attr.max_entries = entries;
    text_copy(attr.map_name, sizeof(attr.map_name), name);
    return create(BPF_MAP_CREATE, &attr);
}

int bare_program_load(const struct bare_program *program, void *scratch)
{
    size_t count = (size_t)(program->code_end - program->code) / sizeof(struct bpf_insn);
    struct bpf_insn *code = memcpy(scratch, program->code, count * sizeof(*code));
    for (struct bpf_insn *at = code; at + 1 < code + count; at++) {
        if (at->code != (BPF_LD | BPF_IMM | BPF_DW) || at[1].imm != BLANK_MARK)
            continue;
        uint64_t value = program->blanks[at->imm];
        at->src_reg = (size_t)at->imm < program->map_count ? BPF_PSEUDO_MAP_FD : 0;
        at[0].imm = (int32_t)value;
        at[1].imm = (int32_t)(value >> 32);
    }
    union bpf_attr attr;
    memset(&attr, 0, sizeof(attr));
    attr.prog_type = program->type;
    attr.attach_btf_id = program->tracepoint_type;
    attr.expected_attach_type = program->tracepoint_type ? BPF_TRACE_RAW_TP : 0;
    attr.insns = (uintptr_t)code;
    attr.insn_cnt = (uint32_t)count;
    attr.license = (uintptr_t) "Dual BSD/GPL";
    text_copy(attr.prog_name, sizeof(attr.prog_name), program->name);
    return create(BPF_PROG_LOAD, &attr);
}

uint64_t bare_map_bytes(int fd)
{
    char text[512];
    file_read(text, sizeof(text), "/proc/self/fdinfo/%d", fd);
    const char *line = strstr(text, "memlock:");
    return line ? strtoull(line + strlen("memlock:"), NULL, 10) : 0;
}
