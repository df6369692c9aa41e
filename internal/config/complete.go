package config

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/nats-io/nkeys"

	"github.com/roomcast/roomcast/internal/access"
	"github.com/roomcast/roomcast/internal/auth"
	"github.com/roomcast/roomcast/internal/certs"
	"github.com/roomcast/roomcast/internal/hooks"
)

// Complete reads the files that the settings name, fills in the defaults that
// depend on others, and returns the first mistake that it finds.
func (s *Settings) Complete(from *Sources) error {
	if s.Rules.Open = s.Dev; from.file != nil {
		s.Rules.List, s.blankFile = from.file.rules, from.file.blank
	}
	s.completePusher(from)
	for _, name := range strayVariables() {
		s.warn("the variable %s is no setting, and is ignored", name)
	}
	for i, rule := range s.Rules.List {
		if first := s.Rules.Covering(rule.Match); first < i {
			s.warn("%s: [[rooms]] number %d (%q) never counts, because number %d (%q) comes first", from.file.path, i+1, rule.Match, first+1, s.Rules.List[first].Match)
		}
	}
	for _, step := range []func(*Sources){s.completePorts, s.completeTokens, s.completeExtraSecrets, s.completeCluster, s.completeBackend, s.completeLimits, s.checkRetention, s.completeKeys} {
		step(from)
	}
	s.Warnings = append(s.Warnings, from.warnings...)
	return from.err
}

func (s *Settings) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

func (s *Settings) completePorts(from *Sources) {
	if s.Dev {
		s.Listen = cmp.Or(s.Listen, "127.0.0.1:8080")
	}
	s.Listen, s.ChatPage = cmp.Or(s.Listen, ":8080"), cmp.Or(s.ChatPage, &s.Dev)
	from.address("admin-listen", &s.AdminListen)
	if host := from.address("listen", &s.Listen); s.Dev && !access.IsLoopback(host) {
		s.warn("--dev is listening on %s, beyond loopback: whoever reaches it can be any user in any room", s.Listen)
	}
	if s.Listen == s.AdminListen && !strings.HasSuffix(s.Listen, ":0") {
		from.refuse("listen", "%s is the admin port's address too (%s); each needs its own", s.Listen, from.name("admin-listen"))
	}
	from.keyPair("tls", s.TLSCert, s.TLSKey)
	from.keyPair("admin-tls", s.AdminTLSCert, s.AdminTLSKey)
	if s.LogFormat = strings.ToLower(strings.TrimSpace(s.LogFormat)); s.LogFormat != "text" && s.LogFormat != "json" {
		from.refuse("log-format", "%q is neither text nor json", s.LogFormat)
	}
}

func (s *Sources) address(flag string, address *string) (host string) {
	*address = strings.TrimSpace(*address)
	host, port, err := net.SplitHostPort(*address)
	if _, bad := strconv.ParseUint(port, 10, 16); err != nil || bad != nil {
		s.refuse(flag, "%q is not a host and port such as 127.0.0.1:8080, [::1]:8080 or :8080", *address)
	}
	return strings.ToLower(host)
}

func (s *Sources) keyPair(prefix, certFile, keyFile string) {
	switch {
	case certFile == "" && keyFile == "":
	case certFile == "":
		s.refuse(prefix+"-key", "it needs --%s-cert", prefix)
	case keyFile == "":
		s.refuse(prefix+"-cert", "it needs --%s-key", prefix)
	default:
		_, err := certs.LoadPair(certFile, keyFile)
		if _, ofKey := errors.AsType[certs.KeyError](err); ofKey {
			s.refuse(prefix+"-key", "%v", err)
		} else if err != nil {
			s.refuse(prefix+"-cert", "%v", err)
		}
	}
}

// httpURL checks a URL. Its errors never show the URL, which may hold a password.
func (s *Sources) httpURL(flag string, address *string) {
	if *address = strings.TrimSpace(*address); *address == "" {
		return
	}
	if u, err := url.Parse(*address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		s.refuse(flag, "it is not a URL that starts with http:// or https://")
	}
}

// Complete reads the secret's file, and checks the secret if there is one.
func (s *Signing) Complete(from *Sources) error {
	from.secret("jwt-secret", &s.JWTSecret, s.JWTSecretFile)
	if err := auth.CheckSecret(s.JWTSecret); err != nil && s.JWTSecret != "" {
		flag := "jwt-secret"
		if s.JWTSecretFile != "" {
			flag += "-file"
		}
		from.refuse(flag, "%v", err)
	}
	return from.err
}

// Options returns how tokens are signed.
func (s *Signing) Options() auth.Options {
	return auth.Options{Secret: s.JWTSecret, Issuer: s.JWTIssuer, Audience: s.JWTAudience}
}

func (s *Settings) completeTokens(from *Sources) {
	_ = s.Signing.Complete(from) // from records the error
	if from.httpURL("jwks-url", &s.JWKSURL); s.JWKSURL != "" && s.Signing.JWTAudience == "" {
		from.refuse("jwks-url", "it needs --jwt-audience (* for any), or the provider's tokens for other applications would pass")
	}
	if text := s.JWTPublicKey; text != "" {
		if !strings.Contains(text, "-----BEGIN") {
			text = from.readSecret("jwt-public-key", text)
		}
		var err error
		if s.PublicKeys, err = auth.ParsePublicKeys([]byte(text)); err != nil {
			from.refuse("jwt-public-key", "%v", err)
		}
	}
}

// completeKeys runs last, and names all the missing keys in one error.
func (s *Settings) completeKeys(from *Sources) {
	if s.AdminKeyFile != "" {
		s.AdminKey = append(s.AdminKey, strings.Split(from.readSecret("admin-key-file", s.AdminKeyFile), "\n")...)
	}
	s.AdminKey = trimItems(s.AdminKey)
	for _, key := range s.AdminKey {
		if strings.ContainsFunc(key, unicode.IsControl) {
			from.refuse("admin-key", "a key cannot hold a control character")
		} else if len(key) < 16 && !s.Dev {
			s.warn("an admin key has only %d characters, and could be guessed", len(key))
		}
	}
	if s.GeneratedKey = s.Dev && len(s.AdminKey) == 0; s.GeneratedKey {
		s.AdminKey = []string{strings.ToLower(rand.Text())}
	}
	var missing []string
	if len(s.AdminKey) == 0 {
		missing = append(missing, "--admin-key (GATEWAY_ADMIN_KEY) for the admin API")
	}
	if !s.Dev && !s.Rules.Pusher && s.Signing.JWTSecret == "" && s.JWTPublicKey == "" && s.JWKSURL == "" {
		missing = append(missing, "one of --jwt-secret (GATEWAY_JWT_SECRET), --jwt-public-key and --jwks-url for clients' tokens")
	}
	if len(missing) > 0 && from.err == nil {
		from.err = errors.New("set " + strings.Join(missing, ", and ") + "; or try the gateway out with --dev")
	}
}

// trimItems trims the items of a list, and drops those that are empty.
func trimItems(items []string) []string {
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

var (
	namespaceSyntax = regexp.MustCompile(`^[A-Za-z0-9_-]{1,32}$`)
	nodeNameSyntax  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)
)

func (s *Settings) completeCluster(from *Sources) {
	from.secret("cluster-secret", &s.ClusterSecret, s.ClusterSecretFile)
	from.secret("nats-url", &s.NATSURL, s.NATSURLFile)
	s.ClusterPeers = trimItems(s.ClusterPeers)
	for i := range s.ClusterPeers {
		from.address("cluster-peers", &s.ClusterPeers[i])
	}
	if s.ClusterAdvertise != "" {
		from.address("cluster-advertise", &s.ClusterAdvertise)
	}
	clustered := s.ClusterListen != ""
	if clustered {
		from.address("cluster-listen", &s.ClusterListen)
	}
	switch {
	case !namespaceSyntax.MatchString(s.Namespace):
		from.refuse("namespace", "%q is not 1 to 32 letters, digits, - and _", s.Namespace)
	case s.NodeName != "" && !nodeNameSyntax.MatchString(s.NodeName):
		from.refuse("node-name", "%q is not 1 to 128 letters, digits, dots, - and _, starting with a letter or digit", s.NodeName)
	case clustered && s.NATSURL != "":
		from.refuse("cluster-listen", "it joins embedded servers, and --nats-url replaces them; give one of the two")
	case clustered && s.ClusterSecret == "":
		from.refuse("cluster-listen", "it needs --cluster-secret, or anybody could join the bus")
	case clustered && len(s.ClusterPeers) == 0:
		from.refuse("cluster-listen", "it needs --cluster-peers")
	case !clustered && len(s.ClusterPeers) > 0:
		from.refuse("cluster-peers", "it needs --cluster-listen")
	case s.Replicas < 0 || s.Replicas > 5:
		from.refuse("replicas", "%d is not from 1 to 5", s.Replicas)
	case s.Replicas > 1 && !clustered && s.NATSURL == "":
		from.refuse("replicas", "more than one needs --cluster-listen or --nats-url")
	case s.NATSIngest && s.NATSURL == "":
		from.refuse("nats-ingest", "it needs an external NATS, given with --nats-url")
	case s.NATSURL != "" && s.HistorySync:
		from.refuse("history-sync", "it is for the embedded server; set sync_interval: always in the external one's configuration")
	case s.NATSURL == "" && s.NATSCreds+s.NATSCA+s.NATSCert != "":
		from.refuse("nats-url", "it is needed by --nats-creds, --nats-ca and --nats-cert")
	}
	from.keyPair("nats", s.NATSCert, s.NATSKey)
	if s.NATSCA != "" {
		if _, err := certs.LoadAuthorities(s.NATSCA); err != nil {
			from.refuse("nats-ca", "%v", err)
		}
	}
	if s.NATSCreds != "" {
		if err := checkCredentials(s.NATSCreds); err != nil {
			from.refuse("nats-creds", "%v", err)
		}
	}
}

// checkCredentials parses the file as the NATS client will. Only the server can validate the
// JWT.
func checkCredentials(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if _, err := nkeys.ParseDecoratedNKey(text); err != nil {
		return fmt.Errorf("%s holds no usable seed (%w); give the .creds file as nsc wrote it", path, err)
	}
	return nil
}

func (s *Settings) completeBackend(from *Sources) {
	from.secret("hook-secret", &s.HookSecret, s.HookSecretFile)
	from.httpURL("auth-hook-url", &s.AuthHookURL)
	from.httpURL("webhook-url", &s.WebhookURL)
	if s.WebhookEvents = trimItems(s.WebhookEvents); len(s.WebhookEvents) == 0 {
		s.WebhookEvents = hooks.EventTypes()
	}
	for i, given := range s.WebhookEvents {
		if s.WebhookEvents[i] = strings.ToLower(given); !slices.Contains(hooks.EventTypes(), s.WebhookEvents[i]) {
			from.refuse("webhook-events", "%q is not one of %s", given, strings.Join(hooks.EventTypes(), ", "))
		}
	}
	if s.AuthHookURL == "" && !s.Dev && s.Rules.UsesAudience(access.Backend) {
		from.refuse("auth-hook-url", `it is needed, because a rule in %s says "backend"`, from.file.path)
	}
	if s.AuthHookURL == "" && slices.ContainsFunc(s.Rules.List, func(r access.Rule) bool { return r.PublishHook }) {
		from.refuse("auth-hook-url", "it is needed, because a rule in %s says publish-hook = true", from.file.path)
	}
	if err := hooks.CheckSecret(s.HookSecret); err != nil && s.AuthHookURL+s.WebhookURL != "" {
		from.refuse("hook-secret", `%v; make one with: echo "whsec_$(openssl rand -base64 32)"`, err)
	}
}
