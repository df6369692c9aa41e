package pusherapi

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/roomcast/roomcast/internal/pusherwire"
	"github.com/roomcast/roomcast/internal/testkit"
)

func TestTheSignatureOfPushersDocumentation(t *testing.T) {
	q, err := parseQuery("body_md5=ec365a775a4cd0599faeb73354201b6f&AUTH_KEY=278d425bdf160c739803&auth_signature=x&auth_version=1%2E0&auth_timestamp=1353088179")
	testkit.Check(t, err)
	app := pusherwire.App{Secret: "7ad3773142a6692b25b8"}
	testkit.Equal(t, "signature", app.Sign(signedText("POST", "/apps/3/events", q)), "da454824c97ba181a32ccc17a72625ba02771f50b50e1e7430e47a1f3f457e6c")
}

func FuzzQuery(f *testing.F) {
	f.Add("b=1&A=%2C+&&c")
	f.Add("a=1&a=2;%")
	f.Fuzz(func(t *testing.T, raw string) {
		q, err := parseQuery(raw)
		values, theirErr := url.ParseQuery(raw)
		if err != nil || theirErr != nil {
			return
		}
		testkit.Equal(t, "parameters", len(q), len(values))
		for key, value := range values {
			testkit.Equal(t, key, []string{q.get(strings.ToLower(key))}, value)
		}
	})
}

func FuzzBatch(f *testing.F) {
	f.Add(`{"batch":[{"name":"e","channel":"a","data":"1","socket_id":"1.2","info":"user_count"}]}`)
	f.Add(`{"batch":[{"name":"e","channels":["a", null],"data":{}}, null]}`)
	f.Fuzz(func(t *testing.T, body string) {
		batch, err := parseBatch([]byte(body))
		if err != nil || !utf8.ValidString(body) {
			return
		}
		for _, item := range batch {
			if _, relayed := pusherwire.ParseMessage(item.message); !relayed || len(item.channels) != 1 || item.channels[0].Check() != nil {
				t.Errorf("%q gave %+v", body, item)
			}
		}
	})
}
