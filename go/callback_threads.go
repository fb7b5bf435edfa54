package fleetcore

// #include <pthread.h>
// #include <stdint.h>
// static uintptr_t this_thread(void) { return (uintptr_t)pthread_self(); }
import "C"

import (
	"runtime"
	"sync"
)

// callbackThreads are those that are in a callback of one engine. Shutdown waits on another thread,
// where the library could not tell that a callback is waiting for itself. A callback's goroutine is
// locked to its thread, so no other goroutine ever finds its own thread here.
type callbackThreads struct{ threads sync.Map }

// enter marks this thread until leave, or until the outer callback ends if it is marked already.
func (c *callbackThreads) enter() (leave func()) {
	thread := C.this_thread()
	if _, nested := c.threads.LoadOrStore(thread, true); nested {
		return func() {}
	}
	return func() { c.threads.Delete(thread) }
}

func (c *callbackThreads) hasThisThread() bool {
	// Unlocked, this goroutine could move on and leave the thread to a callback.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_, found := c.threads.Load(C.this_thread())
	return found
}
