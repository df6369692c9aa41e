package proc

import (
	"errors"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// Cores lists processors by number.
type Cores []int

// Allowed returns the cores that the calling thread may run on.
func Allowed() (Cores, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cores Cores
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores, nil
}

// Pin moves every thread of this process to c.
func (c Cores) Pin() error {
	threads, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return err
	}
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if err := c.pinThread(id); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

func (c Cores) pinThread(id int) error {
	var set unix.CPUSet
	for _, core := range c {
		set.Set(core)
	}
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(id, &set))
}

// forkOn calls fork on a thread that is confined to c. The child inherits those cores from its
// first instruction, which matters because runtimes size their thread pools at startup.
func (c Cores) forkOn(fork func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before, err := Allowed()
	if err != nil {
		return err
	}
	if err := c.pinThread(0); err != nil {
		return err
	}
	return errors.Join(fork(), before.pinThread(0))
}
