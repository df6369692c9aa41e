package poller

import (
	"container/list"
	"fmt"
)

// job is one call of Offload.
type job struct {
	conn       *Conn
	work, done func()
	next       *job          // the same connection's following job; owned by its loop
	queued     *list.Element // guarded by workerPool.mu
}

// Offload runs work where the I/O model does slow things, and then done on the
// loop, unless c has been closed by then. work must not touch what the loop
// owns. The connection is paused meanwhile, so a handler that stops consuming
// keeps its requests in order, and busy workers push back on the peer. The
// jobs of one connection run one at a time, in order. Closing c drops those
// that have not begun; OnClose does not wait for one that has.
func (c *Conn) Offload(work, done func()) {
	if c.state != open {
		return
	}
	c.Pause()
	tail := &c.job
	for *tail != nil {
		tail = &(*tail).next
	}
	*tail = &job{conn: c, work: work, done: done}
	if tail == &c.job {
		c.loop.driver.offload(c)
	}
}

// run does the work on the calling goroutine and posts the result.
func (j *job) run() {
	c := j.conn
	defer func() {
		if cause := recover(); cause != nil {
			c.loop.logPanic(cause)
			c.Post(func() { c.fail(fmt.Errorf("%w: %v", errPanic, cause)) })
		}
	}()
	j.work()
	c.Post(j.finish)
}

func (j *job) finish() {
	c := j.conn
	if c.job = j.next; c.job != nil {
		c.loop.driver.offload(c)
	}
	c.Resume()
	j.done()
}

func (c *Conn) cancelJobs() {
	if workers := c.loop.server.workers; workers != nil && c.job != nil {
		workers.cancel(c.job)
	}
	c.job = nil
}
