package main

import "testing"

func TestSSEMeasuresBothFormsOfStream(t *testing.T) {
	t.Parallel()
	out, err := quickly(t, realGateway, "sse", "--workloads=chat", "--rounds=1")
	check(t, err)
	expectRows(t, out, "chat, CPU")
}
