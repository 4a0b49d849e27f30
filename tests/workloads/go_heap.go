// Keeps a buffer for each request. It uses cgo, so Go's runtime maps its heap through C.
package main

import (
	"bytes"
	"fmt"
	_ "runtime/cgo"
	"time"
)

var kept = map[int][]byte{}

func handle(request int) {
	kept[request] = bytes.Repeat([]byte{1}, 100_000) // CULPRIT
}

func main() {
	fmt.Println("ready")
	for request := 0; ; request++ {
		handle(request)
		time.Sleep(20 * time.Millisecond)
	}
}
