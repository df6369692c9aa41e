package config

import (
	"strings"

	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/hooks"
)

// maxExtraSecrets bounds the signatures that are computed for one token or call.
const maxExtraSecrets = 16

// completeExtraSecrets reads and checks the secrets that are accepted during a rotation.
func (s *Settings) completeExtraSecrets(from *Sources) {
	from.extraSecrets("jwt-extra-secret", &s.JWTExtraSecret, s.JWTExtraSecretFile, auth.CheckSecret)
	from.extraSecrets("hook-extra-secret", &s.HookExtraSecret, s.HookExtraSecretFile, hooks.CheckSecret)
}

// extraSecrets adds the lines of a file to a list. The file may be empty, as it is between rotations.
func (s *Sources) extraSecrets(flag string, secrets *[]string, path string, check func(string) error) {
	*secrets = trimItems(*secrets)
	for i, secret := range *secrets {
		if err := check(secret); err != nil {
			s.refuse(flag, "item %d (a comma separates items): %v", i+1, err)
		}
	}
	if path != "" {
		text, err := readText(path)
		if flag += "-file"; err != nil {
			s.refuse(flag, "%v", err)
		}
		for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
			if line = strings.TrimSpace(line); line == "" {
				continue
			}
			if err := check(line); err != nil {
				s.refuse(flag, "%s, line %d: %v", path, i+1, err)
			}
			*secrets = append(*secrets, line)
		}
	}
	if len(*secrets) > maxExtraSecrets {
		s.refuse(flag, "there can be at most %d extra secrets, not %d", maxExtraSecrets, len(*secrets))
	}
}
