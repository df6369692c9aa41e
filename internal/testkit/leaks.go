package testkit

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// leakTimeout is how long goroutines and descriptors get to go away by themselves.
const leakTimeout = 5 * time.Second

// The keys of these are what [ExcuseLeaks] was given.
var excusedDirectories, excusedFunctions sync.Map

// ExcuseLeaks is for a library's known leak. It lets the open files in a directory,
// and the goroutines that wait in some functions, outlive the tests.
func ExcuseLeaks(directory string, functions ...string) {
	excusedDirectories.Store(directory+"/", nil)
	for _, function := range functions {
		excusedFunctions.Store(function, nil)
	}
}

func isExcused(path string) bool {
	for directory := range excusedDirectories.Range {
		if strings.HasPrefix(path, directory.(string)) {
			return true
		}
	}
	return false
}

// Main is the body of a TestMain. It runs the tests and exits, with a failure
// if they passed but left a goroutine or a descriptor behind.
func Main(m *testing.M) {
	leaks := WatchLeaks()
	code := m.Run()
	if code == 0 {
		if err := leaks(); err != nil {
			fmt.Fprintln(os.Stderr, "FAIL: the tests leaked:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// WatchLeaks notes the process's goroutines and descriptors, and returns a
// function that reports those that have been added since and do not go away.
func WatchLeaks() (leaks func() error) {
	// The first timer makes the runtime open its poller, which it never closes.
	time.AfterFunc(time.Hour, func() {}).Stop()
	known := goleak.IgnoreCurrent()
	before, err := descriptors()
	return func() error {
		if err != nil {
			return err
		}
		ignored := []goleak.Option{known}
		for function := range excusedFunctions.Range {
			ignored = append(ignored, goleak.IgnoreTopFunction(function.(string)))
		}
		for deadline := time.Now().Add(leakTimeout); ; time.Sleep(10 * time.Millisecond) {
			found := errors.Join(goleak.Find(ignored...), descriptorsAddedTo(before))
			if found == nil || time.Now().After(deadline) {
				return found
			}
		}
	}
}

func descriptorsAddedTo(before map[string]string) error {
	now, err := descriptors()
	for number, target := range now {
		if before[number] == target || isExcused(target) {
			continue
		}
		if strings.HasPrefix(target, "pipe:") {
			runtime.GC() // io.Copy between sockets pools its pipes until a collection
		}
		err = errors.Join(err, fmt.Errorf("descriptor %s is still open: %s", number, target))
	}
	return err
}

// descriptors maps the number of each open descriptor to what it refers to.
func descriptors() (map[string]string, error) {
	const directory = "/proc/self/fd/"
	entries, err := os.ReadDir(directory)
	targets := make(map[string]string, len(entries))
	for _, entry := range entries {
		// The directory's own descriptor is listed, and closed by now.
		if target, err := os.Readlink(directory + entry.Name()); err == nil {
			targets[entry.Name()] = target
		}
	}
	return targets, err
}
