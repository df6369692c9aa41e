package stage

import "testing"

func TestAPortIsNotGivenOutTwice(t *testing.T) {
	given := map[int]bool{}
	for range 300 {
		ports, err := freePorts(3)
		if err != nil {
			t.Fatal(err)
		}
		for _, port := range ports {
			if given[port] {
				t.Fatalf("port %d was given out twice", port)
			}
			given[port] = true
		}
	}
}
