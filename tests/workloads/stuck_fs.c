/* stuck_fs FOLDER PROGRAM: mounts a FUSE file system whose one file, `stuck`, is that program. SIGUSR1 has it
 * take requests and answer none, which not even SIGKILL gets their senders out of. SIGUSR2 has it answer
 * again. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    FILE_NODE = 2,
    HELD_MAX = 256,
    READ_BYTES_MAX = 1 << 20,
};

struct request {
    struct fuse_in_header header;
    union {
        struct fuse_read_in read;
        char name[16384];
    };
};

static volatile sig_atomic_t is_stuck;
static struct request held[HELD_MAX];
static char content[READ_BYTES_MAX];
static int channel;
static int program;

static void take_signal(int number)
{
    is_stuck = number == SIGUSR1;
}

static void reply(const struct request *request, int error, const void *body, size_t size)
{
    struct fuse_out_header header = {(uint32_t)(sizeof(header) + size), -error, request->header.unique};
    if (writev(channel, (struct iovec[]){{&header, sizeof(header)}, {(void *)body, size}}, 2) < 0 &&
        errno != ENOENT)
        perror("stuck_fs");
}

static struct fuse_attr describe(uint64_t node)
{
    uint64_t size = node == FILE_NODE ? (uint64_t)lseek(program, 0, SEEK_END) : 0;
    return (struct fuse_attr){
        .ino = node, .size = size, .mode = (node == FILE_NODE ? S_IFREG : S_IFDIR) | 0755, .nlink = 1};
}

/* Nothing but content may be cached, so each look at the file comes here. */
static void answer(const struct request *request)
{
    switch (request->header.opcode) {
    case FUSE_INIT:
        reply(request, 0,
              &(struct fuse_init_out){
                  .major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION, .max_write = 4096},
              sizeof(struct fuse_init_out));
        break;
    case FUSE_LOOKUP:
        if (strcmp(request->name, "stuck") == 0)
            reply(request, 0, &(struct fuse_entry_out){.nodeid = FILE_NODE, .attr = describe(FILE_NODE)},
                  sizeof(struct fuse_entry_out));
        else
            reply(request, ENOENT, NULL, 0);
        break;
    case FUSE_GETATTR:
        reply(request, 0, &(struct fuse_attr_out){.attr = describe(request->header.nodeid)},
              sizeof(struct fuse_attr_out));
        break;
    case FUSE_OPEN:
        reply(request, 0, &(struct fuse_open_out){.open_flags = FOPEN_KEEP_CACHE},
              sizeof(struct fuse_open_out));
        break;
    case FUSE_READ:
        reply(request, 0, content,
              (size_t)pread(program, content, request->read.size, (off_t)request->read.offset));
        break;
    case FUSE_FLUSH:
    case FUSE_RELEASE:
        reply(request, 0, NULL, 0);
        break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        break;
    default:
        reply(request, ENOSYS, NULL, 0);
    }
}

int main(int argc, char **argv)
{
    char options[128];
    channel = open("/dev/fuse", O_RDWR);
    program = argc == 3 ? open(argv[2], O_RDONLY) : -1;
    snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", channel);
    if (channel < 0 || program < 0 || mount("stuck", argv[1], "fuse", 0, options) < 0) {
        perror("stuck_fs");
        return 1;
    }
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = take_signal}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = take_signal}, NULL);
    puts("mounted");
    fflush(stdout);
    for (size_t count = 0; count < HELD_MAX;) {
        if (read(channel, &held[count], sizeof(*held)) > 0)
            count++;
        else if (errno == ENODEV)
            break;
        for (; !is_stuck && count; count--)
            answer(&held[count - 1]);
    }
    return 0;
}
