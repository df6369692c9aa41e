// Command holder keeps one node's share of the connections for "bench hold",
// because no single process may open them all. It prints the time, in Unix
// nanoseconds, when all have joined, whenever all have had a broadcast, and once
// more when no repeat has followed the last. Then it stays until it is killed.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/roomcast/roomcast/bench/internal/load"
)

func main() {
	port := flag.Int("port", 0, "the node's loopback port")
	conns := flag.Int("connections", 1, "how many to hold")
	first := flag.Int("first-user", 0, "number of the first")
	broadcasts := flag.Int("broadcasts", 1, "how many to expect")
	payload := flag.Int("payload", 128, "their size")
	flag.Parse()
	log.SetFlags(0)

	client, err := load.New(context.Background(), load.Target{Dialect: load.Roomcast, Ports: []int{*port}}, false)
	if err != nil {
		log.Fatal(err)
	}
	announce := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(time.Now().UnixNano())
	}
	client.Plan(load.Crowd{Conns: *conns, Rooms: 1, Members: *conns, FirstUser: *first})
	announce(client.Connect(true))
	for range *broadcasts {
		client.Expect(*payload)
		announce(cmp.Or(client.AwaitFirst(), client.Drain()))
	}
	announce(client.Linger())
	for {
		if err := client.Serve(time.Minute); err != nil {
			log.Fatal(err)
		}
	}
}
