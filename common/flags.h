/* Commands and flags, described once in tables from which parsing, config keys and --help all come. */
#pragma once

#include "common/error.h"

struct flag {
    const char *name;  /* without dashes; NULL ends a table */
    const char *value; /* the value's name in --help, or NULL for a switch */
    const char *help;
    int (*set)(void *field, const char *value, struct error *error);
    size_t offset; /* of the field, in the struct that the table describes */
    bool repeats;
};

/* A table, and the struct that it fills. */
struct flag_set {
    const struct flag *flags;
    void *target;
    uint64_t given;    /* one bit for each flag that has been set */
    uint64_t withheld; /* and for each that this command does not have */
    /* If not NULL, it hears of each value as it was typed. */
    void (*observe)(void *observer, const struct flag *flag, const char *value);
    void *observer;
};

struct command_line {
    const char *usage; /* what --help prints above the flags */
    struct flag_set *sets;
    size_t set_count;
    bool takes_operands;
    char ***rest; /* gets the words after `--`, which NULL ends; or NULL */
    /* The arguments that are not flags, filled in by flags_parse. */
    char **operands;
    size_t operand_count;
};

/* Takes `--name value` and `--name=value`. Returns true to go on; otherwise it has printed the help or the
 * mistake, and the program should end with *status. */
bool flags_parse(struct command_line *line, int argc, char **argv, int *status);

/* Returns NULL for an unknown name, and sets *nearest to a near one that exists, or NULL. */
const struct flag *flags_find(const struct flag_set *sets, size_t count, const char *name,
                              const char **nearest);
int flags_apply(struct flag_set *set, const struct flag *flag, const char *value, struct error *error);
uint64_t flags_bit(const struct flag_set *set, const char *name);

/* Adds names of processes to a list with commas. A path stands for its last part. */
int flag_add_processes(char *list, size_t capacity, const char *value, struct error *error);

/* Setters for a `bool` and for a `const char *` that points at the argument itself. */
int flag_set_switch(void *field, const char *value, struct error *error);
int flag_set_text(void *field, const char *value, struct error *error);

/* The value's position among the words, in any letter case; an error lists them and names the nearest. */
int flag_choose(const char *value, const char *const *words, size_t count, struct error *error);

struct command {
    const char *name; /* NULL ends a table */
    const char *help;
    int (*run)(int argc, char **argv); /* gets the arguments after the command's name */
};

/* The whole of a main function: --help, --version, or one of the commands. */
int commands_run(const char *program, const char *summary, const struct command *commands, int argc,
                 char **argv);
