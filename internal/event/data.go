package event

import (
	"encoding/base64"
	"errors"

	"github.com/roomcast/roomcast/internal/jsontext"
)

// Base64 is the one value of the field "encoding".
const Base64 = "base64"

// ReadData is the reverse of [AddData]. It takes the field "data" as valid JSON, or nil if
// that is absent, and the text of the field "encoding". JSON is returned as it was given.
func ReadData(value []byte, encoding string) (data []byte, binary bool, err error) {
	switch {
	case encoding == "":
		return value, false, nil
	case encoding != Base64:
		return nil, false, errors.New(`"encoding" must be "base64", or be left out`)
	case value == nil:
		return nil, false, nil
	case value[0] != '"':
		return nil, false, errors.New(`"data" must be a string where "encoding" is "base64"`)
	}
	text, alphabet := jsontext.Unquote(value), base64.StdEncoding
	if n := len(text); n%4 != 0 && text[n-1] != '=' && text[n-1] != '\n' {
		alphabet = base64.RawStdEncoding // some encoders leave out the padding
	}
	if data, err = alphabet.AppendDecode([]byte{}, text); err != nil {
		return nil, false, errors.New(`"data" is not base64 in the standard alphabet: ` + err.Error())
	}
	return data, true, nil
}

// DataSize is how many bytes data takes in JSON.
func DataSize(data []byte, binary bool) int {
	if binary {
		return base64.StdEncoding.EncodedLen(len(data)) + len(`"encoding":"base64",""`)
	}
	return len(data)
}
