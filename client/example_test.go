package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/roomcast/roomcast/client"
)

// This needs a gateway that runs with --dev, and GATEWAY_URL=ws://127.0.0.1:8080/ws.
func Example() {
	ctx := context.Background()
	c, err := client.Dial(ctx, os.Getenv("GATEWAY_URL"), &client.Options{User: "ada"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	room, err := c.Join(ctx, "lobby", nil)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := c.Publish(ctx, "lobby", map[string]string{"text": "hi"}, nil); err != nil {
		log.Fatal(err)
	}
	for event, err := range room.Events(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		switch event.Kind {
		case client.KindMessage:
			fmt.Printf("%s: %s\n", event.User, event.Data)
			room.Leave() // which ends the loop
		case client.KindGap:
			fmt.Println("messages may be missing")
		}
	}
	// Output: ada: {"text":"hi"}
}

// A service that knows the gateway's secret makes its own tokens, and so never runs out.
func ExampleMintToken() {
	ctx := context.Background()
	mint := func(context.Context) (string, error) {
		return client.MintToken(os.Getenv("GATEWAY_JWT_SECRET"), client.Claims{
			User: "helpdesk", Read: []string{"support:*"}, Write: []string{"support:*"}, Info: map[string]string{"name": "Help desk"},
		})
	}
	c, err := client.Dial(ctx, os.Getenv("GATEWAY_URL"), &client.Options{TokenFunc: mint})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	room, err := c.Join(ctx, "support:7", &client.JoinOptions{Presence: true})
	if err != nil {
		log.Fatal(err)
	}
	for _, member := range room.Members() {
		fmt.Printf("%s %s\n", member.User, member.Info)
	}
	// Output: helpdesk {"name":"Help desk"}
}

// A program that saves its cursor goes on where it stopped.
func ExampleRoom_Cursor() {
	ctx := context.Background()
	c, err := client.Dial(ctx, os.Getenv("GATEWAY_URL"), &client.Options{User: "worker"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	room, err := c.Join(ctx, "jobs", nil)
	if err != nil {
		log.Fatal(err)
	}
	saved := room.Cursor()
	room.Leave()

	if _, err := c.Publish(ctx, "jobs", "sent meanwhile", nil); err != nil {
		log.Fatal(err)
	}

	if room, err = c.Join(ctx, "jobs", &client.JoinOptions{Since: saved}); err != nil {
		log.Fatal(err)
	}
	for event, err := range room.Events(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		if event.Kind == client.KindMessage {
			fmt.Printf("%s\n", event.Data)
			break
		}
	}
	// Output: "sent meanwhile"
}

func ExampleRoom_State() {
	ctx := context.Background()
	c, err := client.Dial(ctx, os.Getenv("GATEWAY_URL"), &client.Options{User: "ticker"})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	for _, price := range []float64{41.5, 42.25} {
		if _, err := c.Publish(ctx, "prices", price, &client.PublishOptions{Slot: "ACME"}); err != nil {
			log.Fatal(err)
		}
	}
	room, err := c.Join(ctx, "prices", &client.JoinOptions{State: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", room.State()["ACME"].Data)
	// Output: 42.25
}

func ExampleBackend_Publish() {
	ctx := context.Background()
	backend := &client.Backend{URL: os.Getenv("GATEWAY_ADMIN_URL"), Key: os.Getenv("GATEWAY_ADMIN_KEY")}

	opts := &client.PublishOptions{Key: "order-7-shipped"}
	first, err := backend.Publish(ctx, "order:7", map[string]string{"status": "shipped"}, opts)
	if err != nil {
		log.Fatal(err)
	}
	again, err := backend.Publish(ctx, "order:7", map[string]string{"status": "shipped"}, opts)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("stored once:", first == again)

	_, err = backend.Publish(ctx, "order:*", "to everybody", nil)
	fmt.Println("refused:", errors.Is(err, client.ErrBadRequest))
	// Output:
	// stored once: true
	// refused: true
}

// The handler accepts calls under either secret, so the gateway's can be changed at any time.
func ExampleVerifyHook() {
	http.HandleFunc("POST /auth", func(w http.ResponseWriter, r *http.Request) {
		body, err := client.VerifyHook(r, os.Getenv("HOOK_SECRET"), os.Getenv("NEXT_HOOK_SECRET"))
		var call struct{ Action, User, Room string }
		if err != nil || json.Unmarshal(body, &call) != nil {
			http.Error(w, "not a call of the gateway", http.StatusBadRequest)
			return
		}
		fmt.Fprintf(w, `{"allow":%t}`, call.Room == "inbox:"+call.User)
	})
}
