// Usage: runtime SECONDS
// Spends that much CPU time in each of three places: a leaf without a frame, C code, and the growing of stacks.
package main

/*
static volatile unsigned long sum;

__attribute__((noinline)) static void c_leaf(void)
{
	for (int i = 0; i < 300000; i++)
		sum += i;
}

void c_work(void)
{
	c_leaf();
	sum++;
}
*/
import "C"

import (
	"os"
	"strconv"
	"syscall"
)

var total int

//go:noinline
func leaf(steps int) (sum int) {
	for step := 0; step < steps; step++ {
		sum ^= step
	}
	return
}

//go:noinline
func inGo() { total += leaf(500000) }

//go:noinline
func inC() { C.c_work() }

//go:noinline
func recurse(levels int) int {
	var padding [64]int
	padding[levels%64] = levels
	if levels > 0 {
		padding[0] = recurse(levels - 1)
	}
	return padding[total&63]
}

// Each new goroutine starts with a small stack.
//
//go:noinline
func growing() {
	result := make(chan int)
	go func() { result <- recurse(60) }()
	total += <-result
}

func used() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	for _, act := range []func(){inGo, inC, growing} {
		for until := used() + seconds; used() < until; {
			act()
		}
	}
}
