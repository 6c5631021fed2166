/* Lays out one refresh of `top`. */
#pragma once

#include "agent/sampler/capture.h"
#include "agent/top/gauges.h"
#include "agent/top/screen.h"
#include "agent/top/view.h"

/* `lost` is the samples that the kernel lost in the span. The view's tallies are used up. */
void page_draw(struct screen *screen, const struct capture *capture, struct view *view,
               const struct gauges *gauges, int64_t span_ns, uint64_t lost);
