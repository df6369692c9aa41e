package main

import "testing"

func TestJoinsAndBinaryMeasureEverySize(t *testing.T) {
	t.Parallel()
	out, err := quickly(t, realGateway, "joins", "--hook=1ms")
	check(t, err)
	expectRows(t, out, "1 × 6 × 200", "10 × 6 × 20")
	out, err = quickly(t, realGateway, "binary")
	check(t, err)
	expectRows(t, out, "20 ")
}
