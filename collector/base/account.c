#include "collector/base/account.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"

#define ASK_EVERY_NS (100 * NS_PER_MS)
/* Handing pages back to the kernel takes milliseconds, so it is not done for less. */
#define TRIM_BYTES (16 * MIB)
/* glibc gives a block of this size pages of its own, and may keep any smaller one in its heap. */
#define MAPPED_BYTES_LEAST (32 * MIB)

enum {
    STEPS_A_CHECK = 1024,
    BLOCK_HEADER_BYTES = sizeof(size_t), /* glibc's */
};

static _Thread_local struct account *current;

static size_t bytes_of(void *block)
{
    return malloc_usable_size(block) + BLOCK_HEADER_BYTES;
}

static void *checked(void *block)
{
    if (block)
        return block;
    log_error("out of memory");
    _exit(EXIT_FAILURE);
}

static size_t balance_of(const struct account *account)
{
    return account->used_bytes + account->blocks.own_bytes;
}

static bool fits(const struct account *account, size_t bytes)
{
    return bytes <= account->limit_bytes && balance_of(account) <= account->limit_bytes - bytes;
}

/* Small blocks stay resident when they are freed, and a large one cannot take their place. */
static void trim(struct account *account)
{
    if (account->untrimmed_bytes < TRIM_BYTES)
        return;
    malloc_trim(0);
    account->untrimmed_bytes = 0;
}

static void make_room(struct account *account, size_t bytes)
{
    if (account->end || fits(account, bytes + account->untrimmed_bytes))
        return;
    while (!fits(account, bytes)) {
        if (!account->reclaim || !account->reclaim(account->reclaim_context)) {
            account->end = ACCOUNT_OVERDRAWN;
            return;
        }
    }
    trim(account);
}

static void ask_whether_wanted(struct account *account)
{
    if (account->end || !account->is_unwanted)
        return;
    int64_t now_ns = monotonic_ns();
    if (now_ns - account->asked_ns < ASK_EVERY_NS)
        return;
    account->asked_ns = now_ns;
    if (account->is_unwanted(account->unwanted_context))
        account->end = ACCOUNT_UNWANTED;
}

static void leave_if_due(struct account *account)
{
    if (account->end && !account->holds && !account->locks)
        longjmp(account->exit, 1);
}

static void charge(struct account *account, void *block)
{
    if (!block_set_add(&account->blocks, block))
        checked(NULL);
    account->used_bytes += bytes_of(block);
    account->peak_bytes = GREATER(account->peak_bytes, balance_of(account));
}

enum account_end account_run(struct account *account, void (*work)(void *context), void *context)
{
    current = account;
    if (!setjmp(account->exit))
        work(context);
    /* From here on there is nothing to leave, and no limit to keep. */
    account->holds++;
    account->limit_bytes = SIZE_MAX / 2;
    account->is_unwanted = NULL;
    return account->end;
}

void account_close(struct account *account)
{
    current = NULL;
    block_set_clear(&account->blocks, account->end != ACCOUNT_FINISHED);
    if (account->peak_bytes >= 4 * TRIM_BYTES)
        malloc_trim(0);
}

void account_check(void)
{
    if (!current)
        return;
    ask_whether_wanted(current);
    leave_if_due(current);
}

void account_step(void)
{
    if (current && ++current->steps % STEPS_A_CHECK == 0)
        account_check();
}

void account_require(size_t bytes)
{
    if (!current || current->locks)
        return;
    make_room(current, bytes);
    leave_if_due(current);
    account_step();
}

void account_hold(void)
{
    if (current)
        current->holds++;
}

void account_resume(void)
{
    if (!current)
        return;
    current->holds--;
    leave_if_due(current);
}

bool account_allows(size_t bytes)
{
    if (!current)
        return true;
    ask_whether_wanted(current);
    make_room(current, bytes);
    return !current->end;
}

void *account_allocate(size_t size, bool zeroed)
{
    size = GREATER(size, 1);
    account_require(size);
    void *block = checked(zeroed ? calloc(size, 1) : malloc(size));
    if (current && !current->locks)
        charge(current, block);
    return block;
}

/* A block from before the work has an owner that outlasts it, so it only has its growth charged. */
void *account_reallocate(void *block, size_t size)
{
    if (!block)
        return account_allocate(size, false);
    if (!current)
        return checked(realloc(block, size));
    size_t before = bytes_of(block);
    account_require(size - LESSER(size, before));
    bool was_charged = block_set_remove(&current->blocks, block);
    block = checked(realloc(block, size));
    current->untrimmed_bytes += LESSER(before, MAPPED_BYTES_LEAST); /* it may have been copied */
    if (was_charged) {
        current->used_bytes -= before;
        charge(current, block);
    } else if (!current->locks) {
        current->used_bytes += GREATER(bytes_of(block), before) - before;
    }
    return block;
}

void account_adopt(void *block)
{
    if (current && block)
        charge(current, block);
}

void account_disown(void *block)
{
    if (!current || !block || !block_set_remove(&current->blocks, block))
        return;
    size_t bytes = bytes_of(block);
    current->used_bytes -= bytes;
    current->untrimmed_bytes += bytes;
}

void account_note_lock(bool taken)
{
    if (current && taken)
        current->locks++;
    else if (current && current->locks)
        current->locks--;
}
