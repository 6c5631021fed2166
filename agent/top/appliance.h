/* The vitals, packets, drops and memory that `top` shows, from the figures of the last interval. */
#pragma once

#include "agent/top/screen.h"
#include "common/figures.h"

void appliance_draw_box(struct screen *screen, const WireFigures *figures);

/* The rows that the lists take, with their titles, if each may have that many items; and the lists. */
int appliance_rows(const WireFigures *figures, int items);
void appliance_draw_lists(struct screen *screen, const WireFigures *figures, int items);
