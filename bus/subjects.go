package bus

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

// subjects names everything in one namespace. Names from outside appear only
// in base64url, so that none can hold a dot, a space or a wildcard.
type subjects string

func token(name string) string { return base64.RawURLEncoding.EncodeToString([]byte(name)) }

// untoken returns the name in a subject's last token.
func untoken(subject string) (string, error) {
	name, err := base64.RawURLEncoding.DecodeString(subject[strings.LastIndexByte(subject, '.')+1:])
	return string(name), err
}

// room carries a room's unstored messages, and the store's republished ones.
func (s subjects) room(room string) string { return string(s) + ".r." + token(room) }

func (s subjects) presence(room string) string { return string(s) + ".p." + token(room) }

func (s subjects) everyNode() string { return string(s) + ".n.all" }

func (s subjects) node(id NodeID) string {
	return string(s) + ".n." + strconv.FormatUint(uint64(id), 36)
}

// acks is followed by the number of a write.
func (s subjects) acks(id NodeID) string {
	return string(s) + ".a." + strconv.FormatUint(uint64(id), 36) + "."
}

// shard is followed by a room, or by "pin." and a pin's name.
func (s subjects) shard(shard int) string { return string(s) + ".h." + strconv.Itoa(shard) + "." }

func (s subjects) pins(shard int) string { return s.shard(shard) + "pin." }

func (s subjects) stored(room string) string { return s.shard(Shard(room)) + token(room) }

func (s subjects) shardStream(shard int) string { return fmt.Sprintf("%s_history_%02d", s, shard) }

// table is followed by a key.
func (s subjects) table(table Table) string { return string(s) + ".t." + string(table) + "." }

func (s subjects) tableStream(table Table) string { return string(s) + "_" + string(table) }

func (s subjects) jobs() string { return string(s) + ".jobs" }

func (s subjects) jobStream() string { return string(s) + "_jobs" }
