package jsontext

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/testkit"
)

func TestAnObjectLeavesOutWhatIsEmpty(t *testing.T) {
	appendInt := func(to []byte, n int) []byte { return Begin(to).Number("n", int64(n)).End() }
	o := Begin([]byte("x")).Text("a", "").Raw("b", nil).Text("c", "{").Raw("d", []byte("[ 1 ]")).Number("e", 0).Flag("f", false)
	o = List(List(o, "g", nil, appendInt), "h", []int{1, -2}, appendInt)
	testkit.Equal(t, "JSON", string(o.End()), `x{"c":"{","d":[ 1 ],"e":0,"f":false,"g":[],"h":[{"n":1},{"n":-2}]}`)
}

func FuzzTextComesBackAsItWas(f *testing.F) {
	for _, seed := range []string{"plain", `"`, `\`, "\x00\n\x7f", "é<\u2028😀", `\ud800`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		written := Begin(nil).Text("A", text).End()
		var standard struct{ A string }
		testkit.Check(t, json.Unmarshal(written, &standard))
		ours := ""
		testkit.Check(t, ScanObject(written, func(_, value []byte) { ours = string(Unquote(value)) }))
		if standard.A != text || ours != text || !DecodesExactly(written) {
			t.Fatalf("%q was written as %s, and read as %q and %q", text, written, standard.A, ours)
		}
	})
}

func TestScanningKeepsEachValuesBytes(t *testing.T) {
	var got []string
	text := " {\r\n" + `"\u0061" : 1.0e1 ,"A":{"}": "\"]"},"a":[ ],"":null}` + "\n"
	testkit.Check(t, ScanObject([]byte(text), func(key, value []byte) { got = append(got, string(key)+"="+string(value)) }))
	testkit.Equal(t, "members", got, []string{"a=1.0e1", `A={"}": "\"]"}`, "a=[ ]", "=null"})
	for _, bad := range []string{"", " ", "[]", "null", `"{}"`, `{"a":1`, `{"a":1}x`, `{"a":1,}`} {
		if ScanObject([]byte(bad), func(_, _ []byte) { t.Errorf("%q has a member", bad) }) == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestDepthCountsTheObjectItself(t *testing.T) {
	for _, depth := range []int{MaxDepth, MaxDepth + 1} {
		text := []byte(`{"data":` + strings.Repeat("[", depth-1) + `"[["` + strings.Repeat("]", depth-1) + `,"id":1}`)
		testkit.Equal(t, "depth", Depth(text), depth)
		members := 0
		err := ScanObject(text, func(_, _ []byte) { members++ })
		testkit.Equal(t, "too deep at "+strconv.Itoa(depth), errors.Is(err, ErrTooDeep), depth > MaxDepth)
		testkit.Equal(t, "members visited", members, 2)
	}
	testkit.Equal(t, "a number's depth", Depth([]byte(" 1")), 0)
}

func TestOnlyUnicodeDecodesExactly(t *testing.T) {
	for text, want := range map[string]bool{
		`"é"`: true, `"\ud83d\ude00"`: true, `"\uD83D\uDE00"`: true, `"\\ud800"`: true, `"\ud7ff\ue000\ufffd"`: true,
		`"\ud800"`: false, `"\uDC00"`: false, `"\ude00\ud83d"`: false, `"\ud800\ud83d\ude00"`: false, `"\\\ud800"`: false,
		`["\ud83d","\ude00"]`: false, "\"\xff\"": false,
	} {
		testkit.Equal(t, text, DecodesExactly([]byte(text)), want)
	}
}
