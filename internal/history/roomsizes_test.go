package history

import (
	"maps"
	"testing"
)

func TestRoomSizesFollowTheStream(t *testing.T) {
	const small = 1000
	sizes := roomSizes{byRoom: map[string]roomSize{
		"idle": {10, 5000}, "trimmed": {10, 5000}, "gone": {10, 5000}, "grown": {10, 5000}, "replaced": {10, 5000},
	}}
	sizes.update(
		map[string]roomSize{"grown": {2, 20}, "replaced": {3, 90_000}, "new": {1, 4000}, "tiny": {9, 900}, "slow": {1, 600}},
		map[string]int{"idle": 10, "trimmed": 4, "grown": 12, "replaced": 2, "new": 1, "tiny": 9, "slow": 3},
		small,
	)
	want := map[string]roomSize{
		"idle": {10, 5000}, "trimmed": {4, 2000}, "grown": {12, 5020}, "replaced": {2, 60_000}, "new": {1, 4000}, "slow": {3, 1800},
	}
	if !maps.Equal(sizes.byRoom, want) {
		t.Errorf("got %v, want %v", sizes.byRoom, want)
	}
}
