package poller

import (
	"container/list"
	"sync"
)

// workerPool runs jobs on a fixed number of goroutines. Its queue holds at
// most one job for each open connection, because a connection submits its next
// only when the last is done, and takes it back when it closes.
type workerPool struct {
	mu      sync.Mutex
	wakeup  sync.Cond
	queue   list.List // of *job
	stopped bool
	running sync.WaitGroup

	yielding sync.Mutex // guards yielder, and holds up the other workers while one yields
	yielder  *yielder
}

func startWorkers(count int) (*workerPool, error) {
	y, err := newYielder()
	if err != nil {
		return nil, err
	}
	p := &workerPool{yielder: y}
	p.wakeup.L = &p.mu
	for range count {
		p.running.Go(func() {
			for j := p.next(); j != nil; j = p.next() {
				j.run()
				p.yield()
			}
		})
	}
	return p, nil
}

// yield gives the whole pool one time slice, like a loop. Otherwise, on busy cores, the workers
// would empty their queue each time that a loop yields. Overload would then pile up unseen in
// the kernel, and delay all connections, instead of in this queue, where its wait is measured.
func (p *workerPool) yield() {
	p.yielding.Lock()
	defer p.yielding.Unlock()
	p.yielder.yield()
}

func (p *workerPool) submit(j *job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	j.queued = p.queue.PushBack(j)
	p.wakeup.Signal()
}

// cancel withdraws j unless a worker has taken it.
func (p *workerPool) cancel(j *job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue.Remove(j.queued)
}

// next waits for a job, and returns nil once the pool has stopped.
func (p *workerPool) next() *job {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.queue.Len() == 0 {
		if p.stopped {
			return nil
		}
		p.wakeup.Wait()
	}
	return p.queue.Remove(p.queue.Front()).(*job)
}

func (p *workerPool) stop() {
	p.mu.Lock()
	p.stopped = true
	p.wakeup.Broadcast()
	p.mu.Unlock()
	p.running.Wait()
	p.yielder.close()
}
