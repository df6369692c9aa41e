// Package bushooks holds what the hub needs from package bus beyond that
// package's public API.
package bushooks

// AwaitSubscriptions calls done, on the bus's receiver, once the subscriptions made so far hold
// on every node. That is half of what Bus.Sync promises, and needs no call to the other nodes if
// all are on one NATS server. Package bus sets it. bus must be a *bus.Bus, which cannot be named
// here without an import cycle.
var AwaitSubscriptions func(bus any, done func(error))

// AnnounceRules tells the other nodes of the follower's new rules at once, and calls done on the
// bus's receiver after a Bus.Sync, whatever its outcome. Package bus sets it.
var AnnounceRules func(bus any, done func())

// Broadcast is Bus.Broadcast for any record. It retains payload. Package bus sets it.
var Broadcast func(bus any, subject string, payload []byte, done func(error)) error

// AskOne is Bus.Ask for the one node that has an id. question must be a bus.Question. Package bus sets it.
var AskOne func(bus any, node uint64, question any)
