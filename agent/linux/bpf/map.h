/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/* Declares a map in one of the agent's BPF programs. */
#pragma once

#define MAP(name, kind, entries, key_type, value_type)                                                       \
    struct {                                                                                                 \
        __uint(type, kind);                                                                                  \
        __uint(max_entries, entries);                                                                        \
        __uint(key_size, sizeof(key_type));                                                                  \
        __uint(value_size, sizeof(value_type));                                                              \
    } name SEC(".maps") /* NOLINT(bugprone-macro-parentheses) */
