package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/alecthomas/kong"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/names"
)

const rulesKey = "rooms"

// file is the TOML file, with its keys in lower case.
type file struct {
	path   string
	values map[string]any
	rules  []access.Rule
	blank  bool // it has not even a comment
}

func readText(path string) (string, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(raw))
	return text, err
}

func readFile(path string, flags map[string]*kong.Flag) (*file, error) {
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	f := &file{path: path, blank: strings.TrimSpace(text) == ""}
	if err := f.parse(text, flags); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func (f *file) parse(text string, flags map[string]*kong.Flag) (err error) {
	var table map[string]any
	if _, err = toml.Decode(text, &table); err != nil {
		return syntaxError(err, text, flags)
	}
	if f.values, err = foldKeys(table); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(f.values)) {
		switch dashed := strings.ReplaceAll(key, "_", "-"); {
		case key == rulesKey:
			f.rules, err = parseRules(f.values[key], flags)
		case key == "config":
			err = errors.New(`key "config": one file cannot name another`)
		case flags[key] == nil && flags[dashed] != nil:
			err = fmt.Errorf("unknown key %q; did you mean %q?", key, dashed)
		case flags[key] == nil:
			err = fmt.Errorf("unknown key %q", key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// bareValue matches a line whose value is neither in quotes nor a list.
var bareValue = regexp.MustCompile(`^\s*([\w-]+)\s*=\s*[^\s"'\[{]`)

// oddSpace matches a Unicode space, as copied from a web page, that comes before any string or
// comment on its line.
var oddSpace = regexp.MustCompile(`^[^"'#]*?([^\P{Zs} ]|\x{200B})`)

// syntaxError withholds the parser's message where it might quote a secret.
func syntaxError(err error, text string, flags map[string]*kong.Flag) error {
	syntax, ok := errors.AsType[toml.ParseError](err)
	if !ok {
		return err
	}
	line, key, cause := syntax.Position.Line, syntax.LastKey, syntax.Message
	if lines := strings.Split(text, "\n"); line >= 1 && line <= len(lines) {
		if strings.Contains(strings.TrimSuffix(lines[line-1], "\r"), "\r") {
			return fmt.Errorf("line %d ends in a lone carriage return; save the file with LF or CRLF line ends", line)
		}
		if found := oddSpace.FindStringSubmatch(lines[line-1]); found != nil {
			return fmt.Errorf("line %d has %U, which looks like a space and is none; type the line again", line, []rune(found[1])[0])
		}
		_, faultAlone := toml.Decode(lines[line-1], new(map[string]any))
		if found := bareValue.FindStringSubmatch(lines[line-1]); found != nil && faultAlone != nil {
			key, cause = found[1], "a value other than a number, true or false needs straight quotes"
		}
	}
	if flag := flags[strings.ToLower(key)]; flag != nil && flag.Tag.Has("secret") {
		cause = "give it once, with its value in straight quotes"
	}
	if key == "" {
		return fmt.Errorf("line %d: %s", line, cause)
	}
	return fmt.Errorf("line %d, key %q: %s", line, key, cause)
}

func foldKeys(table map[string]any) (map[string]any, error) {
	folded := make(map[string]any, len(table))
	for key, value := range table {
		key = strings.ToLower(strings.TrimSpace(key))
		if _, twice := folded[key]; twice {
			return nil, fmt.Errorf("key %q is given twice", key)
		}
		folded[key] = value
	}
	return folded, nil
}

func parseRules(value any, flags map[string]*kong.Flag) (rules []access.Rule, err error) {
	tables, ok := value.([]map[string]any)
	if inline, isList := value.([]any); isList {
		tables, ok = make([]map[string]any, len(inline)), true
		for i := 0; i < len(inline) && ok; i++ {
			tables[i], ok = inline[i].(map[string]any)
		}
	}
	if !ok {
		return nil, fmt.Errorf("key %q: each rule starts with [[rooms]], in double brackets", rulesKey)
	}
	rules = make([]access.Rule, len(tables))
	for i, table := range tables {
		if rules[i], err = parseRule(table, flags); err != nil {
			return nil, fmt.Errorf("[[rooms]] number %d: %w", i+1, err)
		}
	}
	return rules, nil
}

func parseRule(table map[string]any, flags map[string]*kong.Flag) (rule access.Rule, err error) {
	if table, err = foldKeys(table); err != nil {
		return rule, err
	}
	audiences := map[string]*access.Audience{"read": &rule.Read, "write": &rule.Write}
	switches := map[string]*bool{"history": &rule.History, "edit": &rule.Edit, "presence": &rule.Presence, "status": &rule.Status, "publish-hook": &rule.PublishHook}
	rule.History, rule.Presence, rule.SaysHistory = true, true, table["history"] != nil
	for _, key := range slices.Sorted(maps.Keys(table)) {
		text, isText := table[key].(string)
		on, isBool := table[key].(bool)
		switch {
		case switches[key] != nil && isBool:
			*switches[key] = on
		case switches[key] != nil:
			err = errors.New("it must be true or false, without quotes")
		case audiences[key] != nil && isText:
			err = audiences[key].UnmarshalText([]byte(text))
		case key == "match" && isText && text != strings.TrimSpace(text):
			err = fmt.Errorf("%q starts or ends with a space, which would be part of the name", text)
		case key == "match" && isText:
			rule.Match = names.Pattern(text)
		case key == "slots" && isText:
			err = rule.Slots.UnmarshalText([]byte(text))
		case key == "match" || key == "slots" || audiences[key] != nil:
			err = errors.New("it must be one string, in quotes")
		case key == "history-size":
			rule.HistorySize, err = parseHistorySize(table[key])
		case key == "history-ttl":
			rule.HistoryTTL, err = parseHistoryTTL(table[key])
		case key == "state-ttl":
			rule.StateTTL, err = parseStateTTL(table[key])
		case key == "state_ttl" || key == "publish_hook" || key == "history_size" || key == "history_ttl":
			return rule, fmt.Errorf("unknown key %q; did you mean %q?", key, strings.ReplaceAll(key, "_", "-"))
		case flags[key] != nil:
			err = errors.New("this is not part of a rule; put it above the first [[rooms]]")
		default:
			return rule, fmt.Errorf("unknown key %q", key)
		}
		if err != nil {
			return rule, fmt.Errorf("key %q: %w", key, err)
		}
	}
	return rule, rule.Check()
}
