/* Follows the ways through the code from an origin, to a return and to a goal.
 *
 * Every way to a return gives the same frame, unless it runs on from a call that never returns. So the ways
 * that pass the fewest calls go first, and one that ends with its return address lost, or with a call that
 * the stack was not aligned for, is dropped. */
#pragma once

#include "agent/files/rows/callee.h"
#include "agent/files/rows/frame_state.h"

struct way {
    uint64_t address;
    struct frame_state state;
    uint16_t last_call; /* in the search's list, from 1 */
    uint16_t compared;  /* the last constant that was */
    uint16_t cases;     /* how many a range check has let through */
    uint16_t next_case;
    uint8_t check_age;     /* in instructions */
    uint8_t decided_bytes; /* of code ahead, whose condition it has taken to hold */
    bool has_pushed;       /* since its last call */
    bool is_dispatching;   /* it stands for one way to each of those cases */
};

struct passed_call {
    uint64_t target;
    struct value sp;
    uint16_t previous;
    uint8_t alike; /* how many right before it were at the same depth */
    uint8_t fate;
};

/* Return addresses in one file whose rows took long to find. A way that comes by one needs go no further,
 * which makes the rest of an event loop or an interpreter quick. */
struct waypoints {
    uint64_t addresses[4];
    struct unwind_row rows[4];
    uint8_t next;
};

struct search_request {
    uint64_t origin;
    const struct instruction *call; /* that has just returned to the origin, or NULL */
    uint64_t goal;
    bool goal_follows_call; /* then it counts only if it is reached from that call */
    bool needs_exit;
    uint16_t cost_max;
};

/* The room for one search, and its results. */
struct code_search {
    struct waypoints *waypoints; /* the caller sets this */
    struct code_reader *code;
    struct search_request request;
    bool found_goal;
    bool found_exit;
    bool has_frame; /* on some way, before any call */
    bool passed_calls;
    bool met_indirect_jump;
    bool is_partial;   /* it gave up on some ways */
    bool is_unaligned; /* the exit rests on a call for which the stack was not aligned */
    struct way at_goal;
    struct frame_exit exit;
    uint8_t exit_basis;

    struct way waiting[64];
    uint16_t costs[64];
    size_t waiting_count;
    struct passed_call calls[256];
    size_t call_count;
    uint32_t seen[4096]; /* the low byte of each is the number of the search that wrote it */
    size_t seen_count;
    uint8_t number;
};

void code_search_run(struct code_search *search, struct code_reader *code, struct search_request request);

/* Whether the calls that a way of the last search has passed fit a frame that ends at `cfa`. Unless it
 * `runs_on`, its last call need not return. */
bool code_search_agrees(struct code_search *search, const struct way *way, struct value cfa, bool runs_on);
