package config

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/roomcast/roomcast/internal/testkit"
)

func parser(args ...string) Parse {
	return func() (*Settings, *Sources, error) {
		s, sources := new(Settings), new(Sources)
		_, err := kong.Must(s, append(Readers(), kong.Resolvers(sources))...).Parse(args)
		return s, sources, err
	}
}

// alter gives a setting's zero value some other one.
func alter(t *testing.T, v reflect.Value) {
	switch {
	case v.CanInt():
		v.SetInt(1)
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
	case v.Kind() == reflect.Struct:
		alter(t, v.Field(0))
	default:
		t.Fatalf("cannot alter a %v", v.Type())
	}
}

func TestEverySettingIsReloadedOrNamedAsNeedingARestart(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reloading.md")
	testkit.Check(t, err)
	flags := Flags()
	for _, name := range reloadable {
		if flags[name] == nil || !strings.Contains(string(manual), "`--"+name+"`") {
			t.Errorf("--%s is no flag, or the manual does not say what reloading it does", name)
		}
	}
	for name, flag := range flags {
		if filled, isFile := strings.CutSuffix(name, "-file"); isFile && flags[filled] != nil {
			continue // what the file holds is compared
		}
		next, want := new(Settings), []string{name}
		if alter(t, flagsOf(next)[name].Target); slices.Contains(reloadable, name) {
			want = nil
		} else if flag.Tag.Has("secret") && !strings.Contains(string(manual), "`--"+name+"`") {
			t.Errorf("--%s is a secret, so it should be reloaded, or the manual should say that it is not", name)
		}
		if got := new(Settings).changesThatNeedRestart(next); !slices.Equal(got, want) {
			t.Errorf("after a change of --%s, %v need a restart", name, got)
		}
	}
}

func TestAReloadNamesASecretWhoseFileHasChanged(t *testing.T) {
	path := write(t, "url", "nats://first")
	args := []string{"--dev", "--nats-url-file", path}
	s := mustLoad(t, args...)
	for url, want := range map[string]string{" nats://first\r\n": "[]", "nats://second": "[nats-url]"} {
		testkit.Check(t, os.WriteFile(path, []byte(url), 0o600))
		next, err := s.Reload(t.Context(), parser(args...))
		testkit.Check(t, err)
		testkit.Equal(t, "what needs a restart", fmt.Sprint(next.NeedRestart), want)
	}
}

func TestAReloadWaitsForAFileThatIsBeingWritten(t *testing.T) {
	const rule = "[[rooms]]\nmatch = \"a\"\n"
	whole, path := strings.Repeat(rule, 3), write(t, "c.toml", rule)
	args := []string{"--dev", "--config", path}
	lengths := []int{0, 5, len(rule), 2 * len(rule)}
	next, err := mustLoad(t, args...).Reload(t.Context(), func() (*Settings, *Sources, error) {
		text := whole
		if len(lengths) > 0 {
			text, lengths = whole[:lengths[0]], lengths[1:]
		}
		testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
		return parser(args...)()
	})
	testkit.Check(t, err)
	testkit.Equal(t, "rules", len(next.Settings.Rules.List), 3)
}

func TestAReloadRefusesToLoseTheAdminKey(t *testing.T) {
	path := write(t, "c.toml", `admin-key = "given"`)
	s := mustLoad(t, "--dev", "--config", path)
	testkit.Check(t, os.WriteFile(path, []byte("# no key"), 0o600))
	if _, err := s.Reload(t.Context(), parser("--dev", "--config", path)); err == nil || !strings.HasPrefix(err.Error(), "--admin-key:") {
		t.Errorf("got %v", err)
	}
}

func TestExtraSecretsAsPeopleGiveThem(t *testing.T) {
	other, withComma := strings.ToUpper(secret), secret+", and more"
	for _, args := range [][]string{
		{"--jwt-extra-secret", " " + other, "--jwt-extra-secret-file", write(t, "s", "\ufeff\r\n "+withComma+" \r\n\r\n")},
		{"--jwt-extra-secret-file", write(t, "s", other+"\r"+withComma)},
		{"--config", write(t, "c.toml", fmt.Sprintf("jwt-extra-secret = [%q, %q]", other, withComma))},
	} {
		if got := mustLoad(t, append(args, "--dev")...).JWTExtraSecret; !slices.Equal(got, []string{other, withComma}) {
			t.Errorf("%q gives %q", args, got)
		}
	}
	for want, args := range map[string][]string{
		"--jwt-extra-secret: item 2 (a comma separates items): the secret has 8 bytes": {"--jwt-extra-secret", withComma},
		"line 3: Standard Webhooks":        {"--hook-extra-secret-file", write(t, "s", secret+"\n\nwhsec_"+secret+"!")},
		"--hook-extra-secret-file: open":   {"--hook-extra-secret-file", "missing"},
		"at most 16 extra secrets, not 17": {"--jwt-extra-secret-file", write(t, "s", strings.Repeat(secret+"\n", 17))},
	} {
		if _, err := load(append(args, "--dev")...); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
