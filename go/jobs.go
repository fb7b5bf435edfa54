package fleetcore

// #include <fleetcore.h>
import "C"

import (
	"context"
	"iter"
	"time"
)

// A JobVersion is one version of a job.
type JobVersion struct {
	_           growing
	Version     uint64
	Stable      bool // Whether a failed deployment may revert to it.
	Stopped     bool
	SubmittedAt time.Time
	Job         Job
	Source      string // What it was made from, if Nomad's API was given that.
}

// A DryRun says what a submission would do.
type DryRun struct {
	_          growing
	JobVersion uint64         // The version that the job would have.
	Changed    bool           // Whether that is a new one.
	Groups     []GroupChanges // Each group that the job has or would lose.
	Shortfalls []Shortfall    // What of the first step would fit nowhere.
	Preempted  []Allocation   // The allocations of other jobs that the first step would evict, as they are now.
	Warnings   string         // The job's settings that have no effect, one a line.
}

// GroupChanges count what a submission would do to one group's allocations, over the whole rollout.
type GroupChanges struct {
	_             growing
	Name          string
	Create        int
	Canaries      int
	UpdateInPlace int
	Replace       int
	Stop          int
	Replacements  []Replacement  // The replacements by cause.
	MaxParallel   int            // How many would be replaced at once; zero for all.
	MaxSurge      int            // In place of that, how many would start beside the old ones.
	WaitsFor      []string       // The groups that would have to be done first.
	Steps         []StepProgress // The steps to come, each as it would begin.
	Waves         []PlannedWave  // The waves to come.
}

// A Replacement counts the allocations that would be replaced for one cause.
type Replacement struct {
	_          growing
	JobVersion uint64 // The version that they run.
	Count      int
	ForcedBy   []string // The changed fields, such as `task "web": env.VERSION`.
}

// Jobs are the calls about jobs.
type Jobs struct{ engine *Engine }

// Jobs gives the calls about jobs.
func (e *Engine) Jobs() Jobs { return Jobs{e} }

func (f *frame) namespace(job JobID) *C.char { return f.optional("namespace", job.Namespace) }

// Submit stores the job as its next version and has it scheduled. An unchanged job gets an
// evaluation and no version. One that is invalid, or that the runner cannot honour, is [ErrDocument].
func (j Jobs) Submit(ctx context.Context, job Job) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_submit(f.engine, f.job(job), f.wait, f.result, f.err)
	})
}

// SubmitAll submits all the jobs in one write, or none.
func (j Jobs) SubmitAll(ctx context.Context, jobs ...Job) ([]Commit, error) {
	return request[[]Commit](ctx, j.engine, func(f *frame) status {
		files, first := array[*C.fleetcore_jobfile](f, len(jobs))
		for i, job := range jobs {
			files[i] = f.job(job)
		}
		return C.fleetcore_job_submit_all(f.engine, first, size(files), f.wait, f.result, f.err)
	})
}

// DryRun says what submitting the job would do, and refuses what that would refuse.
func (j Jobs) DryRun(ctx context.Context, job Job) (DryRun, error) {
	return request[DryRun](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_dry_run(f.engine, f.job(job), f.wait, f.result, f.err)
	})
}

// Check fails as a submission would if the job is invalid, or the runner cannot honour it.
func (j Jobs) Check(ctx context.Context, job Job) error {
	return j.engine.do(ctx, func(f *frame) status { return C.fleetcore_job_check(f.engine, f.job(job), f.wait, nil, f.err) })
}

// Stop stops the job's allocations and cancels its deployment. Its versions stay, and its children go on.
func (j Jobs) Stop(ctx context.Context, job JobID) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_stop(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}

// Evaluate has the job scheduled as it is. Unlike submitting it again, this cannot undo a revert or
// a stop.
func (j Jobs) Evaluate(ctx context.Context, job JobID) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_evaluate(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}

// Purge stops the job and forgets it.
func (j Jobs) Purge(ctx context.Context, job JobID) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_purge(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}

// Scale stores the current version again with another count for one group. It is refused while a
// deployment is active.
func (j Jobs) Scale(ctx context.Context, job JobID, group string, count int) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_scale(f.engine, f.namespace(job), f.text("job", job.ID),
			f.text("group", group), f.count("count", count), f.wait, f.result, f.err)
	})
}

// Revert submits a retained version again, as a new version.
func (j Jobs) Revert(ctx context.Context, job JobID, version uint64) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_revert(f.engine, f.namespace(job), f.text("job", job.ID),
			C.uint64_t(version), f.wait, f.result, f.err)
	})
}

// SetStable says whether a failed deployment may revert to this version.
func (j Jobs) SetStable(ctx context.Context, job JobID, version uint64, stable bool) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_set_stable(f.engine, f.namespace(job), f.text("job", job.ID),
			C.uint64_t(version), C.bool(stable), f.wait, f.result, f.err)
	})
}

// Get says where the job stands.
func (j Jobs) Get(ctx context.Context, job JobID) (JobSummary, error) {
	return request[JobSummary](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_get(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}

// Versions gives the job's retained versions, newest first.
func (j Jobs) Versions(ctx context.Context, job JobID) ([]JobVersion, error) {
	return request[[]JobVersion](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_versions(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}

// Wait waits until the deployment of this version has ended or needs promotion. It gives nil if the
// version was scheduled, or superseded, without one.
func (j Jobs) Wait(ctx context.Context, job JobID, version uint64) (*Deployment, error) {
	return request[*Deployment](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_wait(f.engine, f.namespace(job), f.text("job", job.ID),
			C.uint64_t(version), f.wait, f.result, f.err)
	})
}

// List gives a page of jobs.
func (j Jobs) List(ctx context.Context, filter Filter) (Page[JobSummary], error) {
	return request[Page[JobSummary]](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_list(f.engine, f.filter(filter), f.wait, f.result, f.err)
	})
}

// All goes through every page of a list. An error ends it.
func (j Jobs) All(ctx context.Context, filter Filter) iter.Seq2[JobSummary, error] {
	return all(ctx, filter, j.List)
}

// SubmitIf submits the job only if it has got no new version since index, and is otherwise [ErrStale].
// Give the ModifyIndex of the job as you read it, or the Index of your own last commit; or zero if the job
// must not exist.
func (j Jobs) SubmitIf(ctx context.Context, job Job, index Index) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_submit_if(f.engine, f.job(job), C.uint64_t(index),
			f.wait, f.result, f.err)
	})
}

// SubmitFile submits the job as it was read, so that a refusal names the file and the line.
func (j Jobs) SubmitFile(ctx context.Context, file *JobFile) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_submit(f.engine, f.asRead(file),
			f.wait, f.result, f.err)
	})
}

// SubmitFileIf does so on the condition of [Jobs.SubmitIf].
func (j Jobs) SubmitFileIf(ctx context.Context, file *JobFile, index Index) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_submit_if(f.engine, f.asRead(file), C.uint64_t(index),
			f.wait, f.result, f.err)
	})
}

// DryRunFile is [Jobs.DryRun] for the job as it was read.
func (j Jobs) DryRunFile(ctx context.Context, file *JobFile) (DryRun, error) {
	return request[DryRun](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_dry_run(f.engine, f.asRead(file),
			f.wait, f.result, f.err)
	})
}

// ScaleIf scales on the condition of [Jobs.SubmitIf].
func (j Jobs) ScaleIf(ctx context.Context, job JobID, group string, count int, index Index) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_scale_if(f.engine, f.namespace(job), f.text("job", job.ID), f.text("group", group),
			f.count("count", count), C.uint64_t(index),
			f.wait, f.result, f.err)
	})
}

// WaitStopped waits until the job is stopped, purged or unknown, and each of its allocations has ended or
// is lost. Without a runner a purge forgets them at once, so stop and wait first.
func (j Jobs) WaitStopped(ctx context.Context, job JobID) error {
	return j.engine.do(ctx, func(f *frame) status {
		return C.fleetcore_job_wait_stopped(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, nil, f.err)
	})
}

// WaitFinished waits until a batch or sysbatch job has ended, and gives it with its Outcome. A job of
// another type, or a parent, is [ErrConflict].
func (j Jobs) WaitFinished(ctx context.Context, job JobID) (JobSummary, error) {
	return request[JobSummary](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_wait_finished(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}

// Retry has the job's failed allocations replaced now, whatever their [Reschedule] says.
func (j Jobs) Retry(ctx context.Context, job JobID) (Commit, error) {
	return request[Commit](ctx, j.engine, func(f *frame) status {
		return C.fleetcore_job_retry(f.engine, f.namespace(job), f.text("job", job.ID), f.wait, f.result, f.err)
	})
}
