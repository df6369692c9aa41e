package store

import (
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
)

// Shards is the number of streams over which rooms are spread. A read blocks
// its stream's writes, so one stream for all would make publishing stutter. It
// is part of the stored format.
const Shards = 16

// Shard returns the stream that holds a room, from 0 to Shards-1.
func Shard(room string) int { return int(crc32.ChecksumIEEE([]byte(room)) % Shards) }

// Subjects names everything in one namespace. Names from outside appear only
// in base64url, so that none can hold a dot, a space or a wildcard.
type Subjects string

func token(name string) string { return base64.RawURLEncoding.EncodeToString([]byte(name)) }

// untoken returns the name in a subject's last token.
func untoken(subject string) (string, error) {
	name, err := base64.RawURLEncoding.DecodeString(subject[strings.LastIndexByte(subject, '.')+1:])
	return string(name), err
}

// Live is followed by a shard and the rest of a record's subject, or by "v." and a
// room for the volatile messages of rooms with history. Every node hears all of it.
func (s Subjects) Live() string { return string(s) + ".l." }

// Room carries the messages of a room without history, and in format 1 of every room.
func (s Subjects) Room(room string) string { return string(s) + ".r." + token(room) }

// Presence carries the changes in who is in a room.
func (s Subjects) Presence(room string) string { return string(s) + ".p." + token(room) }

// EveryNode carries heartbeats and questions.
func (s Subjects) EveryNode() string { return string(s) + ".n.all" }

// Node carries the answers to one node.
func (s Subjects) Node(id uint64) string {
	return string(s) + ".n." + strconv.FormatUint(id, 36)
}

// Acks is followed by the number of a write.
func (s Subjects) Acks(id uint64) string {
	return string(s) + ".a." + strconv.FormatUint(id, 36) + "."
}

// ownRecords starts the names of the records in a shard that are no room's.
const ownRecords = "pin."

// shard is followed by a room, or by ownRecords and a name.
func (s Subjects) shard(shard int) string { return string(s) + ".h." + strconv.Itoa(shard) + "." }

func (s Subjects) checkpoints(shard int) string { return s.shard(shard) + ownRecords }

// timelines is followed by a timeline's id.
func (s Subjects) timelines(shard int) string { return s.checkpoints(shard) + "t." }

func (s Subjects) stored(room string) string { return s.shard(Shard(room)) + token(room) }

func (s Subjects) shardStream(shard int) string { return fmt.Sprintf("%s_history_%02d", s, shard) }

// table is followed by a key.
func (s Subjects) table(table Table) string { return string(s) + ".t." + string(table) + "." }

func (s Subjects) tableStream(table Table) string { return string(s) + "_" + string(table) }

func (s Subjects) jobs() string { return string(s) + ".jobs" }

func (s Subjects) jobStream() string { return string(s) + "_jobs" }
