/* Tells the thread's account what the rest of the program does. make/collector.mk has the linker send the
 * program's own calls here; those within shared libraries are not affected. */
#include <jansson.h>
#include <protobuf-c/protobuf-c.h>
#include <pthread.h>
#include <stdlib.h>

#include "collector/base/account.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name
WRAPPED(free);
WRAPPED(qsort);
WRAPPED(qsort_r);
WRAPPED(pthread_mutex_lock);
WRAPPED(pthread_mutex_unlock);
WRAPPED(protobuf_c_message_unpack);
WRAPPED(protobuf_c_message_free_unpacked);

void __wrap_free(void *block)
{
    account_disown(block);
    __real_free(block);
}

/* glibc sorts by merging, in a copy of the items, or of two pointers for each if they are large. */
static void require_for_sort(size_t count, size_t size)
{
    const size_t large_bytes = 32;
    account_require(count * (size > large_bytes ? 2 * sizeof(void *) : size));
}

void __wrap_qsort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    require_for_sort(count, size);
    account_hold();
    __real_qsort(items, count, size, compare);
    account_resume();
}

void __wrap_qsort_r(void *items, size_t count, size_t size,
                    int (*compare)(const void *, const void *, void *), void *context)
{
    require_for_sort(count, size);
    account_hold();
    __real_qsort_r(items, count, size, compare, context);
    account_resume();
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    account_note_lock(true);
    return __real_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    account_note_lock(false);
    return __real_pthread_mutex_unlock(mutex);
}

static void *take_for_message(void *unused, size_t size)
{
    (void)unused;
    return account_allocate(size, false);
}

static void free_for_message(void *unused, void *block)
{
    (void)unused;
    __wrap_free(block);
}

static ProtobufCAllocator *or_charged(ProtobufCAllocator *allocator)
{
    static ProtobufCAllocator charged = {take_for_message, free_for_message, NULL};
    return allocator ? allocator : &charged;
}

ProtobufCMessage *__wrap_protobuf_c_message_unpack(const ProtobufCMessageDescriptor *type,
                                                   ProtobufCAllocator *allocator, size_t size,
                                                   const uint8_t *bytes)
{
    return __real_protobuf_c_message_unpack(type, or_charged(allocator), size, bytes);
}

void __wrap_protobuf_c_message_free_unpacked(ProtobufCMessage *message, ProtobufCAllocator *allocator)
{
    __real_protobuf_c_message_free_unpacked(message, or_charged(allocator));
}

static void *take_for_json(size_t size)
{
    return account_allocate(size, false);
}

__attribute__((constructor)) static void charge_json(void)
{
    json_set_alloc_funcs(take_for_json, __wrap_free);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
