package proc

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
)

// Machine describes the hardware and the system in one line.
func Machine() string {
	return fmt.Sprintf("%d cores of %s, %d GiB, Linux %s, %s", runtime.NumCPU(), textAfter("/proc/cpuinfo", "model name"),
		numberAfter("/proc/meminfo", "MemTotal:")>>20, textAfter("/proc/sys/kernel/osrelease", ""), runtime.Version())
}

// AvailableMemory returns the bytes that can be taken without swapping.
func AvailableMemory() int64 { return numberAfter("/proc/meminfo", "MemAvailable:") << 10 }

// KernelMemory returns, for the whole machine, the bytes in the kernel's object
// caches (sockets, their files and epoll entries among them) and in TCP buffers.
func KernelMemory() (objects, buffers int64) {
	return numberAfter("/proc/meminfo", "Slab:") << 10, numberAfter("/proc/net/sockstat", " mem ") * int64(os.Getpagesize())
}

// RaiseDescriptorLimit lets this process and its children open as many files
// as the system allows, and returns that number.
func RaiseDescriptorLimit() (int, error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, err
	}
	limit.Cur = limit.Max // Go does this too, but undoes it for children unless it is set here
	return int(limit.Max), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}
