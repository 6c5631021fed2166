/* What each of the agent's processes may do. docs/security.md gives the reasons. */
#pragma once

#include "agent/config/settings.h"
#include "agent/confine/privileges.h"

uint64_t policy_supervisor_capabilities(void);
uint64_t policy_sampler_capabilities(const struct settings *settings);

/* Each installs its filter, unless the settings or the kernel rule that out. */
void policy_filter_sampler(const struct settings *settings, pid_t worker);
void policy_filter_files(const struct settings *settings);
void policy_filter_courier(const struct settings *settings);
