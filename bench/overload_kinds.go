package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/roomcast/roomcast/bench/internal/overload"
	"github.com/roomcast/roomcast/bench/internal/stage"
)

const overloadRules = `
[[rooms]]
match = "open:*"
read = "users"
write = "users"

[[rooms]]
match = "asked:*"
read = "backend"

[[rooms]]
match = "hooked:*"
write = "users"
publish-hook = true
`

const (
	publicKeys = 5
	// hookDelay makes the number of concurrent calls the limit, and not the CPU of the hook, which runs in the generator.
	hookDelay = 50 * time.Millisecond
	// Resumes and history reads are of more rooms than there are clients, so that few can share a read.
	roomsPerClient, leastRooms, storedMessages = 3, 200, 10
	// roomStride is a prime, by which a client goes through the rooms.
	roomStride   = 7919
	largestBatch = 1000
)

var overloadData = `"` + strings.Repeat("x", usualPayload-2) + `"`

// overloadKinds prepare a gateway for one kind of work, and return its generator.
var overloadKinds = map[string]func(*overloadRun) (*overload.Generator, error){
	"publishes": func(r *overloadRun) (*overload.Generator, error) {
		// With a write for each, a publish would cost the generator nearly as much as the gateway.
		return r.clients(overload.Work{Batch: 10, Joins: true, Request: func(frames []byte, client, _ int) ([]byte, string) {
			return overload.Request(frames, `{"op":"publish","id":1,"room":"%s","data":%s}`, overload.OwnRoom(client), overloadData), ""
		}})
	},
	"resumes": func(r *overloadRun) (*overload.Generator, error) {
		rooms, cursors, err := r.storeMessages()
		if err != nil {
			return nil, err
		}
		return r.clients(overload.Work{Request: func(frames []byte, client, n int) ([]byte, string) {
			i := (roomsPerClient*client + n*roomStride) % len(rooms)
			return overload.Request(frames, `{"op":"join","id":1,"room":%q,"since":%q}`, rooms[i], cursors[i]), rooms[i]
		}})
	},
	"history": func(r *overloadRun) (*overload.Generator, error) {
		rooms, _, err := r.storeMessages()
		if err != nil {
			return nil, err
		}
		return r.clients(overload.Work{Request: func(frames []byte, client, n int) ([]byte, string) {
			return overload.Request(frames, `{"op":"history","id":1,"room":%q}`, rooms[(roomsPerClient*client+n*roomStride)%len(rooms)]), ""
		}})
	},
	"auth-hook": func(r *overloadRun) (*overload.Generator, error) {
		// No room is asked about twice, so no answer comes from the cache.
		return r.clients(overload.Work{Request: func(frames []byte, client, n int) ([]byte, string) {
			frames = overload.Request(frames, `{"op":"join","id":1,"room":"asked:%d-%d"}`, client, n)
			return overload.Request(frames, `{"op":"leave","room":"asked:%d-%d"}`, client, n), ""
		}})
	},
	"publish-hook": func(r *overloadRun) (*overload.Generator, error) {
		return r.clients(overload.Work{Request: func(frames []byte, client, _ int) ([]byte, string) {
			return overload.Request(frames, `{"op":"publish","id":1,"room":"hooked:%d","data":%s}`, client, overloadData), ""
		}})
	},
	"connections": func(r *overloadRun) (*overload.Generator, error) {
		tokens, err := signTokens(r.size(500), jwt.SigningMethodES256, r.key)
		return overload.Arrivals(r.ctx, r.server.Target.Ports[0], tokens), err
	},
}

func (r *overloadRun) clients(work overload.Work) (*overload.Generator, error) {
	return r.connect(bystanderCount, r.size(r.Clients), work)
}

// bystander has some clients publish stored messages to rooms of their own, and wait for each to come back.
func (r *overloadRun) bystander() (*overload.Generator, error) {
	return r.connect(0, bystanderCount, overload.Work{Joins: true, Request: func(frames []byte, client, n int) ([]byte, string) {
		key := fmt.Sprint(n)
		return overload.Request(frames, `{"op":"publish","id":1,"room":%q,"data":%s}`, overload.OwnRoom(client), overload.Last(key)), key
	}})
}

func (r *overloadRun) connect(first, count int, work overload.Work) (*overload.Generator, error) {
	tokens, err := signTokens(count, jwt.SigningMethodHS256, []byte(r.server.Target.Secret))
	if err != nil {
		return nil, err
	}
	return overload.Clients(r.ctx, r.server.Target.Ports[0], first, tokens, work)
}

func signTokens(count int, method jwt.SigningMethod, key any) (tokens []string, err error) {
	tokens = make([]string, count)
	for i := 0; i < count && err == nil; i++ {
		claims := jwt.RegisteredClaims{Subject: rand.Text(), ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour))}
		tokens[i], err = jwt.NewWithClaims(method, claims).SignedString(key)
	}
	return tokens, err
}

// storeMessages fills rooms, and returns the cursors of their first messages. It then publishes
// more than the gateway's cache of recent messages holds, so that the rooms are read from the store.
func (r *overloadRun) storeMessages() (rooms, cursors []string, err error) {
	for i := range max(leastRooms, roomsPerClient*r.size(r.Clients)) {
		rooms = append(rooms, fmt.Sprint("open:stored", i))
	}
	for some := range slices.Chunk(rooms, largestBatch) {
		first, err := r.fill(some)
		if err != nil {
			return nil, nil, err
		}
		cursors = append(cursors, first...)
	}
	others := make([]string, r.size(largestBatch))
	for i := range others {
		others[i] = fmt.Sprint("open:other", i)
	}
	for i := 0; i < 12 && err == nil; i++ {
		_, err = r.server.Admin.PublishToEach(r.ctx, others, fmt.Appendf(nil, `"%04096d"`, 0))
	}
	return rooms, cursors, err
}

func (r *overloadRun) fill(rooms []string) (cursors []string, err error) {
	cursors, err = r.server.Admin.PublishToEach(r.ctx, rooms, []byte(overloadData))
	for i := 2; i < storedMessages && err == nil; i++ {
		_, err = r.server.Admin.PublishToEach(r.ctx, rooms, []byte(overloadData))
	}
	last := make([]string, len(rooms))
	for i, room := range rooms {
		last[i] = fmt.Sprintf(`{"room":%q,"data":%s}`, room, overload.Last(room))
	}
	if err == nil {
		_, err = r.server.Admin.Post(r.ctx, "/messages", fmt.Appendf(nil, `{"messages":[%s]}`, strings.Join(last, ",")))
	}
	return cursors, err
}

// prepareOverloaded returns a gateway without a limit on each client's rate, and a key whose tokens it also takes.
// A connection costs both sides about the same, except for checking its token. So the gateway has
// other keys to try first, which lets the generator outrun it.
func prepareOverloaded(ctx context.Context, tools *stage.Toolbox, flags []string) (launch stage.Launch, key *ecdsa.PrivateKey, err error) {
	var keys []byte
	for range publicKeys {
		if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, nil, err
		}
		public, err := x509.MarshalPKIXPublicKey(key.Public())
		if err != nil {
			return nil, nil, err
		}
		keys = append(keys, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})...)
	}
	flags = append(flags, "--client-rate=0", "--log-level=warn", "--jwt-public-key="+string(keys))
	launch, err = stage.Gateway{Service: true, History: true, Config: overloadRules, Args: flags}.Prepare(ctx, tools)
	return launch, key, err
}
