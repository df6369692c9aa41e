package fanout

// Barrier runs a task on the loop, after all updates queued so far have been delivered and
// before any later one is. Any goroutine may call it.
func (q *LoopQueue) Barrier(task func()) {
	q.mu.Lock()
	q.backlog.addTask(func() {
		q.Flush()
		task()
	})
	post := !q.posted
	q.posted = true
	q.mu.Unlock()
	if post {
		q.post(q.runTask)
	}
}
