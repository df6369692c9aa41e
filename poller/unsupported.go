//go:build !linux

package poller

// Every other file needs Linux, so this is the only error that a build prints.
const _ int = "Roomcast needs Linux: set GOOS=linux, or use Docker or WSL 2"
