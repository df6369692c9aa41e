package jsontext

import "iter"

// Items yields the values of a valid JSON array, each as the bytes that were sent.
func Items(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for text := skipBlanks(array[1:]); text[0] != ']'; {
			length, _ := measureValue(text)
			if !yield(text[:length:length]) {
				return
			}
			if text = skipBlanks(text[length:]); text[0] == ',' {
				text = skipBlanks(text[1:])
			}
		}
	}
}
