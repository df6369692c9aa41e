// Package client connects Go programs to a Roomcast gateway.
//
// A [Client] is one user's connection, for a service, a bot or a test. It reconnects by itself,
// fetches what it missed in each [Room], renews its token, and retries a publish without
// storing it twice.
//
// The application's backend publishes with a [Backend], gives its users tokens with [MintToken],
// and checks the gateway's calls with [VerifyHook].
//
// # Data
//
// Where a method takes data, a []byte is sent as binary data, a [encoding/json.RawMessage] is
// sent as the JSON that it holds, and any other value is encoded with encoding/json.
//
// # Goroutines
//
// Any goroutine may call any method, also from inside a loop over events. A nil pointer to
// options means the defaults. A Client's own goroutines end before [Client.Close] returns.
package client
