package auth

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
)

const maxKeySet = 1 << 20

// ed25519Name is RFC 9864's name for what RFC 8037 calls EdDSA.
const ed25519Name = "Ed25519"

func init() {
	jwt.RegisterSigningMethod(ed25519Name, func() jwt.SigningMethod { return jwt.SigningMethodEdDSA })
}

// signingKey is a usable key of a provider's set.
type signingKey struct {
	id         string   // empty if it has none
	algorithms []string // empty for any
	public     jwt.VerificationKey
}

// matches reports whether the key fits the id and algorithm in a token's header. If either
// side has no id, the ids are not compared.
func (k signingKey) matches(id, algorithm string) bool {
	return (id == "" || k.id == "" || id == k.id) && (len(k.algorithms) == 0 || slices.Contains(k.algorithms, algorithm))
}

// notAKeySet is an error that says what --jwks-url serves instead of a key set. It quotes
// nothing of the answer, so it is safe to show to a client.
type notAKeySet string

func (e notAKeySet) Error() string { return "--jwks-url serves " + string(e) }

// parseKeySet returns a set's signing keys, and what is wrong with those that it had to leave
// out. One bad key does not invalidate the others (RFC 7517, section 5).
func parseKeySet(text []byte) (keys []signingKey, faults []string, err error) {
	if len(text) > maxKeySet {
		return nil, nil, notAKeySet("more than the 1 MiB that a key set may have")
	}
	var set map[string]json.RawMessage
	var items []json.RawMessage
	if json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &set) != nil || json.Unmarshal(set["keys"], &items) != nil {
		return nil, nil, describe(text, set)
	}
	for i, item := range items {
		switch key, err := parseKey(item); {
		case err == nil:
			keys = append(keys, key)
		case !errors.Is(err, errNotForSigning):
			faults = append(faults, fmt.Sprintf("key %d (%.64q): %v", i+1, key.id, err))
		}
	}
	if len(keys) == 0 {
		return nil, faults, notAKeySet("a key set without a signing key that can be used")
	}
	return keys, faults, nil
}

// describe recognizes what providers publish beside their key sets. object is nil unless text is a JSON object.
func describe(text []byte, object map[string]json.RawMessage) notAKeySet {
	switch hasPEM := bytes.Contains(text, []byte("-----BEGIN ")); {
	case object["jwks_uri"] != nil:
		return "an OpenID discovery document, not a key set; use the address in its jwks_uri"
	case object["kty"] != nil:
		return `a single key, not a key set; put it in {"keys":[…]}`
	case hasPEM && object != nil:
		return "a map of certificates, not a key set; use the provider's JWKS address, which for Firebase is " +
			"https://www.googleapis.com/service_accounts/v1/jwk/securetoken@system.gserviceaccount.com"
	case hasPEM:
		return "PEM, not a key set; use the provider's JWKS address, or give this text to --jwt-public-key"
	}
	return `something that is not a JSON Web Key Set, {"keys":[…]}; use the provider's JWKS address`
}

var errNotForSigning = errors.New("it is for encryption")

// parseKey reads only the members that verifying needs, by their exact names.
// Providers get the others wrong in many ways, and jwkset would refuse the key.
func parseKey(text []byte) (key signingKey, err error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(text, &members) != nil || members == nil {
		return key, errors.New("it is not a JSON object")
	}
	_ = json.Unmarshal(members["kid"], &key.id) // any other type counts as none, as in a token's header
	read := func(name string, into any) {
		if value := members[name]; value != nil && json.Unmarshal(value, into) != nil && err == nil {
			err = fmt.Errorf("%q is not a string", name)
		}
	}
	readList := func(name string) (values jwt.ClaimStrings) {
		read(name, &values)
		return slices.DeleteFunc(values, func(value string) bool { return value == "" })
	}
	if uses := readList("use"); slices.Contains(uses, "enc") && !slices.Contains(uses, "sig") {
		return key, errNotForSigning
	}
	if key.algorithms = readList("alg"); slices.Contains(key.algorithms, ed25519Name) {
		key.algorithms = append(key.algorithms, jwt.SigningMethodEdDSA.Alg())
	}
	var needed jwkset.JWKMarshal
	switch read("kty", &needed.KTY); needed.KTY {
	case jwkset.KtyRSA:
		read("n", &needed.N)
		read("e", &needed.E)
	case jwkset.KtyEC:
		read("y", &needed.Y)
		fallthrough
	case jwkset.KtyOKP:
		read("x", &needed.X)
		read("crv", &needed.CRV)
	}
	if err != nil {
		return key, err
	}
	if needed.CRV == jwkset.CrvX25519 {
		return key, errNotForSigning
	}
	parsed, err := jwkset.NewJWKFromMarshal(needed, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
	key.public = parsed.Key()
	return key, err
}
