package stage

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// The ports lie below the range that the kernel gives to outgoing connections, so that none of
// those takes a port before its server does.
const firstPort, portCount = 22000, 8000

var (
	// portOffset keeps two programs that run at once apart.
	portOffset = rand.Int64N(portCount)
	// portsTried only grows: a port still looks free until its server has started, and must not
	// go to a second server in that time.
	portsTried atomic.Int64
)

func freePorts(n int) (ports []int, err error) {
	for range portCount {
		port := firstPort + int((portOffset+portsTried.Add(1))%portCount)
		if listener, err := net.Listen("tcp4", Loopback(port)); err == nil {
			listener.Close()
			if ports = append(ports, port); len(ports) == n {
				return ports, nil
			}
		}
	}
	return nil, fmt.Errorf("fewer than %d ports are free from %d up", n, firstPort)
}
