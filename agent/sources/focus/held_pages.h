/* A bounded set of pages whose faults were sampled, each of which stands for some more. */
#pragma once

#include "agent/files/files.h"
#include "agent/linux/perf_record.h"

struct held_page {
    uint64_t page; /* its number */
    uint64_t time_ns;
    uint32_t pid;
    uint32_t faults; /* that it stands for; 0 once it is gone */
    uint16_t next;   /* with that hash, plus 1 */
    uint16_t row;    /* the owner's */
    bool is_checked;
    bool is_huge;
};

struct held_pages {
    struct held_page *at;
    uint32_t count;
    uint32_t capacity;
    bool missed_faults; /* some went unwitnessed. The owner sets it */
    uint16_t *firsts;   /* by hash */
    struct files *files;
};

void held_pages_init(struct held_pages *pages, struct arena *arena, uint32_t capacity, struct files *files);

/* Takes any fault. A page that faults again was given back in between, and may now be another caller's. */
void held_pages_witness(struct held_pages *pages, const struct record *fault);

/* A full set is thinned, with its weight kept. */
void held_pages_add(struct held_pages *pages, const struct record *fault, uint32_t faults, uint16_t row);

/* Lets the latest pages stand for faults whose samples were lost. */
void held_pages_spread(struct held_pages *pages, uint64_t faults);

void held_pages_forget(struct held_pages *pages, uint32_t pid);

/* Takes out those that have been given back, and adds the rest to their rows' counts and bytes. */
void held_pages_sum(struct held_pages *pages, uint32_t *counts, uint64_t *bytes);
