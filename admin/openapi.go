package admin

import (
	"bytes"
	_ "embed"
	"net/http"
)

//go:embed openapi.json
var openAPIDocument []byte

// openAPI serves the document with the binary's version in it.
func openAPI(version string) http.Handler {
	document := openAPIDocument
	if version != "" {
		field := append([]byte(`"version": `), bytes.TrimSpace(encode(version))...)
		document = bytes.Replace(document, []byte(`"version": "unknown"`), field, 1)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { send(w, http.StatusOK, jsonType, document) })
}
