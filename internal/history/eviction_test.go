package history

import (
	"math/rand/v2"
	"testing"
)

func TestEvenLevelFreesEnoughAndNoMore(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 1000 {
		sizes := make([]int64, 1+random.IntN(6))
		for i := range sizes {
			sizes[i] = random.Int64N(100)
		}
		freed := func(level int64) (sum int64) {
			for _, size := range sizes {
				sum += max(0, size-level)
			}
			return sum
		}
		excess := 1 + random.Int64N(300)
		if level := evenLevel(sizes, excess); freed(level) < excess && level > 0 || freed(level+1) >= excess {
			t.Fatalf("to free %d of %v, it cuts them to %d", excess, sizes, level)
		}
	}
}
