// Serves a request every 5 ms, and once builds a report instead.
package main

import "time"

var total uint64

//go:noinline
func mix(value uint64) uint64 {
	for round := 0; round < 1000; round++ {
		value = value*31 + 7
	}
	return value
}

//go:noinline
func buildReport() {
	for end := time.Now().Add(700 * time.Millisecond); time.Now().Before(end); {
		for row := 0; row < 100000; row++ {
			total = total*31 + uint64(row)
		}
		total = mix(total)
	}
}

func main() {
	for request := 0; request < 200; request++ {
		if request == 150 {
			buildReport()
		}
		time.Sleep(5 * time.Millisecond)
	}
}
