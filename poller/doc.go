// Package poller serves TCP connections on one of five I/O models, behind an
// interface that hands out bytes and never readiness. It owns the sockets,
// loops, timers, workers and TLS, and with them every system call. It needs Linux.
//
// A connection belongs to one [Loop] for life. A loop runs one thing at a
// time: its connections' [Handler] methods, and whatever was given to
// [Loop.Post]. Code on a loop therefore needs no lock for what the loop owns,
// and must never wait; slow work goes through [Conn.Offload]. Methods are for
// the owning loop only, unless they say that any goroutine may call them.
package poller
