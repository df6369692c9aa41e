package certs

import (
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	commentLine    = regexp.MustCompile(`(?m)^[ \t]*#.*$`)
	escapedLineEnd = regexp.MustCompile(`(\\+r)?\\+n`)
	wholeBlock     = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END ([A-Z0-9 ]+)-----`)
	// boundary also matches what is left of a BEGIN or END line after a bad paste.
	boundary = regexp.MustCompile(`(?i:-----(BEGIN|END) )|(--|[–—]) ?(BEGIN|END) [A-Z0-9 ]*(KEY|CERTIFICATE)`)
)

// DecodePEM returns every block of a text, or says which one it cannot read;
// pem.Decode alone passes over such a block in silence. Blocks may be indented or
// quoted, and have \n or spaces for their line ends, as they do after a stay in
// YAML, JSON or a variable. Text between blocks and lines that start with # are
// ignored. No error quotes the text, which may be a private key.
func DecodePEM(raw []byte) (blocks []*pem.Block, err error) {
	text, _, err := transform.String(encoding.BOMOverride(transform.Nop), string(raw))
	if err != nil {
		return nil, err
	}
	// Remove comments first. Once \n has been expanded, the # before a key on one line would cover
	// only the key's first line.
	text = commentLine.ReplaceAllString(strings.Map(plainSpace, strings.ReplaceAll(text, "\r\n", "\n")), "")
	text = escapedLineEnd.ReplaceAllString(text, "\n")
	fault := func(cause string) error { return fmt.Errorf("PEM block %d %s", len(blocks)+1, cause) }
	const unpaired = "lacks its -----BEGIN …----- or its -----END …----- line, or one of them is damaged"
	for at := wholeBlock.FindStringSubmatchIndex(text); at != nil; at = wholeBlock.FindStringSubmatchIndex(text) {
		before, kind, body, endKind := text[:at[0]], text[at[2]:at[3]], text[at[4]:at[5]], text[at[6]:at[7]]
		block, _ := pem.Decode(fmt.Appendf(nil, "-----BEGIN %s-----\n%s\n-----END %[1]s-----\n", kind, strings.TrimSpace(body)))
		switch {
		case boundary.MatchString(before) || boundary.MatchString(body) || kind != endKind:
			return nil, fault(unpaired)
		case strings.Trim(before[strings.LastIndex(before, "\n")+1:], ` "',`) != "":
			// Somebody may have disabled the key this way, so it must not be accepted.
			return nil, fault("has text before -----BEGIN on the same line; remove that text, or the block")
		case block == nil || len(block.Bytes) == 0:
			return nil, fault("is damaged: what is between its BEGIN and END lines is not base64")
		}
		blocks, text = append(blocks, block), text[at[1]:]
	}
	if boundary.MatchString(text) {
		return nil, fault(unpaired)
	}
	if len(blocks) == 0 {
		return nil, errors.New(`there is no PEM block, which starts with "-----BEGIN"`)
	}
	return blocks, nil
}

// plainSpace normalizes white space. It also handles a byte order mark, which joining two
// files leaves in the middle.
func plainSpace(r rune) rune {
	switch {
	case r == '\n' || r == '\r':
		return '\n'
	case unicode.IsSpace(r) || r == '\ufeff':
		return ' '
	}
	return r
}

// cleanPEM returns a file's blocks as crypto/tls and crypto/x509 need them. The
// type of at least one must end in wanted.
func cleanPEM(path string, raw []byte, wanted string) (clean []byte, err error) {
	blocks, err := DecodePEM(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	found := false
	for _, block := range blocks {
		clean = append(clean, pem.EncodeToMemory(block)...)
		found = found || strings.HasSuffix(block.Type, wanted)
	}
	if !found {
		return nil, fmt.Errorf("%s holds a %s and no %s", path, blocks[0].Type, wanted)
	}
	return clean, nil
}
