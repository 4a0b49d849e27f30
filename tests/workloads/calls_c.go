// Goroutines whose stacks grow and move between calls to C.
package main

/*
#include <stdlib.h>

void *volatile kept;

__attribute__((noinline)) static void leak(void)
{
	kept = calloc(10, 100); // LEAKS
}
*/
import "C"

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"sync"
)

const goroutines, depth = 20, 200

func descend(levels int) byte {
	var frame [512]byte
	block := C.malloc(64)
	if levels > 0 {
		frame[levels] = descend(levels - 1)
	} else {
		C.leak()
		runtime.GC()
	}
	C.free(block)
	return frame[levels/2]
}

func main() {
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var group sync.WaitGroup
		group.Add(goroutines)
		for i := 0; i < goroutines; i++ {
			go func() {
				descend(depth)
				group.Done()
			}()
		}
		group.Wait()
		fmt.Println("done", goroutines)
	}
}
