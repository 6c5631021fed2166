/* C++ and Rust names, through libiberty. It can spin on a crafted name, so only the reader calls this. */
#pragma once

#include "collector/debuginfo/questions.h"

/* False if it is no such name, or the result does not fit. */
bool demangle(const char *name, char plain[ANSWER_TEXT_MAX + 1]);
