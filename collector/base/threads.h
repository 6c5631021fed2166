/* Starts threads, and waits on a condition by the monotonic clock. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "common/clock.h"
#include "common/error.h"

static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *context, struct error *error)
{
    int code = pthread_create(thread, NULL, run, context);
    return code ? error_set(error, code, "cannot start a thread: %s", strerror(code)) : 0;
}

/* False once the deadline has passed. INT64_MAX is no deadline. */
static inline bool wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ns)
{
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline) != ETIMEDOUT;
}
