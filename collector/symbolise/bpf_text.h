/* Writes a BPF instruction as the verifier's log and bpftool do. capstone has no BPF before version 5. */
#pragma once

#include "collector/base/buffer.h"

/* Appends the first instruction of at least 8 bytes of code, and returns how many slots of 8 it takes. */
size_t bpf_text_append(struct buffer *out, const uint8_t *code, size_t size);
