package store

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"time"
)

func addRecordSeeds(f *testing.F) {
	m := Message{User: "ada", Data: []byte("\x00\xff"), Binary: true, Time: 1 << 41, ConfirmMS: 1000}
	for _, record := range [][]byte{
		EncodeMessage(m), EncodeMessage(Message{Purge: true}),
		encodeChange(m, Change{Target: 3, Published: 5, Confirm: true}), encodeChange(m, Change{Target: 3, Deletes: true, Outgrown: 1}),
		Record{Kind: KindFloor, Numbers: [3]uint64{99}}.Encode(), Record{Kind: KindTimeline, Numbers: [3]uint64{7, 1}}.Encode(),
		Record{Kind: KindErasedKeys, Body: bytes.Repeat([]byte{1}, 40)}.Encode(),
		Record{Kind: KindAwaited, Text: "r", Body: []byte("cursor")}.Encode(), Record{Kind: KindEntry, Body: []byte(`[{"Seq":1}]`)}.Encode(),
		SlotRecord{Op: SetSlot, User: "ada", Data: []byte("1"), Expires: 9, Moved: true}.encode(), SlotRecord{Op: PurgeSlots}.encode(),
	} {
		for _, name := range []string{"cg", "cg.cw", erasedKeysName, reminderName + "cg", "copy.AAAA", "progress"} {
			f.Add(name, record)
		}
	}
}

// FuzzStoredRecord gives a subject and a record to the readers of history, state and confirmations.
func FuzzStoredRecord(f *testing.F) {
	addRecordSeeds(f)
	f.Fuzz(func(t *testing.T, name string, data []byte) {
		m := stored{Seq: 7, Subject: name, Data: data}
		r := decodeFollowed(name, m)
		if r.Floor > m.Seq || r.Note != nil && len(r.Note.Keys)*len(KeyHash{}) > len(data) {
			t.Fatalf("%+v is more than its record can say", r)
		}
		if r.Change != nil {
			if again := (stored{Seq: m.Seq, Data: encodeChange(r.Message, *r.Change)}).follow(r.Room); !reflect.DeepEqual(again, r) {
				t.Fatalf("%+v came back as %+v", r, again)
			}
		}
		if slot := m.slot(); slot.Op == SetSlot {
			if m.Data = slot.encode(); !reflect.DeepEqual(m.slot(), slot) {
				t.Fatalf("%+v came back as %+v", slot, m.slot())
			}
		}
		calls := 0
		err := ConfirmationReader{
			Awaited: func(ConfirmationID, Awaited) { calls++ }, Settled: func(ConfirmationID) { calls++ },
			Copied: func(ConfirmationID, uint64, Message) { calls++ }, Progress: func(Progress) { calls++ },
		}.read(name, m)
		if calls > 1 || calls == 1 && err != nil {
			t.Fatalf("one record of confirmations gave %d calls and %v", calls, err)
		}
	})
}

// FuzzIndex folds any records of one room, which are separated by 0xFE, into its index.
func FuzzIndex(f *testing.F) {
	m := Message{Data: []byte("1"), Time: 1 << 41}
	f.Add(bytes.Join([][]byte{
		EncodeMessage(m), EncodeMessage(m), encodeChange(m, Change{Target: 1}), encodeChange(m, Change{Target: 2, Deletes: true}), encodeChange(m, Change{}),
		Record{Kind: KindFloor, Numbers: [3]uint64{1}}.Encode(), EncodeMessage(Message{Purge: true}), EncodeMessage(m),
	}, []byte{0xfe}))
	f.Fuzz(func(t *testing.T, records []byte) {
		var x Index
		for i, data := range bytes.Split(records, []byte{0xfe}) {
			if r := (stored{Seq: uint64(i + 1), Data: data}).follow("r"); r.Err == nil {
				x.Add(r)
			}
		}
		x = x.Retained(Limits{Size: 3, TTL: time.Hour}, time.UnixMilli(m.Time))
		x.Replay(Query{Limit: 10})
		for i, e := range x.Entries {
			if i >= 3 || e.Seq <= x.Floor || i > 0 && e.Seq <= x.Entries[i-1].Seq {
				t.Fatalf("above the floor %d are %+v", x.Floor, x.Entries)
			}
		}
	})
}

// FuzzBackup takes a backup's text through both readings of a restore.
func FuzzBackup(f *testing.F) {
	m := Message{User: "ada", Data: []byte("1"), Time: 1 << 41}
	seed := []byte(`{"roomcast_backup":2}`)
	for _, line := range []backupLine{
		{Key: "mallory", Value: []byte("{}")},
		{Room: "r", Seq: 1, Value: EncodeMessage(m)},
		{Room: "r", Seq: 2, Value: append([]byte(newerGuard), encodeChange(m, Change{Target: 1})...)},
		{Room: "r", Seq: 3, Value: append([]byte(newerGuard), encodeChange(m, Change{Target: 9, Deletes: true})...)},
		{Room: "r", Slot: "s", Value: SlotRecord{Op: SetSlot, Data: []byte("1")}.encode()},
	} {
		text, _ := json.Marshal(line)
		seed = fmt.Appendf(seed, "\n%s", text)
		f.Add(bytes.Clone(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var packed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
		_, _ = w.Write(text)
		_ = w.Close()
		backup, changes, spare := bytes.NewReader(packed.Bytes()), restoredChanges{}, 0
		eachRecord := func(visit func(Followed)) error {
			return readBackup(backup, func(line backupLine, _ Message) error {
				if line.Room != "" && line.Slot == "" {
					visit(line.record())
				}
				return nil
			})
		}
		if eachRecord(changes.note) != nil {
			return
		}
		_ = eachSlot(backup, func(int, SlotRecord) error { return nil })
		err := eachRecord(func(r Followed) {
			spare++
			for _, due := range changes.due(r) {
				spare--
				again := stored{Seq: 1, Data: new(Store).restoredRecord(due).Data}.follow(due.Room)
				if again.Err != nil || !bytes.Equal(again.Data, due.Data) || again.User != due.User || again.published() != due.published() {
					t.Fatalf("%+v is restored as %+v", due, again)
				}
			}
		})
		if err != nil || spare < 0 {
			t.Fatalf("the second reading stored %d more records than it read, and ended with %v", -spare, err)
		}
		if readBackup(bytes.NewReader(packed.Bytes()[:packed.Len()-1]), func(backupLine, Message) error { return nil }) == nil {
			t.Fatal("a backup that lacks its end was accepted")
		}
	})
}

func FuzzAck(f *testing.F) {
	f.Add([]byte(`{"stream":"s","seq":12}`), uint64(1))
	f.Add([]byte(`{"error":{"code":503,"err_code":10077,"description":"x"},"seq":0}`), uint64(1<<63))
	f.Fuzz(func(t *testing.T, reply []byte, seq uint64) {
		if got, err := parseAck(reply); (got == 0) == (err == nil) {
			t.Fatalf("got %d and %v", got, err)
		}
		for _, rest := range []string{"", `,"duplicate":true`} {
			if got, _ := parseAck(fmt.Appendf(nil, `{"stream":"s","seq":%d%s}`, seq, rest)); got != seq {
				t.Fatalf("%d was read as %d", seq, got)
			}
		}
	})
}
