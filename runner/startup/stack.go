// Package startup shortens the lives of the processes and goroutines that start for every job.
package startup

func init() { GrowStack() }

// GrowStack grows a goroutine's stack once, while it is shallow. Each time that a
// stack doubles, the runtime looks up every function on it.
func GrowStack() { reserveStack(false) }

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
