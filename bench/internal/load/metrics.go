package load

// Names of what [Run] measures. Times are the server's CPU time unless they say
// otherwise, and memory is its resident set.
const (
	ConnectCost = "us_per_conn"
	ConnectRate = "conns_per_s"
	JoinCost    = "us_per_join"
	LeaveCost   = "us_per_disconnect"

	BaseMemory    = "base_mib"
	IdleMemory    = "idle_mib"
	BusyMemory    = "busy_mib"
	MemoryPerConn = "bytes_per_conn"
	// These two are for the caller to add, from a server that reports them.
	Goroutines  = "goroutines"
	HeapPerConn = "heap_bytes_per_conn"

	DeliveryCost = "us_per_delivery"
	CPURate      = "million_per_cpu_s"
	WallRate     = "million_per_wall_s"
	WireBytes    = "wire_bytes_per_delivery"
	P50          = "p50_ms"
	P99          = "p99_ms"
	JobRate      = "slow_jobs_per_s"

	// These are a [Service]'s.
	MessageCost   = "us_per_message"
	ResumeCost    = "us_per_resume"
	IdleCost      = "idle_ms_per_s"
	MemoryPerRoom = "bytes_per_room"

	// ServerLoad is the cores' worth of CPU that the server used in the last phase.
	ServerLoad = "server_load"
	// GeneratorBound is 1 if the generator set the pace of that phase. Its
	// wall-clock figures are then not the server's, though CPU figures hold.
	GeneratorBound = "generator_bound"
)

// Metrics maps those names to values.
type Metrics = map[string]float64
