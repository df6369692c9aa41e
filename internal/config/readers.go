package config

import (
	"fmt"
	"log/slog"
	"reflect"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
)

// Readers replaces those of kong's readers that surprise people: kong reads 010 as eight, and
// does not know the level "warning". The tag type:"homepath" marks a path that may start with
// ~/, which no shell expands in a file or after an =.
func Readers() []kong.Option {
	return []kong.Option{
		kong.TypeMapper(reflect.TypeFor[int](), reader(readCount)),
		kong.TypeMapper(reflect.TypeFor[slog.Level](), reader(readLevel)),
		kong.NamedMapper("homepath", reader(func(path string) (string, error) { return expandHome(path), nil })),
	}
}

func reader[T any](read func(string) (T, error)) kong.MapperFunc {
	return func(ctx *kong.DecodeContext, target reflect.Value) error {
		var text string
		if err := ctx.Scan.PopValueInto("value", &text); err != nil {
			return err
		}
		value, err := read(strings.TrimSpace(text))
		target.Set(reflect.ValueOf(value))
		return err
	}
}

func readCount(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return count, nil
}

func readLevel(text string) (level slog.Level, err error) {
	if strings.EqualFold(text, "warning") {
		return slog.LevelWarn, nil
	}
	if level.UnmarshalText([]byte(text)) != nil {
		return 0, fmt.Errorf("%q is not one of debug, info, warn and error", text)
	}
	return level, nil
}

func expandHome(path string) string {
	if strings.HasPrefix(path, "~/") {
		return kong.ExpandPath(path)
	}
	return path
}
