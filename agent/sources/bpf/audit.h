/* Turns the kernel's records of BPF programs into audit events, and into names for their code. */
#pragma once

#include "agent/sources/bpf/actor.h"
#include "agent/sources/bpf/placing.h"
#include "agent/sources/bpf/registry.h"

enum {
    AUDIT_CAUGHT_MAX = 32,
    AUDIT_PENDING_MAX = 8,
};

struct audit_hooks {
    struct event_sink events;
    /* A program has been reported, and its code placed. `details` is NULL if it could not be looked at. */
    void (*loaded)(void *context, const struct program_details *details, bool is_new);
    /* A program is about to be reported as gone. */
    void (*unloading)(void *context, uint32_t id, int64_t time_ns);
    void *context;
};

/* What a thread's ksymbol records have said since its last BPF record. Threads load side by side. */
struct pending_symbols {
    uint32_t tid;
    uint32_t count;
    uint64_t start;
    uint64_t time_ns;
    char symbol[sizeof(PROGRAM_PREFIX) + (size_t)2 * BPF_TAG_SIZE + PROGRAM_NAME_BYTES];
};

struct audit {
    struct live_box *box;
    struct audit_hooks hooks;
    struct registry registry;
    struct arena *scratch;
    struct actor *actor;
    bool with_code;
    bool has_records;
    bool gap_marked;    /* before the kernel has said so itself */
    uint32_t newest_id; /* that a listing has found */
    int64_t whole_ns;   /* up to when nothing has been missed */
    struct pending_symbols pending[AUDIT_PENDING_MAX];
    struct {
        uint32_t id;
        int fd;
    } caught[AUDIT_CAUGHT_MAX];
    size_t caught_count;
};

void audit_init(struct audit *audit, struct arena *arena, uint32_t capacity, struct live_box *box,
                struct audit_hooks hooks);

/* Reports the programs that are loaded already. Records must be on, if the kernel has them. */
void audit_start(struct audit *audit, struct arena *scratch, bool with_code, bool has_records);

/* Holds a program whose record has yet to be followed, before its owner can close it. What has not been
 * followed by the end of the round is let go. */
void audit_catch(struct audit *audit, uint32_t id);
void audit_let_go(struct audit *audit);

/* Takes each record of the audit rings, after attribution has. */
void audit_follow(struct audit *audit, const struct record *record);

/* Reports how the kernel's list differs from what is known. */
void audit_reconcile(struct audit *audit);
