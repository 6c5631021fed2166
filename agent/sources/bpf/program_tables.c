#include "agent/sources/bpf/program_tables.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "agent/sources/bpf/bpf_table.h"
#include "common/clock.h"

#define TABLE_GAP_NS (2 * NS_PER_S)
#define BURST_NS (128 * TABLE_GAP_NS)

void program_tables_init(struct program_tables *tables, struct arena *arena, uint32_t capacity,
                         struct kernel_code *kernel)
{
    *tables = (struct program_tables){.kernel = kernel};
    lru_init(&tables->sent, arena, capacity, sizeof(struct lru_entry));
}

static uint64_t key_of(const struct program_details *details)
{
    return batch_table_key(details->table.bytes, details->table.size, details->source);
}

static void send_table(struct program_tables *tables, const struct program_details *details,
                       struct sealer *sealer)
{
    if (!lru_use(&tables->sent, key_of(details))) {
        if (lru_full(&tables->sent))
            lru_remove(&tables->sent, lru_oldest(&tables->sent));
        lru_add(&tables->sent, key_of(details));
    }
    bpf_table_seal(sealer, details, tables->arch, tables->scratch, monotonic_ns());
}

static void mark_unsent(struct kernel_code *kernel, uint32_t program, bool unsent)
{
    for (struct kernel_piece *piece = kernel->pieces; piece < kernel->pieces + kernel->count; piece++)
        piece->unsent = piece->program == program ? unsent : piece->unsent;
}

void program_tables_offer(struct program_tables *tables, const struct program_details *details,
                          struct sealer *sealer)
{
    int64_t now_ns = monotonic_ns();
    if (!details->source || lru_use(&tables->sent, key_of(details)))
        return;
    if (!sealer || tables->allowance_ns > now_ns + BURST_NS) {
        mark_unsent(tables->kernel, details->info.id, true);
        return;
    }
    tables->allowance_ns = GREATER(tables->allowance_ns, now_ns) + TABLE_GAP_NS;
    send_table(tables, details, sealer);
}

static void fetch_and_send(struct program_tables *tables, uint32_t program, bool again, struct sealer *sealer)
{
    struct program_details details;
    int fd = bpf_prog_get_fd_by_id(program);
    mark_unsent(tables->kernel, program, false);
    if (fd < 0)
        return;
    if (program_details_fetch(&details, fd, tables->scratch, tables->with_code) && details.source &&
        (again || !lru_use(&tables->sent, key_of(&details))))
        send_table(tables, &details, sealer);
    close(fd);
}

void program_tables_send_sampled(struct program_tables *tables, struct sealer *sealer)
{
    struct kernel_code *kernel = tables->kernel;
    for (uint32_t i = 0; kernel->sampled_unsent && i < kernel->count; i++)
        if (kernel->pieces[i].unsent && kernel->pieces[i].sampled)
            fetch_and_send(tables, kernel->pieces[i].program, false, sealer);
    kernel->sampled_unsent = false;
}

bool program_tables_send_wanted(struct program_tables *tables, const struct build_id *id,
                                struct sealer *sealer)
{
    const struct kernel_code *kernel = tables->kernel;
    for (const struct kernel_piece *piece = kernel->pieces; piece < kernel->pieces + kernel->count; piece++) {
        if (!piece->program || !piece->sampled || !build_id_equal(&piece->code.id, id))
            continue;
        fetch_and_send(tables, piece->program, true, sealer);
        return true;
    }
    return false;
}
