#include "agent/top/screen.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "agent/linux/small_file.h"

#define HOME "\033[H"
#define ERASE_LINE "\033[K"
#define ERASE_BELOW "\033[J"

enum {
    COLUMNS_MAX = 400,
    PLAIN_ROWS = 48,
};

static void put(struct screen *screen, const char *text)
{
    if (!screen->failure)
        screen->failure = -file_write_all(STDOUT_FILENO, text, strlen(text));
}

void screen_open(struct screen *screen)
{
    const char *kind = getenv("TERM");
    *screen = (struct screen){.in_place = isatty(STDOUT_FILENO) && !(kind && strcmp(kind, "dumb") == 0)};
    /* A job in the background would be stopped for touching the terminal. */
    screen->reads_keys = screen->in_place && tcgetpgrp(STDIN_FILENO) == getpgrp() &&
                         tcgetattr(STDIN_FILENO, &screen->modes) == 0;
    struct termios modes = screen->modes;
    modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    if (screen->reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

void screen_close(struct screen *screen)
{
    if (screen->reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &screen->modes);
}

/* A serial line has no size. The last row and column stay empty, so that nothing scrolls or wraps. */
void screen_begin(struct screen *screen)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    screen->rows = screen->in_place ? (size.ws_row ? size.ws_row : 24) - 1 : PLAIN_ROWS;
    screen->columns =
        screen->in_place ? LESSER((size.ws_col ? size.ws_col : 80) - 1, COLUMNS_MAX) : COLUMNS_MAX;
    screen->row = 0;
    put(screen, screen->in_place ? HOME : "");
}

void screen_end(struct screen *screen)
{
    put(screen, screen->in_place ? ERASE_BELOW : "\n");
}

void screen_line(struct screen *screen, const char *format, ...)
{
    char text[COLUMNS_MAX + sizeof(ERASE_LINE "\n")];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, (size_t)screen->columns + 1, format, arguments);
    va_end(arguments);
    char *end = text;
    for (; *end; end++)
        *end = (char)((uint8_t)*end < ' ' || (uint8_t)*end > '~' ? '?' : *end);
    snprintf(end, sizeof(ERASE_LINE "\n"), "%s\n", screen->in_place ? ERASE_LINE : "");
    if (screen->row++ < screen->rows || !screen->in_place)
        put(screen, text);
}

bool screen_quits(struct screen *screen)
{
    char keys[16] = "";
    return screen->reads_keys && (read(STDIN_FILENO, keys, sizeof(keys) - 1) <= 0 || strpbrk(keys, "qQ"));
}
