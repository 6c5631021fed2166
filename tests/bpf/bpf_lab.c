/* Usage: bpf_lab [COMMAND ARGUMENT...]...
 * Loads, attaches, runs and closes BPF programs. Commands act on the program that was loaded last. After
 * those of the command line come those of standard input, one a line. Each is answered by a line with a
 * number. */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base.h"
#include "tests/workloads/spin.h"

EMBED_FILE(filter_object, "build/generated/filter.bpf.o");

#define TCX_INGRESS 46 /* headers before Linux 6.6 lack it */

static int program = -1;
static int link_fd = -1;
static struct bpf_object *object; /* of the program, if it is one of filter.bpf.c's */

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static long id_of(int fd)
{
    struct bpf_prog_info info = {0};
    return fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}) < 0 ? -1 : (long)info.id;
}

/* load NAME: one of filter.bpf.c's. jump_away comes with jumped_to. */
static long load(char **arguments)
{
    bool jumps = strcmp(arguments[0], "jump_away") == 0;
    struct bpf_program *each;
    object = bpf_object__open_mem(filter_object, (size_t)(filter_object_end - filter_object), NULL);
    bpf_object__for_each_program (each, object)
        bpf_program__set_autoload(each,
                                  strcmp(bpf_program__name(each), jumps ? "jumped_to" : arguments[0]) == 0 ||
                                      strcmp(bpf_program__name(each), arguments[0]) == 0);
    if (bpf_object__load(object) < 0)
        return -1;
    int target = bpf_program__fd(bpf_object__find_program_by_name(object, "jumped_to"));
    if (jumps &&
        bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, "chain"), &(int){0}, &target, 0) < 0)
        return -1;
    return id_of(program = bpf_program__fd(bpf_object__find_program_by_name(object, arguments[0])));
}

/* Each instruction but the first is one machine instruction too. No line information if `line_every` is 0. */
static int make_program(const char *name, uint32_t count, uint32_t line_every, const char *source, int salt)
{
    struct bpf_insn *code = calloc(count, sizeof(*code));
    struct bpf_line_info *lines = calloc(count, sizeof(*lines));
    struct btf *btf = btf__new_empty();
    int prototype = btf__add_func_proto(btf, btf__add_int(btf, "int", 4, BTF_INT_SIGNED));
    struct bpf_func_info function = {0, btf__add_func(btf, name, BTF_FUNC_STATIC, prototype)};
    struct bpf_line_info line = {0, btf__add_str(btf, "made.c"), btf__add_str(btf, source), 0};
    LIBBPF_OPTS(bpf_prog_load_opts, options);
    for (uint32_t i = 0; i < count; i++) {
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_X};
        line.insn_off = i;
        line.line_col = (options.line_info_cnt + 1) << 10;
        if (line_every && i % line_every == 0)
            lines[options.line_info_cnt++] = line;
    }
    code[0] = (struct bpf_insn){.code = BPF_ALU | BPF_MOV | BPF_K, .imm = salt};
    code[count - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
    if (line_every && btf__load_into_kernel(btf) == 0) {
        options.prog_btf_fd = btf__fd(btf);
        options.func_info = &function;
        options.func_info_cnt = 1;
        options.func_info_rec_size = sizeof(function);
        options.line_info = lines;
        options.line_info_rec_size = sizeof(*lines);
    }
    int fd = bpf_prog_load(BPF_PROG_TYPE_XDP, name, "GPL", code, count, &options);
    btf__free(btf);
    free(lines);
    free(code);
    return fd;
}

/* make NAME INSTRUCTIONS LINE_EVERY SOURCE */
static long make(char **arguments)
{
    object = NULL;
    return id_of(program =
                     make_program(arguments[0], number(arguments[1]), number(arguments[2]), arguments[3], 1));
}

/* storm NAME COUNT GAP_US: programs that all differ, named NAME_0 and so on, each closed at once. */
static long storm(char **arguments)
{
    for (int i = 0; i < number(arguments[1]); i++) {
        char name[64];
        snprintf(name, sizeof(name), "%s_%d", arguments[0], i);
        if (close(make_program(name, 4, 1, name, i)) < 0)
            return -1;
        if (number(arguments[2]))
            usleep(number(arguments[2]));
    }
    return 0;
}

static long close_program(char **arguments)
{
    (void)arguments;
    if (object)
        bpf_object__close(object);
    return object ? 0 : close(program);
}

static long address(char **arguments)
{
    (void)arguments;
    uint64_t start = 0;
    struct bpf_prog_info info = {.nr_jited_ksyms = 1, .jited_ksyms = (uintptr_t)&start};
    bpf_obj_get_info_by_fd(program, &info, &(uint32_t){sizeof(info)});
    return (long)(start & INT64_MAX);
}

static int run_times(long count)
{
    char packet[64] = {0};
    LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = packet, .data_size_in = sizeof(packet),
                .repeat = (int)count);
    return bpf_prog_test_run_opts(program, &options);
}

/* run COUNT */
static long run(char **arguments)
{
    return run_times(number(arguments[0]));
}

/* burn SECONDS: test runs, for that much CPU time. The kernel patches its code for each batch of them. */
static long burn(char **arguments)
{
    long count = 16;
    for (double until = thread_seconds() + strtod(arguments[0], NULL), began;
         (began = thread_seconds()) < until;) {
        if (run_times(count) < 0)
            return -1;
        count *= thread_seconds() - began < 0.03 ? 2 : 1;
    }
    return 0;
}

/* send INTERFACE SECONDS: packets, for that much CPU time. Uneven pauses keep them out of step with a timer.
 */
static long send_packets(char **arguments)
{
    struct sockaddr_ll to = {.sll_family = AF_PACKET, .sll_ifindex = (int)if_nametoindex(arguments[0])};
    char packet[64] = {[12] = 8};
    long sent = 0;
    unsigned seed = 1;
    int fd = socket(AF_PACKET, SOCK_RAW, 0);
    for (double until = thread_seconds() + strtod(arguments[1], NULL); thread_seconds() < until;) {
        for (int i = 0; i < 8; i++)
            sent += sendto(fd, packet, sizeof(packet), 0, (struct sockaddr *)&to, sizeof(to)) > 0;
        SPIN(rand_r(&seed) % 4000);
    }
    close(fd);
    return sent ? sent : -1;
}

/* attach xdp|generic|none|tc|xdp_link|tcx INTERFACE */
static long attach(char **arguments)
{
    const char *how = arguments[0];
    int ifindex = (int)if_nametoindex(arguments[1]);
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = ifindex, .attach_point = BPF_TC_EGRESS);
    LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program);
    if (strcmp(how, "tc") == 0)
        return bpf_tc_hook_create(&hook) < 0 ? -1 : bpf_tc_attach(&hook, &filter);
    if (strcmp(how, "xdp_link") == 0 || strcmp(how, "tcx") == 0)
        return link_fd = bpf_link_create(program, ifindex, how[0] == 'x' ? BPF_XDP : TCX_INGRESS, NULL);
    return bpf_xdp_attach(ifindex, strcmp(how, "none") == 0 ? -1 : program,
                          strcmp(how, "generic") == 0 ? XDP_FLAGS_SKB_MODE : 0, NULL);
}

static long unlink_program(char **arguments)
{
    (void)arguments;
    return close(link_fd);
}

/* sleep SECONDS */
static long rest(char **arguments)
{
    return usleep((useconds_t)(1e6 * strtod(arguments[0], NULL)));
}

/* exists ID: whether the kernel has that program. */
static long exists(char **arguments)
{
    uint32_t id = 0;
    bpf_prog_get_next_id(number(arguments[0]) - 1, &id);
    return id == (uint32_t)number(arguments[0]);
}

/* outlive SECONDS: closes the program, waits that long at most for its end, and answers in milliseconds. */
static long outlive(char **arguments)
{
    char id[24];
    snprintf(id, sizeof(id), "%ld", id_of(program));
    close_program(NULL);
    long waited = 0;
    for (; exists((char *[]){id}) && waited < 1000 * number(arguments[0]); waited += 20)
        usleep(20000);
    return waited;
}

/* Returns how many words it took. */
static int obey(char **words, int count)
{
    static const struct {
        const char *name;
        int arguments;
        long (*act)(char **arguments);
    } commands[] = {{"load", 1, load},       {"make", 4, make},
                    {"storm", 3, storm},     {"close", 0, close_program},
                    {"address", 0, address}, {"run", 1, run},
                    {"burn", 1, burn},       {"send", 2, send_packets},
                    {"attach", 2, attach},   {"unlink", 0, unlink_program},
                    {"sleep", 1, rest},      {"exists", 1, exists},
                    {"outlive", 1, outlive}};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(words[0], commands[i].name) != 0 || count <= commands[i].arguments)
            continue;
        long answer = commands[i].act(words + 1);
        if (answer < 0)
            break;
        printf("%s %ld\n", words[0], answer);
        fflush(stdout);
        return 1 + commands[i].arguments;
    }
    fprintf(stderr, "bpf_lab: %s failed: %s\n", words[0], strerror(errno));
    exit(1);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc;)
        i += obey(argv + i, argc - i);
    for (char line[512]; fgets(line, sizeof(line), stdin);) {
        char *words[8] = {""};
        int count = 0;
        for (char *word = strtok(line, " \n"); word && count < (int)COUNT_OF(words);
             word = strtok(NULL, " \n"))
            words[count++] = word;
        obey(words, count);
    }
    return 0;
}
