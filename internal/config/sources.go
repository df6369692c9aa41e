package config

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"

	"github.com/alecthomas/kong"
)

// Sources gives kong a value for each setting whose flag was not given: from its variable, or
// else from its key in the file. It remembers which, so that an error can name the setting as
// the user wrote it.
type Sources struct {
	file     *file
	origins  map[string]string // by flag
	err      error
	warnings []string
}

// Variable returns the name of a flag's environment variable.
func Variable(flag string) string {
	return "GATEWAY_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Flags returns the flags of [Settings] by name.
func Flags() map[string]*kong.Flag { return flagsOf(new(Settings)) }

// flagsOf returns flags whose targets are the fields of s.
func flagsOf(s *Settings) map[string]*kong.Flag {
	flags := map[string]*kong.Flag{}
	for _, flag := range kong.Must(s, append(Readers(), kong.NoDefaultHelp())...).Model.Flags {
		flags[flag.Name] = flag
	}
	return flags
}

// Validate is part of kong.Resolver.
func (*Sources) Validate(*kong.Application) error { return nil }

// Resolve keeps its first error for Complete, since kong would blame the flag.
func (s *Sources) Resolve(ctx *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	if flag.Group == nil || s.err != nil {
		return nil, nil
	}
	if s.origins == nil {
		s.origins = map[string]string{}
		if path := configPath(ctx); path != "" {
			if s.file, s.err = readFile(path, Flags()); s.err != nil {
				return nil, nil
			}
		}
	}
	var value any
	if text := strings.TrimSpace(os.Getenv(Variable(flag.Name))); text != "" {
		value, s.origins[flag.Name] = text, Variable(flag.Name)
	} else if s.file != nil && s.file.values[flag.Name] != nil {
		value, s.origins[flag.Name] = s.file.values[flag.Name], fmt.Sprintf("%s: key %q", s.file.path, flag.Name)
	} else {
		return nil, nil
	}
	value, err := asTyped(value, flag)
	if err == nil {
		trial := reflect.New(flag.Target.Type()).Elem()
		err = flag.Mapper.Decode(&kong.DecodeContext{Value: flag.Value, Scan: kong.Scan().PushTyped(value, kong.FlagValueToken)}, trial)
	}
	if err != nil {
		s.err = fmt.Errorf("%s: %w", s.origins[flag.Name], err)
		return nil, nil
	}
	return value, nil
}

func configPath(ctx *kong.Context) string {
	for _, step := range ctx.Path {
		if step.Flag != nil && step.Flag.Name == "config" && !step.Resolved {
			return ctx.FlagValue(step.Flag).(string)
		}
	}
	return expandHome(strings.TrimSpace(os.Getenv(Variable("config"))))
}

var switchWords = map[string]bool{"on": true, "off": false}

// asTyped turns a TOML value into what would be typed after the flag. kong would
// take a bare number for nanoseconds, and round a fraction.
func asTyped(value any, flag *kong.Flag) (any, error) {
	switch value := value.(type) {
	case string, int64, float64, bool:
		text := strings.TrimSpace(fmt.Sprint(value))
		if on, known := switchWords[strings.ToLower(text)]; known && flag.IsBool() {
			return on, nil
		}
		return text, nil
	case []any:
		if !flag.IsSlice() {
			return nil, errors.New("it takes one value, not a list")
		}
		for _, item := range value {
			if _, isText := item.(string); !isText {
				return nil, errors.New("each item of the list must be in quotes")
			}
		}
		return value, nil
	}
	return nil, errors.New("it must be a string, a number, true or false")
}

// Kubernetes sets these for every service whose name starts with "gateway".
var serviceVariable = regexp.MustCompile(`_(PORT|SERVICE)(_|$)`)

// strayVariables returns the variables that look like settings but are not.
func strayVariables() (stray []string) {
	known := map[string]bool{}
	for flag := range Flags() {
		known[Variable(flag)] = true
	}
	for _, flag := range connectionFlags {
		known[Variable(flag)] = true
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, Variable("")) && !known[name] && !serviceVariable.MatchString(name) {
			stray = append(stray, name)
		}
	}
	return stray
}

// name says where a setting came from, or would most simply be given.
func (s *Sources) name(flag string) string {
	if origin := s.origins[flag]; origin != "" {
		return origin
	}
	return "--" + flag
}

// refuse records an error in a setting. Only the first is kept.
func (s *Sources) refuse(flag, format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("%s: %s", s.name(flag), fmt.Sprintf(format, args...))
	}
}

// secret fills in a secret, which may be given directly or in the file that the flag's -file
// variant names.
func (s *Sources) secret(flag string, value *string, path string) {
	if path != "" && *value != "" {
		s.refuse(flag+"-file", "%s is set too; give one of them", s.name(flag))
	} else if path != "" {
		*value = s.readSecret(flag+"-file", path)
	}
	*value = strings.TrimSpace(*value)
	if lines := strings.FieldsFunc(*value, func(r rune) bool { return r == '\n' || r == '\r' }); len(lines) > 1 {
		if path != "" {
			flag += "-file"
		}
		s.warnings = append(s.warnings, fmt.Sprintf("%s: it has %d lines, which are taken together as one secret, not as one each", s.name(flag), len(lines)))
	}
}

func (s *Sources) readSecret(flag, path string) string {
	text, err := readText(path)
	if err != nil {
		s.refuse(flag, "%v", err)
	} else if strings.TrimSpace(text) == "" {
		s.refuse(flag, "%s is empty", path)
	}
	return text
}
