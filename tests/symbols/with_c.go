// Built with counter.go, it has the C compiler link the program, which puts C's code before Go's.
package main

// static int answer(void) { return 42; }
import "C"

var answer = C.answer()
