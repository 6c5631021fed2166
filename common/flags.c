#include "common/flags.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/log.h"
#include "common/text.h"

static bool asks_for_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

static bool is_withheld(const struct flag_set *set, const struct flag *flag)
{
    return set->withheld >> (flag - set->flags) & 1;
}

static void print_help(const struct command_line *line)
{
    printf("%s\n\nFlags:\n", line->usage);
    for (size_t i = 0; i < line->set_count; i++) {
        for (const struct flag *flag = line->sets[i].flags; flag->name; flag++) {
            if (is_withheld(&line->sets[i], flag))
                continue;
            char form[64];
            snprintf(form, sizeof(form), "--%s %s", flag->name, flag->value ? flag->value : "");
            printf("  %-26s %s\n", form, flag->help);
        }
    }
}

const struct flag *flags_find(const struct flag_set *sets, size_t count, const char *name,
                              const char **nearest)
{
    struct nearest search = {.word = name};
    for (size_t i = 0; i < count; i++) {
        for (const struct flag *flag = sets[i].flags; flag->name; flag++) {
            if (is_withheld(&sets[i], flag))
                continue;
            if (strcmp(flag->name, name) == 0)
                return flag;
            nearest_offer(&search, flag->name);
        }
    }
    *nearest = nearest_if_near(&search);
    return NULL;
}

int flags_apply(struct flag_set *set, const struct flag *flag, const char *value, struct error *error)
{
    set->given |= UINT64_C(1) << (flag - set->flags);
    if (set->observe)
        set->observe(set->observer, flag, value);
    return flag->set((char *)set->target + flag->offset, value, error);
}

uint64_t flags_bit(const struct flag_set *set, const char *name)
{
    const char *nearest;
    const struct flag *flag = flags_find(set, 1, name, &nearest);
    return flag ? UINT64_C(1) << (flag - set->flags) : 0;
}

/* Returns how many arguments it used, or a negative errno. */
static int parse_flag(struct command_line *line, const char *argument, const char *next, struct error *error)
{
    char name[64];
    argument = strcmp(argument, "-o") == 0 ? "--output" : argument;
    const char *start = argument + strspn(argument, "-");
    const char *equals = strchr(start, '=');
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(start, "="), start);

    const char *nearest = name;
    struct flag_set *set = line->sets;
    const struct flag *flag = flags_find(line->sets, line->set_count, name, &nearest);
    if (!flag || start != argument + 2)
        return error_set(error, EINVAL, "unknown flag '%.*s'%s --help lists the flags",
                         (int)strcspn(argument, "="), argument,
                         text_hint("--", flag ? flag->name : nearest, "").text);
    while (!flags_find(set, 1, name, &nearest))
        set++;

    bool takes_next = flag->value && !equals;
    if (takes_next && (!next || text_after(next, "--")))
        return error_set(error, EINVAL, "--%s needs a value: --%s %s", name, name, flag->value);
    if (!flag->repeats && flag->value && set->given & flags_bit(set, name))
        log_warning("--%s is given more than once, and only the last counts", name);
    int result = flags_apply(set, flag, equals ? equals + 1 : takes_next ? next : "yes", error);
    if (result < 0)
        error_prefix(error, "--%s: ", name);
    return result < 0 ? result : 1 + takes_next;
}

bool flags_parse(struct command_line *line, int argc, char **argv, int *status)
{
    struct error error;
    line->operands = argv;
    line->operand_count = 0;
    for (int i = 0, used; i < argc; i += used) {
        used = 1;
        if (strcmp(argv[i], "--") == 0 && line->rest) {
            *line->rest = argv + i + 1;
            break;
        }
        if (asks_for_help(argv[i])) {
            print_help(line);
            *status = EXIT_SUCCESS;
            return false;
        }
        if (argv[i][0] == '-' && argv[i][1])
            used = parse_flag(line, argv[i], i + 1 < argc ? argv[i + 1] : NULL, &error);
        else if (line->takes_operands)
            argv[line->operand_count++] = argv[i];
        else
            used = error_set(&error, EINVAL, "unexpected argument '%s'; %s--help lists the flags", argv[i],
                             line->rest ? "a command goes after --, and " : "");
        if (used < 0) {
            log_error("%s", error.text);
            *status = EXIT_USAGE;
            return false;
        }
    }
    return true;
}

int flag_choose(const char *value, const char *const *words, size_t count, struct error *error)
{
    struct nearest nearest = {.word = value};
    char list[256] = "";
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(value, words[i]) == 0)
            return (int)i;
        nearest_offer(&nearest, words[i]);
        text_append(list, sizeof(list), "%s%s", i ? ", " : "", words[i]);
    }
    return error_set(error, EINVAL, "'%s' is not one of %s%s", value, list,
                     text_hint("", nearest_if_near(&nearest), "").text);
}

int flag_add_processes(char *list, size_t capacity, const char *value, struct error *error)
{
    char text[1024];
    text_copy(text, sizeof(text), value);
    for (char *rest = text, *name; (name = strsep(&rest, ","));) {
        name = text_trim(strrchr(name, '/') ? strrchr(name, '/') + 1 : name);
        if (!*name)
            return error_set(error, EINVAL, "give a process's name, as `query processes` shows it");
        if (strlen(list) + strlen(name) + 2 > capacity)
            return error_set(error, EINVAL, "the names may have %zu bytes in all", capacity - 1);
        text_append(list, capacity, "%s%s", *list ? "," : "", name);
    }
    return 0;
}

int flag_set_switch(void *field, const char *value, struct error *error)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    int position = flag_choose(value, words, COUNT_OF(words), error);
    *(bool *)field = position % 2 == 1;
    return LESSER(position, 0);
}

int flag_set_text(void *field, const char *value, struct error *error)
{
    *(const char **)field = value;
    return *value ? 0 : error_set(error, EINVAL, "the value is empty");
}

static void print_commands(FILE *out, const char *program, const char *summary,
                           const struct command *commands)
{
    fprintf(out, "Usage: %s COMMAND [FLAGS]\n\n%s\n\nCommands:\n", program, summary);
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-8s %s\n", command->name, command->help);
    fprintf(out, "\n'%s COMMAND --help' lists a command's flags, and '%s --version' prints the version.\n",
            program, program);
}

/* Flags may stand before the command. A word right after a flag may be its value, and is taken only if there
 * is no other. */
static void bring_command_forward(const struct command *commands, int argc, char **argv)
{
    int found = 0;
    for (int i = 2; argv[1][0] == '-' && i < argc && strcmp(argv[i], "--") != 0; i++) {
        bool may_be_value = argv[i - 1][0] == '-' && !strchr(argv[i - 1], '=');
        const struct command *command = commands;
        while (command->name && strcmp(command->name, argv[i]) != 0)
            command++;
        found = command->name && (!found || !may_be_value) ? i : found;
        if (command->name && !may_be_value)
            break;
    }
    char *name = argv[found];
    if (found) {
        memmove(argv + 2, argv + 1, (size_t)(found - 1) * sizeof(*argv));
        argv[1] = name;
    }
}

static int dispatch(const char *program, const char *summary, const struct command *commands, int argc,
                    char **argv)
{
    if (argc < 2) {
        print_commands(stderr, program, summary, commands);
        return EXIT_USAGE;
    }
    if (asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0) {
        print_commands(stdout, program, summary, commands);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("%s " PERFMOTE_VERSION "\n", program);
        return EXIT_SUCCESS;
    }
    bring_command_forward(commands, argc, argv);
    struct nearest nearest = {.word = argv[1]};
    for (const struct command *command = commands; command->name; command++) {
        if (strcmp(command->name, argv[1]) == 0)
            return command->run(argc - 2, argv + 2);
        nearest_offer(&nearest, command->name);
    }
    log_error("unknown command '%s'%s --help lists the commands", argv[1],
              text_hint("'", nearest_if_near(&nearest), "'").text);
    return EXIT_USAGE;
}

int commands_run(const char *program, const char *summary, const struct command *commands, int argc,
                 char **argv)
{
    log_set_program(program);
    int status = dispatch(program, summary, commands, argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_error("cannot write to standard output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
