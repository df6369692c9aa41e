// Package names is the one grammar of room names, user ids and patterns, which
// every way into the gateway checks. It keeps no state, so any goroutine may call it.
package names

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxSize is the length of the longest name, in bytes.
	MaxSize = 200
	// AnonymousPrefix starts the user id of a connection without a token.
	AnonymousPrefix = "anon:"
)

// CheckRoom says what is wrong with a room's name.
func CheckRoom(name string) error {
	if err := check("room name", name); err != nil {
		return err
	}
	if strings.Contains(name, "*") {
		return errors.New("a room name cannot contain *")
	}
	return nil
}

// CheckUser says what is wrong with a user id.
func CheckUser(id string) error { return check("user id", id) }

// CheckSlot says what is wrong with a slot's name, which can be any user id.
func CheckSlot(name string) error { return check("slot name", name) }

// IsAnonymous reports whether id is of a connection without a token.
func IsAnonymous(id string) bool { return strings.HasPrefix(id, AnonymousPrefix) }

// CheckNamedUser is CheckUser for an id that a token or a client states as its own.
func CheckNamedUser(id string) error {
	if IsAnonymous(id) {
		return fmt.Errorf("a user id cannot start with %q", AnonymousPrefix)
	}
	return CheckUser(id)
}

func check(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("the %s is missing or empty", what)
	case len(name) > MaxSize:
		return fmt.Errorf("a %s has at most %d bytes, not %d", what, MaxSize, len(name))
	case !utf8.ValidString(name):
		return fmt.Errorf("a %s must be valid UTF-8", what)
	case strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("a %s cannot contain a control character", what)
	case name == "." || name == "..":
		return fmt.Errorf("a %s cannot be %q", what, name)
	}
	return nil
}

// Pattern is a room's name, or a prefix and *.
type Pattern string

// Check says what is wrong with p.
func (p Pattern) Check() error {
	name, isPrefix := strings.CutSuffix(string(p), "*")
	if strings.Contains(name, "*") {
		return fmt.Errorf("pattern %q: * can only come last", p)
	}
	if isPrefix && strings.Trim(name, ".") == "" {
		return nil
	}
	if err := CheckRoom(name); err != nil {
		return fmt.Errorf("pattern %q: %w", p, err)
	}
	return nil
}

// Match also returns the part of room that the * stands for.
func (p Pattern) Match(room string) (rest string, matches bool) {
	if prefix, isPrefix := strings.CutSuffix(string(p), "*"); isPrefix {
		return strings.CutPrefix(room, prefix)
	}
	return "", room == string(p)
}
