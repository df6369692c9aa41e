// Package jsontext reads and writes JSON objects whose values stay the bytes that
// were sent. encoding/json would rewrite users' data, and match keys whatever their
// case. It keeps no state, so any goroutine may call it.
package jsontext

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
)

// Object is a JSON object that is being written. It starts with [Begin].
type Object []byte

// Begin appends an object's opening brace to a buffer.
func Begin(to []byte) Object { return append(to, '{') }

// End returns the buffer with the finished object.
func (o Object) End() []byte { return append(o, '}') }

// key takes a name that needs no escape.
func (o Object) key(name string) Object {
	if len(o) == 0 || o[len(o)-1] != '{' {
		o = append(o, ',')
	}
	return append(append(append(o, '"'), name...), `":`...)
}

// Text takes valid UTF-8, and leaves out an empty value.
func (o Object) Text(name, value string) Object {
	if value == "" {
		return o
	}
	for i := range len(value) {
		if b := value[i]; b < ' ' || b == '"' || b == '\\' {
			quoted, _ := json.Marshal(value) // a string cannot fail
			return append(o.key(name), quoted...)
		}
	}
	return append(append(append(o.key(name), '"'), value...), '"')
}

// Raw takes JSON, and leaves out an empty value.
func (o Object) Raw(name string, value []byte) Object {
	if len(value) == 0 {
		return o
	}
	return append(o.key(name), value...)
}

// Base64 adds bytes as a string, even if there are none.
func (o Object) Base64(name string, value []byte) Object {
	return append(base64.StdEncoding.AppendEncode(append(o.key(name), '"'), value), '"')
}

// Number adds an integer.
func (o Object) Number(name string, value int64) Object {
	return strconv.AppendInt(o.key(name), value, 10)
}

// Flag adds true or false.
func (o Object) Flag(name string, value bool) Object { return strconv.AppendBool(o.key(name), value) }

// List adds an array.
func List[T any](o Object, name string, items []T, appendItem func([]byte, T) []byte) Object {
	o = append(o.key(name), '[')
	for i, item := range items {
		if i > 0 {
			o = append(o, ',')
		}
		o = appendItem(o, item)
	}
	return append(o, ']')
}
