// Spends about a tenth of a second below main.count.
package main

import "time"

type tally struct{ sum uint64 }

//go:noinline
func (t *tally) add(n uint64) {
	for i := uint64(0); i < n; i++ {
		t.sum = t.sum*33 ^ i
	}
}

//go:noinline
func count(t *tally) {
	for round := 0; round < 100; round++ {
		t.add(1 << 20)
	}
}

func main() {
	count(&tally{sum: uint64(time.Now().Unix())})
}
