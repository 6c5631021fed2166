/* Lays out one refresh of `top`. */
#pragma once

#include "agent/session/session.h"
#include "agent/top/gauges.h"
#include "agent/top/screen.h"
#include "agent/top/view.h"

/* `lost` is the samples that the kernel lost in the span. The view's tallies are used up. */
void page_draw(struct screen *screen, const struct session *session, struct view *view,
               const struct gauges *gauges, int64_t span_ns, uint64_t lost);
