/* Holds one piece of work, such as a query, to a limit of memory, and ends it when nobody wants it any more.
 *
 * Whatever the work's thread takes through must_allocate, buffers, dictionaries, jansson or protobuf-c is
 * charged as the allocator sizes it. The work need check nothing: at the allocation that would pass the limit
 * it is left by longjmp, and the account then frees every block that it still had. So:
 *
 * - What outlasts the work and may have gained a block in it must be freed before the account is closed. Its
 *   free function must work whichever allocation was the last.
 * - What is allocated under a mutex is taken to be shared. It is not charged, and the work is not left there.
 * - Other things that need closing, and a library that calls back, go between account_hold and
 *   account_resume.
 *
 * account_hooks.c has the ties to free, the mutexes and the libraries. */
#pragma once

#include <setjmp.h>

#include "collector/base/block_set.h"

enum account_end {
    ACCOUNT_FINISHED,
    ACCOUNT_OVERDRAWN,
    ACCOUNT_UNWANTED,
};

/* Zero-initialised but for the first group, it is ready for one piece of work. */
struct account {
    size_t limit_bytes;
    size_t used_bytes; /* at the start, what earlier work has left behind for this one */
    /* Frees something that can be had again, or returns false. It must not allocate. May be NULL. */
    bool (*reclaim)(void *context);
    void *reclaim_context;
    /* Asked a few times a second. May be NULL. */
    bool (*is_unwanted)(void *context);
    void *unwanted_context;

    size_t peak_bytes;
    size_t untrimmed_bytes; /* freed, and perhaps still resident */
    enum account_end end;
    struct block_set blocks;
    unsigned holds;
    unsigned locks;
    unsigned steps;
    int64_t asked_ns;
    jmp_buf exit;
};

/* The account stays the thread's until it is closed, so that what the caller frees meanwhile is credited. */
enum account_end account_run(struct account *account, void (*work)(void *context), void *context);

/* Frees what is still charged, unless the work has finished. */
void account_close(struct account *account);

/* The rest act on the thread's account, and do nothing if it has none. */

/* Leaves the work if it has to stop. Allocations and additions to dictionaries do this too. */
void account_check(void);

/* The same, but cheap enough for an inner loop. */
void account_step(void);

/* Leaves the work unless that much more would fit. It is for a library's own scratch memory. */
void account_require(size_t bytes);

/* The work is not left between these, but at the second if that has become due. They nest. */
void account_hold(void);
void account_resume(void);

/* For a callback, which must not be left: false if the work has to stop, or if that much more does not fit,
 * which then stops it. */
bool account_allows(size_t bytes);

/* As calloc and realloc, but never NULL. */
void *account_allocate(size_t size, bool zeroed) __attribute__((returns_nonnull));
void *account_reallocate(void *block, size_t size) __attribute__((returns_nonnull));

/* These charge a block from before the work as if the work had made it, and credit one that is about to be
 * freed or handed on. It may be NULL. */
void account_adopt(void *block);
void account_disown(void *block);

/* For account_hooks.c. */
void account_note_lock(bool taken);
