/* Usage: bpf_burn NAME SECONDS
 * Loads a BPF program of that name, prints a line, waits for the end of standard input, runs the program for
 * that much CPU time, and unloads it. It is never attached to anything. */
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

enum {
    INSTRUCTIONS = 3000
};

int main(int argc, char **argv)
{
    static struct bpf_insn code[INSTRUCTIONS];
    static union bpf_attr load;
    static union bpf_attr run;
    if (argc != 3)
        return 2;
    code[0] = (struct bpf_insn){.code = BPF_LDX | BPF_W | BPF_MEM, .src_reg = 1};
    for (int i = 1; i < INSTRUCTIONS - 1; i++)
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3};
    code[INSTRUCTIONS - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insns = (uintptr_t)code;
    load.insn_cnt = INSTRUCTIONS;
    load.license = (uintptr_t) "GPL";
    snprintf(load.prog_name, sizeof(load.prog_name), "%s", argv[1]);
    long fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
    if (fd < 0) {
        perror("load");
        return 1;
    }
    puts("loaded");
    fflush(stdout);
    getchar();

    char packet[64] = {0};
    while (thread_seconds() < strtod(argv[2], NULL)) {
        run = (union bpf_attr){
            .test = {
                .prog_fd = fd, .data_in = (uintptr_t)packet, .data_size_in = sizeof(packet), .repeat = 500}};
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)) < 0) {
            perror("run");
            return 1;
        }
    }
    return 0;
}
