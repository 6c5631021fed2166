/* Whether an ARM64 PMU can interrupt code that runs with interrupts off. */
#pragma once

#include "common/base.h"

bool pseudo_nmi_serves_pmu(void);
