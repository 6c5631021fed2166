/* Stands in for the sampler's loop and its socket. Its batches come from the real encoder and go through the
 * real link, and it ends a run in the steps that flush.c takes. */
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

#include "agent/pipeline/encode/encoder.h"
#include "agent/session/courier_link.h"
#include "common/clock.h"
#include "tests/sim/sim.h"

#define INTERVAL_NS (10 * NS_PER_S)
#define LOOK_NS (250 * NS_PER_MS)

enum stage {
    SAMPLING,
    DRAINING,
    PARKING,
    GONE,
};

static struct {
    struct encoder encoder;
    struct labels labels;
    struct books books;
    struct profile profile;
    struct courier_link link;
    enum stage stage;
    bool closed;
    bool patient;
    unsigned intervals_left;
    int64_t next_ns;
    int64_t limit_ns;
    size_t first;
    size_t count;
} sampler;

static struct message {
    size_t size;
    uint8_t bytes[BATCH_BYTES_MAX];
} messages[12];

DEFINE_FAKE(ssize_t, send, int fd, const void *bytes, size_t size, int flags)
{
    (void)flags;
    if (fd == COURIER_FD) {
        world_system_call();
        return (ssize_t)size;
    }
    errno = EAGAIN;
    if (sampler.count == COUNT_OF(messages))
        return -1;
    struct message *message = &messages[(sampler.first + sampler.count++) % COUNT_OF(messages)];
    memcpy(message->bytes, bytes, message->size = size);
    return (ssize_t)size;
}

DEFINE_FAKE(ssize_t, recv, int fd, void *bytes, size_t size, int flags)
{
    REQUIRE(fd == COURIER_FD, "only the courier receives");
    if (flags & MSG_PEEK)
        world_system_call();
    errno = EAGAIN;
    if (!sampler.count)
        return sampler.stage == GONE ? 0 : -1;
    const struct message *message = &messages[sampler.first % COUNT_OF(messages)];
    size = LESSER(size, message->size);
    if (size)
        memcpy(bytes, message->bytes, size);
    sampler.first += !(flags & MSG_PEEK);
    sampler.count -= !(flags & MSG_PEEK);
    return (ssize_t)size;
}

static void send_batch(void *context, const struct batch_header *header, const uint8_t *batch)
{
    REQUIRE(world.fate_count < BATCHES_MAX, "too many batches");
    tallies.batches++;
    world.fates[world.fate_count++] = (struct fate){.header = *header,
                                                    .run = world.runs - 1,
                                                    .boot = world.boot,
                                                    .sealed_ns = world.now_ns,
                                                    .knew_time = sampler.encoder.sealer.boot_epoch_ns != 0};
    courier_link_send(context, header, batch);
}

/* Text that hardly compresses, to give a batch its size. It lasts until the next call. */
static WireBytes filler(void)
{
    static uint8_t bytes[4000];
    size_t size = 1 + draw(draw(3) ? 1000 : sizeof(bytes) - 1);
    for (size_t i = 0, word = 0; i < size; i++, word >>= 8) {
        word = i % 8 ? word : draw(UINT64_MAX);
        bytes[i] = (uint8_t)word | 1;
    }
    bytes[size] = '\0';
    return wire_bytes(bytes, size);
}

static void finish(const WireBatch *part, uint32_t items, uint16_t flags, uint64_t table_key)
{
    sealer_append(&sampler.encoder.sealer, &part->base);
    REQUIRE(sealer_finish(&sampler.encoder.sealer, items, flags, table_key), "a batch does not fit");
}

static void update_books(void)
{
    courier_link_update_books(&sampler.link, &sampler.books);
    sampler.encoder.sealer.boot_epoch_ns = world.ledger.boot_epoch_ns;
}

static void seal_samples(int64_t now_ns)
{
    uint32_t samples = 1 + (uint32_t)draw(2000);
    WireTask task = WIRE_INIT(TASK);
    task.comm = filler();
    WireProfile profile = WIRE_INIT(PROFILE);
    profile.period = 1;
    profile.tasks = (WireTask *[]){&task};
    profile.n_tasks = profile.n_row_user_stack_delta = profile.n_row_kernel_stack = profile.n_row_task = 1;
    profile.n_row_cpu = profile.n_row_samples = 1;
    profile.row_user_stack_delta = &(int32_t){0};
    profile.row_kernel_stack = profile.row_task = profile.row_cpu = &(uint32_t){0};
    profile.row_samples = &samples;
    WireBatch part = WIRE_INIT(BATCH);
    part.profile = &profile;
    update_books();
    encoder_begin_measurements(&sampler.encoder, 0, samples, (struct time_span){now_ns - NS_PER_S, now_ns});
    finish(&part, samples, 0, 0);
}

static void seal_event(int64_t now_ns)
{
    WireLabel label = WIRE_INIT(LABEL);
    label.key = wire_text(sampler.labels.at[0].key);
    label.value = wire_text(sampler.labels.at[0].value);
    WireDevice device = WIRE_INIT(DEVICE);
    device.labels = (WireLabel *[]){&label};
    device.n_labels = 1;
    WireCgroupEvent cgroup = WIRE_INIT(CGROUP_EVENT);
    cgroup.path = filler();
    WireEvent event = WIRE_INIT(EVENT);
    event.kind = WIRE_EVENT(CGROUP_CREATE);
    event.cgroup = &cgroup;
    WireBatch part = WIRE_INIT(BATCH);
    part.device = &device;
    part.events = (WireEvent *[]){&event};
    part.n_events = 1;
    sealer_begin(&sampler.encoder.sealer, BATCH_EVENTS, now_ns, now_ns);
    finish(&part, 1, 0, 0);
}

static void seal_table(enum batch_class class, int64_t now_ns)
{
    uint64_t id = draw(UINT64_MAX);
    WireBytes text = filler();
    WireSymbolChunk chunk = WIRE_INIT(SYMBOL_CHUNK);
    chunk.build_id = wire_bytes(&id, sizeof(id));
    chunk.source = class == BATCH_SYMBOLS ? WIRE_SOURCE(SYMTAB) : WIRE_SOURCE(BPF_LINES);
    chunk.offset_delta = &(int64_t){0};
    chunk.size = &(uint32_t){0};
    WireProgramText line = WIRE_INIT(PROGRAM_PART__TEXT);
    line.text = text;
    WireProgramPart program = WIRE_INIT(PROGRAM_PART);
    program.text = &line;
    WireBatch part = WIRE_INIT(BATCH);
    part.symbols = &chunk;
    part.program = (WireProgramPart *[]){&program};
    if (class == BATCH_SYMBOLS) {
        chunk.n_offset_delta = chunk.n_size = 1;
        chunk.names = wire_bytes(text.data, text.len + 1);
    } else {
        part.n_program = 1;
    }
    sealer_begin(&sampler.encoder.sealer, class, now_ns, now_ns);
    finish(&part, class == BATCH_SYMBOLS, BATCH_TABLE_END, id);
}

void sampler_begin(unsigned intervals, bool patient)
{
    static _Alignas(16) uint8_t memory[256 * 1024];
    struct arena arena = {.block = memory, .size = sizeof(memory)};
    struct sealer *sealer = &sampler.encoder.sealer;
    memset(&sampler, 0, sizeof(sampler));
    sampler.link = (struct courier_link){.socket = SAMPLER_FD, .ledger = &world.ledger};
    sampler.labels =
        (struct labels){.count = 1, .at[0] = {.key = "run", .value = {(char)('0' + world.runs - 1)}}};
    sampler.encoder.device = (struct device_facts){.arch = "", .kernel = "", .labels = &sampler.labels};
    sampler.intervals_left = intervals;
    sampler.patient = patient;
    sampler.next_ns = world.now_ns + INTERVAL_NS;
    sampler.encoder.books = &sampler.books;
    sampler.encoder.profile = &sampler.profile;
    sealer_init(sealer, &arena, BATCH_BYTES_MAX);
    REQUIRE(sealer_start(sealer, DEVICE, sealer_draw_origin(),
                         (struct batch_outlet){send_batch, &sampler.link}, &(struct error){{0}}) == 0,
            "no sealer");
    world_boot_id(sealer->origin.boot_id);
    for (size_t i = 0; i < sizeof(sealer->header.run); i++)
        sealer->header.run[i] = (uint8_t)draw(256);
}

static void enter(enum stage stage)
{
    sampler.stage = stage;
    sampler.limit_ns = world.now_ns + (sampler.patient ? 4000 : 8) * NS_PER_S;
    sampler.next_ns = stage == GONE ? INT64_MAX : world.now_ns + LOOK_NS;
}

static void sample(void)
{
    int64_t now_ns = monotonic_ns();
    for (uint64_t burst = draw(12) ? draw(4) == 0 : draw(14); burst; burst--)
        seal_event(now_ns);
    if (draw(5) == 0)
        seal_table(draw(2) ? BATCH_SYMBOLS : BATCH_PROGRAMS, now_ns);
    seal_samples(now_ns);
    sampler.next_ns = world.now_ns + INTERVAL_NS;
    if (--sampler.intervals_left)
        return;
    courier_link_hurry(&sampler.link);
    enter(DRAINING);
}

static void end_run(void)
{
    bool done = sampler.stage == PARKING || !world.ledger.spool.waiting_bytes;
    for (int class = 0; class < BATCH_CLASSES; class ++)
        done &= !courier_link_unsettled(&sampler.link, class);
    if (done && !sampler.closed) {
        update_books();
        encoder_seal_closing(&sampler.encoder, monotonic_ns());
        sampler.closed = true;
        enter(sampler.stage);
    } else if (done || world.now_ns >= sampler.limit_ns) {
        REQUIRE(done || !sampler.patient, "a run without faults cannot deliver what it has");
        enter(done || sampler.stage == PARKING ? GONE : PARKING);
        if (sampler.stage == PARKING)
            courier_link_park(&sampler.link);
    } else {
        sampler.next_ns = world.now_ns + LOOK_NS;
    }
}

void sampler_act(void)
{
    if (world.now_ns < sampler.next_ns)
        return;
    if (sampler.stage == SAMPLING)
        sample();
    else
        end_run();
}

int64_t sampler_next_ns(void)
{
    return sampler.next_ns;
}

bool sampler_has_mail(void)
{
    return sampler.count || sampler.stage == GONE;
}

bool sampler_has_parked(void)
{
    return sampler.stage >= PARKING;
}
