// Package client is gems' public Go interface: the Service that the engine and
// the daemon's HTTP client both implement, its types, and the code that reads
// and writes users' files. It builds without cgo.
package client

import "context"

// Service is everything that gems can be asked to do. It never opens a path on
// its caller's behalf: bytes travel through a Source or a Sink.
type Service interface {
	MetaService
	RecipeService
	OfferingService
	HistoryService
	DoctorService
	TokenService
	NodeService
	LinkService
	RouteService
	WorkflowService
	StreamService
	PipelineService
	SubscriptionService
	StreamHostService

	// Init creates the catalog and marks every store that it has never seen.
	Init(ctx context.Context) (InitReport, error)
	// ChangeStore adopts, pauses, resumes or forgets a store.
	ChangeStore(ctx context.Context, req StoreRequest) (StoreReport, error)
	// Drain empties a store, or names what prevents it.
	Drain(ctx context.Context, req DrainRequest, progress ProgressFunc) (DrainReport, error)
	// Rebalance evens out how full the stores are.
	Rebalance(ctx context.Context, req RebalanceRequest, progress ProgressFunc) (RebalanceReport, error)

	// Offer says which of a batch of files the archive needs.
	Offer(ctx context.Context, req OfferRequest) (OfferReply, error)
	// Fit says where new data would go, and whether there is room.
	Fit(ctx context.Context, req FitRequest) (FitReport, error)
	// Put stores the files of src, committing as it goes. Offer may be called
	// while it runs. If src fails, the files finished so far are still committed.
	// Progress counts the copies still owed to slow stores after src has ended.
	Put(ctx context.Context, opts PutOptions, src Source, progress ProgressFunc) (PutReply, error)
	// List returns one page of files, in byte order of their paths.
	List(ctx context.Context, req ListRequest) (ListPage, error)
	// Fetch delivers the verified bytes of a batch of files.
	Fetch(ctx context.Context, req FetchRequest, sink Sink) error
	// Where returns the retrieval plan of one file.
	Where(ctx context.Context, req WhereRequest) (Retrieval, error)

	// Remove moves files to the trash.
	Remove(ctx context.Context, req RemoveRequest) (ChangeReport, error)
	// Undelete brings files back from the trash.
	Undelete(ctx context.Context, req UndeleteRequest) (ChangeReport, error)
	// Move renames a file or folder.
	Move(ctx context.Context, req MoveRequest) (ChangeReport, error)

	// Status says whether the data is safe.
	Status(ctx context.Context) (Status, error)
	// Problems lists what is wrong, worst first.
	Problems(ctx context.Context, req ProblemsRequest) ([]Problem, error)
	// Risk reports the expected loss per year, or what losing a store or site would take.
	Risk(ctx context.Context, req RiskRequest) (RiskReport, error)
	// Snapshot outlines the archive, for the simulator to start from.
	Snapshot(ctx context.Context) (Snapshot, error)
	// Usage says what takes the space.
	Usage(ctx context.Context, req UsageRequest) (Usage, error)
	// Log returns recent events, oldest first.
	Log(ctx context.Context, req LogRequest) ([]Event, error)
	// TestNotify sends a test message on every channel that is configured.
	TestNotify(ctx context.Context) (NotifyReport, error)

	// Audit compares the stores with the catalog.
	Audit(ctx context.Context, req AuditRequest, progress ProgressFunc) (AuditReport, error)
	// Repair drains the queue of Problems.
	Repair(ctx context.Context, req RepairRequest, progress ProgressFunc) (RepairReport, error)
	// Steer pauses, resumes, retries or boosts repairs, even while they run.
	Steer(ctx context.Context, req SteerRequest) (SteerReport, error)
	// GC reclaims space.
	GC(ctx context.Context, req GCRequest, progress ProgressFunc) (GCReport, error)
	// Recover rebuilds or catches up the catalog from the stores.
	Recover(ctx context.Context, progress ProgressFunc) (RecoverReport, error)
	// TakeOver makes this controller the one that may delete.
	TakeOver(ctx context.Context) (TakeOverReport, error)
}

// Progress is how far one phase of a long command has come.
type Progress struct {
	// Phase is a short label such as "verifying". A new label starts a new count.
	Phase string `json:"phase"`
	// Done and Total count bytes, or things if Items is set. Total may grow, and
	// is zero while unknown.
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
	Items bool  `json:"items,omitzero"`
}

// ProgressFunc is called often and from any goroutine. It must not block.
type ProgressFunc func(Progress)

// NoProgress is the ProgressFunc of a caller that does not watch.
func NoProgress(Progress) {}

type callerKey struct{}

// WithCaller records who is asking, for the log. The daemon sets it from the
// socket's peer or the token, never from what a client says.
func WithCaller(ctx context.Context, caller string) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// Caller returns who is asking. Scheduled work is "gemsd".
func Caller(ctx context.Context) string {
	if caller, ok := ctx.Value(callerKey{}).(string); ok {
		return caller
	}
	return "gemsd"
}
