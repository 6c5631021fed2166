// The 3:1 workload in Go. Its two leaves have no frame.
package main

import (
	"os"
	"strconv"
	"syscall"
)

//go:noinline
func heavy(steps int) (sum int) {
	for step := 0; step < steps; step++ {
		sum ^= step
	}
	return
}

//go:noinline
func light(steps int) (sum int) {
	for step := 0; step < steps; step++ {
		sum ^= step
	}
	return
}

//go:noinline
func runRound(steps int) int {
	return heavy(3*steps) + light(steps)
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	var usage syscall.Rusage
	for float64(usage.Utime.Nano()) < seconds*1e9 {
		runRound(1000000)
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
}
