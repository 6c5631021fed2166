/* Usage: bare_xdp INSTRUCTIONS IDLE_SECONDS BUSY_SECONDS
 * Loads an XDP program, waits, keeps the kernel busy with it for that much CPU time, and ends. It uses only
 * what Linux 4.14 has, and unlike libbpf it leaves RLIMIT_MEMLOCK alone. Prints the program's tag. */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

static union bpf_attr attr;

static int call(int command)
{
    long result = syscall(SYS_bpf, command, &attr, sizeof(attr));
    if (result < 0) {
        perror("bare_xdp");
        exit(1);
    }
    memset(&attr, 0, sizeof(attr));
    return (int)result;
}

static int load(size_t count)
{
    static struct bpf_insn code[BPF_MAXINSNS];
    for (size_t i = 0; i < count; i++)
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_X};
    code[0] = (struct bpf_insn){.code = BPF_ALU | BPF_MOV | BPF_K, .imm = XDP_DROP};
    code[count - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    attr.prog_type = BPF_PROG_TYPE_XDP;
    attr.insns = (uintptr_t)code;
    attr.insn_cnt = (uint32_t)count;
    attr.license = (uintptr_t) "GPL";
    return call(BPF_PROG_LOAD);
}

static void print_tag(int program)
{
    static struct bpf_prog_info info;
    attr.info.bpf_fd = (uint32_t)program;
    attr.info.info_len = sizeof(info);
    attr.info.info = (uintptr_t)&info;
    call(BPF_OBJ_GET_INFO_BY_FD);
    for (size_t i = 0; i < sizeof(info.tag); i++)
        printf("%02x", info.tag[i]);
    puts("");
    fflush(stdout);
}

int main(int argc, char **argv)
{
    size_t count = argc == 4 ? strtoul(argv[1], NULL, 10) : 0;
    if (count < 2 || count > BPF_MAXINSNS)
        return 2;
    int program = load(count);
    print_tag(program);
    usleep((useconds_t)(1e6 * strtod(argv[2], NULL)));
    static char packet[64];
    for (double until = thread_seconds() + strtod(argv[3], NULL); thread_seconds() < until;) {
        attr.test.prog_fd = (uint32_t)program;
        attr.test.data_in = (uintptr_t)packet;
        attr.test.data_size_in = sizeof(packet);
        attr.test.repeat = 2000;
        call(BPF_PROG_TEST_RUN);
    }
    return 0;
}
