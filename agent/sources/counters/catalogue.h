/* What is known of cores: the tables of board/cores, which are built in, and the user's own metric file.
 * It is needed only while a plan is made. docs/measuring.md has the format. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

enum entry_kind {
    ENTRY_FACT,
    ENTRY_EVENT,
    ENTRY_METRIC,
};

struct catalogue_entry {
    const char *model;
    const char *name;
    const char *value;
    enum entry_kind kind;
    int user_line; /* 0 if it is built in */
};

struct catalogue {
    struct arena arena;
    struct catalogue_entry *entries;
    size_t count;
    const char *user_path;
    bool reading_user;
};

/* The path may be "". Free the catalogue whatever the result. */
int catalogue_load(struct catalogue *catalogue, const char *user_path, struct error *error);
void catalogue_free(struct catalogue *catalogue);

/* Looks in the model, in those that it is like, and in "any"; the user's entries come before all others.
 * A NULL model means all of them. Letter case does not matter. */
const struct catalogue_entry *catalogue_find(const struct catalogue *catalogue, const char *model,
                                             enum entry_kind kind, const char *name);

/* How many steps of `like` lead from the model to the other, or -1. */
int catalogue_distance(const struct catalogue *catalogue, const char *model, const char *other);

#define FOR_EACH_ENTRY(entry, catalogue)                                                                     \
    for (const struct catalogue_entry *(entry) = (catalogue)->entries;                                       \
         (entry) < (catalogue)->entries + (catalogue)->count; (entry)++)
