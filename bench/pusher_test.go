package main

import "testing"

func TestPusherMeasuresBothDialects(t *testing.T) {
	t.Parallel()
	out, err := quickly(t, realGateway, "pusher", "--workloads=chat,trigger", "--rounds=1")
	check(t, err)
	expectRows(t, out, "chat, CPU", "trigger, CPU")
}
