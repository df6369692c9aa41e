// Package bus is a node's link to NATS: the embedded server, the subscriptions,
// and what nodes tell and ask each other. It also gives access to the JetStream
// store that holds history, bans and undelivered webhooks.
//
// Methods that take a context wait, and are not for loops. All others only
// queue work for the sender goroutine, which alone may block on the
// connection, and so keep the order in which they were called. Callbacks run on
// one of the bus's goroutines and must not wait, unless they say otherwise;
// those that carry what other nodes sent run on the receiver, in the order sent.
package bus
