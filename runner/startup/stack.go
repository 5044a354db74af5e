// Package startup shortens the lives of processes that start for every job.
package startup

// Each time that a stack doubles, the runtime looks up all of its functions, and
// each look-up faults in more of the executable. So it grows once, while it is shallow.
func init() { reserveStack(false) }

//go:noinline
func reserveStack(used bool) (b byte) {
	if used {
		var frame [20 << 10]byte
		b = last(frame[:])
	}
	return b
}

//go:noinline
func last(bytes []byte) byte { return bytes[len(bytes)-1] }
