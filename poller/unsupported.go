//go:build !linux

// A second package name stops a build while it is still loading packages. So it
// prints this name in one line, at once, and no error from any other package.

package Roomcast_needs_Linux__set_GOOS_or_use_Docker_or_WSL
