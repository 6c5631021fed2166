/* Standard output, as `top` draws on it: in place on a terminal, and as plain lines otherwise. It uses only
 * ASCII and three codes of the VT100, which any serial console has. */
#pragma once

#include <termios.h>

#include "common/base.h"

struct screen {
    bool in_place;
    bool reads_keys;

    int failure;          /* the errno of a write that has failed, or 0 */
    struct termios modes; /* to put back */
    int rows;
    int columns;
    int row; /* the next to be drawn */
};

void screen_open(struct screen *screen);
void screen_close(struct screen *screen);

void screen_begin(struct screen *screen);
void screen_end(struct screen *screen);

/* Whatever bytes the text has, it takes one line and acts on no terminal. What does not fit is cut. */
void screen_line(struct screen *screen, const char *format, ...) PRINTF_LIKE(2);

/* Takes the keys that have been pressed. Returns whether one asks to quit. */
bool screen_quits(struct screen *screen);
