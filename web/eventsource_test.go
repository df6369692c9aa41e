package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/roomcast/roomcast/internal/testkit/gatewaytest"
)

func TestEventSourceOnAnotherOriginResumesByItself(t *testing.T) {
	needBrowser(t)
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html><title>An application</title>")
	}))
	defer application.Close()
	node := gatewaytest.Start(t, "--allowed-origins", application.URL)
	link := gatewaytest.StartProxy(t, node.Address)

	p := openTab(t, application.URL)
	p.expectInConsole(`Failed to load resource`)
	p.run(`window.seen = { a: [], b: [], others: [] };
		window.source = new EventSource(%s);
		source.onmessage = ({ data }) => {
			const push = JSON.parse(data);
			if (push.op === "message") seen[push.room].push(push.data);
			else if (push.op !== "mark") seen.others.push(push.op);
		}`, "http://"+link.Address+"/events?room=a&room=b&token="+gatewaytest.Token("ada"))
	p.await(`source.readyState === EventSource.OPEN`)
	node.Publish("a", "[1,\r\n\r\n2]")
	p.await(`seen.a.length === 1`)

	link.Cut()
	p.await(`source.readyState === EventSource.CONNECTING`)
	node.Publish("a", "3")
	node.Publish("b", "4")
	link.Mend()
	p.await(`source.readyState === EventSource.OPEN`)
	node.Publish("b", "5")
	p.await(`JSON.stringify(seen) === '{"a":[[1,2],3],"b":[4,5],"others":[]}'`)

	node.API(http.MethodPut, "/users/ada/ban", "{}", nil)
	p.await(`source.readyState === EventSource.CLOSED && seen.others.join() === "error,close"`)
}
