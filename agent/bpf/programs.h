/* Lists the JIT code of the BPF programs that are loaded now. */
#pragma once

#include "agent/linux/kernel_image.h"

/* Visits each function under the name that a ksymbol record would give its program. Returns false if the
 * kernel will not list programs. */
bool bpf_programs_list(kernel_range_visitor *visit, void *context);
bool bpf_programs_listable(void);
