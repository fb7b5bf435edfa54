/* fleetcore: an orchestrator that you link instead of run. MIT OR Apache-2.0.
 * Generated from src/ffi by `make header`. Do not edit.
 *
 * These rules hold everywhere. Each function ends its comment with a line in brackets that says
 * whether it blocks, which threads may call it, and what the caller then owns.
 *
 * Errors. A function returns a status, and writes its outputs only on FLEETCORE_STATUS_OK. On any
 * other status it writes an error to `*error`, unless `error` is NULL; free that with
 * fleetcore_error_free. A NULL where a value is needed, text that is not UTF-8, an unknown enum
 * value and a wrong struct size are FLEETCORE_STATUS_INVALID. Every *_free accepts NULL.
 *
 * Text is NUL-terminated UTF-8. The library copies what it keeps. In a record, text is empty
 * and not NULL when there is none, except for `json`. An id, index or time of 0 is none. Times are
 * nanoseconds since the Unix epoch. A NULL `job_namespace` is `default`.
 *
 * Structs start with their size, and later versions add members only at the end.
 *  - One that you fill: zero it, and set `size` to its sizeof. Zero and NULL members mean the
 *    default. In an array, the first element's `size` is the stride. If the struct has a `json`
 *    member and you set it, that document is read in place of the other members.
 *  - One that you are given is read-only. It and all that it points to live as long as the result,
 *    event, error or callback that it came with. Lists are arrays of pointers.
 * Enums keep their numbers, and later versions may add values. Each has a function *_word, which
 * gives the word that JSON and messages use.
 *
 * JSON. Each document has a JSON Schema, installed as share/fleetcore/NAME.schema.json beside this
 * header's `include` folder. NAME is what the comments call it, or else that of its argument or
 * struct: `config`, `machine-spec`, `allocation`. A listing is a `page` or a `name-page`, and a bulk
 * call's JSON an array of `item`s.
 *
 * Requests are the commands and queries. Each ends in `wait, result, error`. A command is atomic,
 * and answers once it is durable. The comment names the members of the result that the answer
 * fills; fleetcore_result_json has all of it. `result` may be NULL if you need no answer.
 *  - With a NULL `wait` a request blocks until it is answered or the engine shuts down. A
 *    fleetcore_wait adds a time-out and a cancel handle. A command that was cut short by either may
 *    still take effect.
 *  - With `wait->nonblocking` it returns FLEETCORE_STATUS_BUSY, or at once a pending result, which
 *    is your ticket. FLEETCORE_EVENT_KIND_COMPLETED then arrives on `wait->notify`, whose
 *    descriptor you can poll, and fleetcore_result_take fills the result in.
 *
 * Threads. "Any thread" means several at once, too. Nothing may be freed while a call uses it. With
 * no callback tables, none of your code runs on the library's threads. The library installs no
 * signal handler, raises no SIGPIPE, prints nothing, and lets no panic out.
 *
 * Callbacks come in tables: see fleetcore_ports. Those of a broker, runner, cluster, catalog or
 * vault may make requests, but may not wait for progress or events, advance the clock or shut down.
 * Those of a journal or logger may not call the engine at all. Either gets
 * FLEETCORE_STATUS_REENTRANT. No callback may throw or longjmp. To have them all run on one thread
 * of yours, see fleetcore_queue; to answer one later, fleetcore_call_defer.
 */

#ifndef FLEETCORE_H
#define FLEETCORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The version of this header, and the same as major * 1000000 + minor * 1000 + patch. */
#define FLEETCORE_VERSION "0.2.0"
#define FLEETCORE_VERSION_NUMBER 2000

// How a call went. Unless a value says otherwise, a call that failed changed nothing.
enum fleetcore_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It succeeded.
    FLEETCORE_STATUS_OK = 0,
    // An argument or setting is wrong. Repeating cannot help.
    FLEETCORE_STATUS_INVALID = 1,
    // A document, such as a job file, has the problems that the error lists.
    FLEETCORE_STATUS_DOCUMENT = 2,
    // The call names a record that does not exist.
    FLEETCORE_STATUS_NOT_FOUND = 3,
    // The record's present state forbids the call. It may succeed later.
    FLEETCORE_STATUS_CONFLICT = 4,
    // The call rests on records that have changed since. Read them again.
    FLEETCORE_STATUS_STALE = 5,
    // The call needs a component that is switched off.
    FLEETCORE_STATUS_DISABLED = 6,
    // The input is past the limit that the message names.
    FLEETCORE_STATUS_LIMIT = 7,
    // A non-blocking request found the queue full. Try again.
    FLEETCORE_STATUS_BUSY = 8,
    // The wait was cancelled. A command may still take effect.
    FLEETCORE_STATUS_CANCELLED = 9,
    // The wait ran out of time. A command may still take effect.
    FLEETCORE_STATUS_TIMED_OUT = 10,
    // The engine is shutting down or has shut down.
    FLEETCORE_STATUS_SHUT_DOWN = 11,
    // A callback made a call that would wait for that same callback.
    FLEETCORE_STATUS_REENTRANT = 12,
    // The journal could not be opened, or refused the write.
    FLEETCORE_STATUS_JOURNAL = 13,
    // This engine does not lead, and serves reads only. The message names the leader if it is known.
    FLEETCORE_STATUS_NOT_LEADER = 14,
    // The operating system or a provider failed the call.
    FLEETCORE_STATUS_PROVIDER = 15,
    // The engine met a panic or corruption and has stopped. Every call now returns the cause.
    FLEETCORE_STATUS_FAILED = 16,
    // This call met a bug in the library.
    FLEETCORE_STATUS_PANIC = 17,
    // The result has no answer yet.
    FLEETCORE_STATUS_PENDING = 18,
    // The caller, or its credential, lacks the permission.
    FLEETCORE_STATUS_DENIED = 19,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_status fleetcore_status;
#else
typedef uint32_t fleetcore_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Whether a job has a live allocation (running), only an open evaluation (pending), or neither. A system
// job or a parent runs until it is stopped.
enum fleetcore_job_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_JOB_STATUS_PENDING = 0,
    FLEETCORE_JOB_STATUS_RUNNING = 1,
    FLEETCORE_JOB_STATUS_DEAD = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_job_status fleetcore_job_status;
#else
typedef uint32_t fleetcore_job_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The type of a job. BATCH and SYSBATCH run to their end; SYSTEM and SYSBATCH on every machine that suits them.
enum fleetcore_job_type
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_JOB_TYPE_SERVICE = 0,
    FLEETCORE_JOB_TYPE_BATCH = 1,
    FLEETCORE_JOB_TYPE_SYSTEM = 2,
    FLEETCORE_JOB_TYPE_SYSBATCH = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_job_type fleetcore_job_type;
#else
typedef uint32_t fleetcore_job_type;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a batch or sysbatch job has ended.
enum fleetcore_job_outcome
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It has work left, or is a job that never finishes.
    FLEETCORE_JOB_OUTCOME_UNFINISHED = 0,
    FLEETCORE_JOB_OUTCOME_SUCCEEDED = 1,
    // Some allocations have failed for good, or it is a sysbatch job that ran nowhere or was cut short somewhere.
    FLEETCORE_JOB_OUTCOME_FAILED = 2,
    FLEETCORE_JOB_OUTCOME_STOPPED = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_job_outcome fleetcore_job_outcome;
#else
typedef uint32_t fleetcore_job_outcome;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How a job's rebalance stands.
enum fleetcore_rebalance_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It moves allocations, or waits for its turn.
    FLEETCORE_REBALANCE_STATUS_RUNNING = 0,
    // No further move would improve the job's spread.
    FLEETCORE_REBALANCE_STATUS_SUCCESSFUL = 1,
    // A replacement did not become healthy, or it waited for too long.
    FLEETCORE_REBALANCE_STATUS_FAILED = 2,
    // The host cancelled it, or stopped the job.
    FLEETCORE_REBALANCE_STATUS_CANCELLED = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_rebalance_status fleetcore_rebalance_status;
#else
typedef uint32_t fleetcore_rebalance_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where a deployment is. Only the first two ever change.
enum fleetcore_deployment_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_DEPLOYMENT_STATUS_RUNNING = 0,
    FLEETCORE_DEPLOYMENT_STATUS_PAUSED = 1,
    FLEETCORE_DEPLOYMENT_STATUS_SUCCESSFUL = 2,
    FLEETCORE_DEPLOYMENT_STATUS_CANCELLED = 3,
    FLEETCORE_DEPLOYMENT_STATUS_FAILED = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_deployment_status fleetcore_deployment_status;
#else
typedef uint32_t fleetcore_deployment_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a group's present step does.
enum fleetcore_step_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // None has begun, since the group waits for others.
    FLEETCORE_STEP_KIND_PENDING = 0,
    FLEETCORE_STEP_KIND_PERCENT = 1,
    FLEETCORE_STEP_KIND_BAKE = 2,
    FLEETCORE_STEP_KIND_ANALYSIS = 3,
    FLEETCORE_STEP_KIND_APPROVAL = 4,
    // All have ended or were skipped, and the rest of the group rolls.
    FLEETCORE_STEP_KIND_DONE = 5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_step_kind fleetcore_step_kind;
#else
typedef uint32_t fleetcore_step_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a group's present wave does.
enum fleetcore_wave_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_WAVE_STATUS_PENDING = 0,
    FLEETCORE_WAVE_STATUS_ROLLING = 1,
    FLEETCORE_WAVE_STATUS_BAKING = 2,
    // All have ended or were skipped.
    FLEETCORE_WAVE_STATUS_DONE = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_wave_status fleetcore_wave_status;
#else
typedef uint32_t fleetcore_wave_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What the scheduler wants of an allocation.
enum fleetcore_desired_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_DESIRED_STATUS_RUN = 0,
    FLEETCORE_DESIRED_STATUS_STOP = 1,
    FLEETCORE_DESIRED_STATUS_EVICT = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_desired_status fleetcore_desired_status;
#else
typedef uint32_t fleetcore_desired_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What an allocation is doing. Complete, failed and lost never change. In a report, 0 is no news.
enum fleetcore_client_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_CLIENT_STATUS_PENDING = 1,
    FLEETCORE_CLIENT_STATUS_RUNNING = 2,
    FLEETCORE_CLIENT_STATUS_COMPLETE = 3,
    FLEETCORE_CLIENT_STATUS_FAILED = 4,
    FLEETCORE_CLIENT_STATUS_LOST = 5,
    FLEETCORE_CLIENT_STATUS_UNKNOWN = 6,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_client_status fleetcore_client_status;
#else
typedef uint32_t fleetcore_client_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The verdict on an allocation.
enum fleetcore_health
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_HEALTH_UNSET = 0,
    FLEETCORE_HEALTH_HEALTHY = 1,
    FLEETCORE_HEALTH_UNHEALTHY = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_health fleetcore_health;
#else
typedef uint32_t fleetcore_health;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where an evaluation is. A blocked one waits for room on some machine.
enum fleetcore_evaluation_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_EVALUATION_STATUS_PENDING = 0,
    FLEETCORE_EVALUATION_STATUS_BLOCKED = 1,
    FLEETCORE_EVALUATION_STATUS_COMPLETE = 2,
    FLEETCORE_EVALUATION_STATUS_FAILED = 3,
    FLEETCORE_EVALUATION_STATUS_CANCELLED = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_evaluation_status fleetcore_evaluation_status;
#else
typedef uint32_t fleetcore_evaluation_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How far a record is on its way out.
enum fleetcore_life
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_LIFE_ALIVE = 0,
    FLEETCORE_LIFE_DYING = 1,
    FLEETCORE_LIFE_DEAD = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_life fleetcore_life;
#else
typedef uint32_t fleetcore_life;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Whether a machine can run allocations.
enum fleetcore_readiness
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_READINESS_PENDING = 0,
    FLEETCORE_READINESS_READY = 1,
    FLEETCORE_READINESS_DOWN = 2,
    // Silent together with most others. It takes no new allocations, and keeps those that it has.
    FLEETCORE_READINESS_SUSPECTED = 3,
    // Down, with allocations that their `lost_after` still waits for.
    FLEETCORE_READINESS_DISCONNECTED = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_readiness fleetcore_readiness;
#else
typedef uint32_t fleetcore_readiness;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where a provisioned machine is.
enum fleetcore_machine_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_MACHINE_STATUS_PENDING = 0,
    FLEETCORE_MACHINE_STATUS_STARTED = 1,
    FLEETCORE_MACHINE_STATUS_STOPPED = 2,
    FLEETCORE_MACHINE_STATUS_ERROR = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_machine_status fleetcore_machine_status;
#else
typedef uint32_t fleetcore_machine_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where a machine's instance is.
enum fleetcore_instance_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_INSTANCE_STATUS_PENDING = 0,
    FLEETCORE_INSTANCE_STATUS_ALLOCATING = 1,
    FLEETCORE_INSTANCE_STATUS_RUNNING = 2,
    FLEETCORE_INSTANCE_STATUS_PROVISIONING_ERROR = 3,
    FLEETCORE_INSTANCE_STATUS_POWERED_OFF = 4,
    FLEETCORE_INSTANCE_STATUS_MISSING = 5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_instance_status fleetcore_instance_status;
#else
typedef uint32_t fleetcore_instance_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How your own changes to a machine stand.
enum fleetcore_modification_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_MODIFICATION_STATUS_IDLE = 0,
    FLEETCORE_MODIFICATION_STATUS_APPLIED = 1,
    FLEETCORE_MODIFICATION_STATUS_ERROR = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_modification_status fleetcore_modification_status;
#else
typedef uint32_t fleetcore_modification_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Which instances the provisioner stops: those of removed machines, those that no machine claims, or both.
enum fleetcore_harvest
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_HARVEST_NONE = 0,
    FLEETCORE_HARVEST_DESTROYED = 1,
    FLEETCORE_HARVEST_UNKNOWN = 2,
    FLEETCORE_HARVEST_ALL = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_harvest fleetcore_harvest;
#else
typedef uint32_t fleetcore_harvest;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What an event says.
enum fleetcore_event_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Something that only the event's JSON describes.
    FLEETCORE_EVENT_KIND_OTHER = 0,
    // A record was made or changed, and the member of that name has its state.
    FLEETCORE_EVENT_KIND_MACHINE = 1,
    FLEETCORE_EVENT_KIND_JOB = 2,
    FLEETCORE_EVENT_KIND_DEPLOYMENT = 3,
    FLEETCORE_EVENT_KIND_ALLOCATION = 4,
    FLEETCORE_EVENT_KIND_EVALUATION = 5,
    // A record is gone.
    FLEETCORE_EVENT_KIND_REMOVED = 6,
    // Something happened that is no record. A reader that lags or resumes misses these.
    FLEETCORE_EVENT_KIND_NOTICE = 7,
    // Events are missing here. Catch up with fleetcore_engine_changes from `since`.
    FLEETCORE_EVENT_KIND_LAGGED = 8,
    // The non-blocking request with this `ticket` has its answer.
    FLEETCORE_EVENT_KIND_COMPLETED = 9,
    // A pool was made or changed.
    FLEETCORE_EVENT_KIND_POOL = 10,
    // Likewise an application, a unit or a storage instance.
    FLEETCORE_EVENT_KIND_APPLICATION = 11,
    FLEETCORE_EVENT_KIND_UNIT = 12,
    FLEETCORE_EVENT_KIND_STORAGE = 13,
    // An instance entered the service catalog, or changed.
    FLEETCORE_EVENT_KIND_SERVICE = 14,
    // A variable was set. The event has none of its items.
    FLEETCORE_EVENT_KIND_VARIABLE = 15,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_event_kind fleetcore_event_kind;
#else
typedef uint32_t fleetcore_event_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a notice is about. OTHER is a kind that only the event's JSON names.
enum fleetcore_notice_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_NOTICE_KIND_OTHER = 0,
    FLEETCORE_NOTICE_KIND_CALL_FAILED = 1,
    FLEETCORE_NOTICE_KIND_JOURNAL_REFUSED = 2,
    FLEETCORE_NOTICE_KIND_FENCED = 3,
    FLEETCORE_NOTICE_KIND_RESIZED_WORKER_POOL = 4,
    FLEETCORE_NOTICE_KIND_COMPONENT_STOPPED = 5,
    FLEETCORE_NOTICE_KIND_PROCESSED_MACHINES = 6,
    FLEETCORE_NOTICE_KIND_RETRIED_MACHINES_WITH_ERRORS = 7,
    FLEETCORE_NOTICE_KIND_HARVEST_MODE_CHANGED = 8,
    FLEETCORE_NOTICE_KIND_INVALID_CREDENTIAL = 9,
    FLEETCORE_NOTICE_KIND_SWEEP_NEEDS_CONFIRMATION = 10,
    FLEETCORE_NOTICE_KIND_RESOURCES_CLEARED = 11,
    FLEETCORE_NOTICE_KIND_ELECTED = 12,
    FLEETCORE_NOTICE_KIND_FOLLOWING = 13,
    FLEETCORE_NOTICE_KIND_STRAY_FOUND = 14,
    FLEETCORE_NOTICE_KIND_BRAKE_ENGAGED = 15,
    FLEETCORE_NOTICE_KIND_BRAKE_RELEASED = 16,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_notice_kind fleetcore_notice_kind;
#else
typedef uint32_t fleetcore_notice_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Who deploys an application's pods: the worker, or someone else.
enum fleetcore_deployment_mode
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_DEPLOYMENT_MODE_WORKLOAD = 0,
    FLEETCORE_DEPLOYMENT_MODE_OPERATOR = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_deployment_mode fleetcore_deployment_mode;
#else
typedef uint32_t fleetcore_deployment_mode;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A fleetcore_timed_status in a word.
enum fleetcore_status_value
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_STATUS_VALUE_UNKNOWN = 0,
    FLEETCORE_STATUS_VALUE_ALLOCATING = 1,
    FLEETCORE_STATUS_VALUE_BLOCKED = 2,
    FLEETCORE_STATUS_VALUE_MAINTENANCE = 3,
    FLEETCORE_STATUS_VALUE_RUNNING = 4,
    FLEETCORE_STATUS_VALUE_IDLE = 5,
    FLEETCORE_STATUS_VALUE_WAITING = 6,
    FLEETCORE_STATUS_VALUE_ACTIVE = 7,
    FLEETCORE_STATUS_VALUE_TERMINATED = 8,
    FLEETCORE_STATUS_VALUE_ERROR = 9,
    FLEETCORE_STATUS_VALUE_PENDING = 10,
    FLEETCORE_STATUS_VALUE_ATTACHED = 11,
    FLEETCORE_STATUS_VALUE_DETACHED = 12,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_status_value fleetcore_status_value;
#else
typedef uint32_t fleetcore_status_value;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What kind of YAML an application's spec is.
enum fleetcore_spec_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // A pod spec, version 3.
    FLEETCORE_SPEC_KIND_POD = 0,
    // Kubernetes objects, one a document.
    FLEETCORE_SPEC_KIND_RAW = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_spec_kind fleetcore_spec_kind;
#else
typedef uint32_t fleetcore_spec_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How much a log line matters.
enum fleetcore_log_level
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_LOG_LEVEL_ERROR = 1,
    FLEETCORE_LOG_LEVEL_WARN = 2,
    FLEETCORE_LOG_LEVEL_INFO = 3,
    FLEETCORE_LOG_LEVEL_DEBUG = 4,
    FLEETCORE_LOG_LEVEL_TRACE = 5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_log_level fleetcore_log_level;
#else
typedef uint32_t fleetcore_log_level;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The last result of a check.
enum fleetcore_check_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_CHECK_STATUS_PENDING = 0,
    FLEETCORE_CHECK_STATUS_PASSING = 1,
    FLEETCORE_CHECK_STATUS_WARNING = 2,
    FLEETCORE_CHECK_STATUS_FAILING = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_check_status fleetcore_check_status;
#else
typedef uint32_t fleetcore_check_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// One of a task's two outputs.
enum fleetcore_log_stream
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_LOG_STREAM_STDOUT = 0,
    FLEETCORE_LOG_STREAM_STDERR = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_log_stream fleetcore_log_stream;
#else
typedef uint32_t fleetcore_log_stream;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a callback returns. Give the reason for a failure with fleetcore_call_set_message. A value
// that its table does not know counts as UNKNOWN, which outside a broker's calls and a journal's
// `append` is FAILED.
enum fleetcore_outcome
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It is done.
    FLEETCORE_OUTCOME_DONE = 0,
    // It is under way, holds no worker, and will be reported or completed later.
    FLEETCORE_OUTCOME_PENDING = 1,
    // It had no effect, and may work later.
    FLEETCORE_OUTCOME_FAILED = 2,
    // Repeating cannot help until the request changes.
    FLEETCORE_OUTCOME_REJECTED = 3,
    // It may or may not have had its effect.
    FLEETCORE_OUTCOME_UNKNOWN = 4,
    // Broker: it may work later, and unlike with FAILED the zone makes no difference.
    FLEETCORE_OUTCOME_ZONE_INDEPENDENT = 5,
    // Broker: the zone has run out of this instance type.
    FLEETCORE_OUTCOME_SHORTAGE = 6,
    // Broker: the provider wants fewer calls.
    FLEETCORE_OUTCOME_THROTTLED = 7,
    // Broker: the provider refuses the credential. Calls wait for fleetcore_provisioner_resume.
    FLEETCORE_OUTCOME_INVALID_CREDENTIAL = 8,
    // Journal: a newer epoch was claimed.
    FLEETCORE_OUTCOME_FENCED = 9,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_outcome fleetcore_outcome;
#else
typedef uint32_t fleetcore_outcome;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Where a task is.
enum fleetcore_task_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_TASK_STATUS_PENDING = 0,
    FLEETCORE_TASK_STATUS_RUNNING = 1,
    FLEETCORE_TASK_STATUS_COMPLETE = 2,
    FLEETCORE_TASK_STATUS_FAILED = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_task_status fleetcore_task_status;
#else
typedef uint32_t fleetcore_task_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A kind of event that a subscription can ask for.
enum fleetcore_topic
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    FLEETCORE_TOPIC_MACHINES = 1,
    FLEETCORE_TOPIC_JOBS = 2,
    FLEETCORE_TOPIC_DEPLOYMENTS = 3,
    FLEETCORE_TOPIC_ALLOCATIONS = 4,
    FLEETCORE_TOPIC_EVALUATIONS = 5,
    FLEETCORE_TOPIC_NOTICES = 6,
    FLEETCORE_TOPIC_POOLS = 7,
    FLEETCORE_TOPIC_APPLICATIONS = 8,
    // A subscription gets these only if it names this topic.
    FLEETCORE_TOPIC_SERVICES = 9,
    FLEETCORE_TOPIC_VARIABLES = 10,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_topic fleetcore_topic;
#else
typedef uint32_t fleetcore_topic;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// An analyzer's answer.
enum fleetcore_verdict
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // It is too early to say.
    FLEETCORE_VERDICT_WAIT = 0,
    FLEETCORE_VERDICT_PASS = 1,
    FLEETCORE_VERDICT_FAIL = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_verdict fleetcore_verdict;
#else
typedef uint32_t fleetcore_verdict;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// One running callback. Any thread may use it until the callback returns, or if that has deferred it, until
// it is finished.
typedef struct fleetcore_call fleetcore_call;

// Wakes the calls that wait with it.
typedef struct fleetcore_cancel fleetcore_cancel;

// Where a cluster sends its news. It lives until the cluster's `destroy` returns.
typedef struct fleetcore_cluster_reporter fleetcore_cluster_reporter;

// Where a broker sends the results of pending launches. It lives until its `destroy` returns.
typedef struct fleetcore_completer fleetcore_completer;

// A running fleetcore.
typedef struct fleetcore_engine fleetcore_engine;

// Runs one machine's allocations for an engine elsewhere. The host carries each of its messages to
// fleetcore_machine_exchange, and the answer back.
typedef struct fleetcore_executor fleetcore_executor;

// What an application worker reads, watches and reports through. Its watchers end with it.
//
// Records are named by tags: `application-NAME` and `unit-NAME-N`. A bulk call's result has one
// fleetcore_item for each item, in order. An item that is wrong or fails does not affect the rest.
typedef struct fleetcore_facade fleetcore_facade;

// A job as it was written, in Nomad HCL or API JSON, with its expressions evaluated.
typedef struct fleetcore_jobfile fleetcore_jobfile;

// Answers the requests of Nomad's clients for one engine. It may outlive that, and then answers 503.
typedef struct fleetcore_nomad_api fleetcore_nomad_api;

// Holds one engine's callbacks until you run them with fleetcore_queue_serve. Name it in fleetcore_ports.
//
// Its *serving thread* is the one that last served it, and at first the one that made it. Every callback of
// every table runs there, `destroy` included. That thread may not wait for events, progress or a shutdown,
// and if it serves a journal, all its requests must be non-blocking. Such a call is
// FLEETCORE_STATUS_REENTRANT, never a deadlock.
typedef struct fleetcore_queue fleetcore_queue;

// Where a runner sends its news. It lives until the runner's `destroy` returns.
typedef struct fleetcore_reporter fleetcore_reporter;

// A bounded queue of events, ordered by index. Each event goes to one of its readers.
typedef struct fleetcore_subscription fleetcore_subscription;

// What a command wrote.
typedef struct fleetcore_commit {
    size_t size;
    // An index at which the command has taken effect.
    uint64_t index;
    // The evaluation that it created.
    uint64_t evaluation;
    // The job's current version afterwards, or -1 if it concerned no job.
    int64_t job_version;
    // The version that it restored, as a new version of the job, or -1.
    int64_t reverted_to;
    // The id of the child that a dispatch or a launch made, or found. It is in its parent's namespace.
    const char *child;
    // For a submission, the job's settings that have no effect, one a line.
    const char *warnings;
} fleetcore_commit;

// Why some allocations of a group fit nowhere.
typedef struct fleetcore_shortfall {
    size_t size;
    const char *group;
    uint64_t job_version;
    // How many allocations are waiting.
    uint32_t unplaced;
    // In words: how many machines each constraint removed, and which resource ran out by how much.
    const char *const *reasons;
    size_t reason_count;
} fleetcore_shortfall;

// How many children a periodic or parameterized job has, by their status.
typedef struct fleetcore_children {
    size_t size;
    uint32_t pending;
    uint32_t running;
    // Those that have ended, and are still kept.
    uint32_t dead;
} fleetcore_children;

// A job's latest rebalance.
typedef struct fleetcore_rebalance {
    size_t size;
    fleetcore_rebalance_status status;
    // How many moves it has begun.
    uint32_t moves_begun;
    // In words, what it waits for, why it failed, or which groups it left as they were.
    const char *description;
    // The write that asked for it.
    uint64_t create_index;
} fleetcore_rebalance;

// Where a job stands.
typedef struct fleetcore_job_summary {
    size_t size;
    const char *job_namespace;
    const char *id;
    // Its current version, counting from 0.
    uint64_t version;
    bool stable;
    bool stopped;
    fleetcore_job_status status;
    // How many live allocations it has.
    uint32_t allocations;
    // Its newest deployment.
    uint64_t deployment;
    // What cannot be placed, and why.
    const struct fleetcore_shortfall *const *shortfalls;
    size_t shortfall_count;
    uint64_t create_index;
    uint64_t modify_index;
    fleetcore_job_type job_type;
    fleetcore_job_outcome outcome;
    // How many allocations of a batch or sysbatch job are complete, and how many of any job have failed and
    // are not replaced. Like `allocations`, they change without an event.
    uint32_t completed;
    uint32_t failed;
    // The id of the job that launched or dispatched it, in the same namespace.
    const char *parent;
    // Its own children; never NULL.
    const struct fleetcore_children *children;
    // When it next launches one.
    uint64_t next_launch;
    // Its latest rebalance; NULL if it never had one.
    const struct fleetcore_rebalance *rebalance;
} fleetcore_job_summary;

// One key of a task's `config`, or of an application's settings. Strings are given as they are, and other values as JSON.
typedef struct fleetcore_config_entry {
    size_t size;
    const char *key;
    const char *value;
    // The items, if the value is a list.
    const char *const *items;
    size_t item_count;
} fleetcore_config_entry;

// An entry of a map. This struct never grows.
typedef struct fleetcore_pair {
    const char *key;
    const char *value;
} fleetcore_pair;

// A condition on the machines of a job, group or task.
typedef struct fleetcore_job_constraint {
    size_t size;
    const char *attribute;
    // The constraint's `operator`.
    const char *comparison;
    const char *value;
} fleetcore_job_constraint;

// A program to run.
typedef struct fleetcore_task {
    size_t size;
    const char *name;
    const char *driver;
    const struct fleetcore_config_entry *const *config;
    size_t config_count;
    const struct fleetcore_pair *environment;
    size_t environment_count;
    uint32_t cpu_mhz;
    uint32_t cores;
    uint32_t memory_mib;
    const char *user;
    const char *kill_signal;
    uint64_t kill_timeout_ms;
    bool leader;
    // `prestart`, `poststart` or `poststop`; empty for a main task.
    const char *hook;
    bool sidecar;
    const struct fleetcore_pair *meta;
    size_t meta_count;
    const struct fleetcore_job_constraint *const *constraints;
    size_t constraint_count;
    // Where it wants the payload of a dispatch, under its `local` directory; empty if it does not ask for it.
    const char *payload_file;
} fleetcore_task;

// Tasks that run together.
typedef struct fleetcore_group {
    size_t size;
    const char *name;
    uint32_t count;
    // From its `update` block, with percentages worked out.
    uint32_t max_parallel;
    uint32_t canaries;
    uint32_t max_surge;
    // The labels of its ports, in the order in which an allocation has them.
    const char *const *ports;
    size_t port_count;
    // Its tasks, with their config and `env` as written.
    const struct fleetcore_task *const *tasks;
    size_t task_count;
    const struct fleetcore_pair *meta;
    size_t meta_count;
    const struct fleetcore_job_constraint *const *constraints;
    size_t constraint_count;
    uint32_t disk_mib;
    uint64_t min_healthy_time_ms;
    uint64_t healthy_deadline_ms;
    uint64_t progress_deadline_ms;
    bool auto_revert;
    bool auto_promote;
} fleetcore_group;

// The outline of a job. Its JSON has the rest.
typedef struct fleetcore_job {
    size_t size;
    const char *job_namespace;
    const char *id;
    uint32_t priority;
    const struct fleetcore_group *const *groups;
    size_t group_count;
    const struct fleetcore_pair *meta;
    size_t meta_count;
    const struct fleetcore_job_constraint *const *constraints;
    size_t constraint_count;
    const char *name;
    const char *node_pool;
    const char *const *datacenters;
    size_t datacenter_count;
    // What a host with its own scheduler runs, in place of tasks.
    const char *payload;
    fleetcore_job_type job_type;
    // Whether it runs nothing itself, and only has children. Then one of the next two holds, or both.
    bool is_parent;
    // Whether it has a `periodic` block.
    bool is_periodic;
    // Whether it is parameterized, and not itself the child of a dispatch.
    bool awaits_dispatch;
} fleetcore_job;

// One version of a job.
typedef struct fleetcore_job_version {
    size_t size;
    uint64_t version;
    // Whether a failed deployment may revert to it.
    bool stable;
    bool stopped;
    uint64_t submitted_at;
    const struct fleetcore_job *job;
    // What it was made from, if Nomad's API was given that; else empty.
    const char *source;
} fleetcore_job_version;

// Where a group is among its steps.
typedef struct fleetcore_step_progress {
    size_t size;
    // The step's place in the list, from 1. It is 0 before the first, and `total + 1` after the last.
    uint32_t number;
    uint32_t total;
    fleetcore_step_kind kind;
    // The share of the group's traffic that the deployment's version is meant to get. It is 0 once
    // the deployment has failed or is cancelled.
    uint32_t traffic_percent;
    // How many allocations may run that version.
    uint32_t target;
    // When the bake ends, or the analyzer is asked next. Resuming adds the length of a pause.
    uint64_t due_at;
    // The analyzer's answers in this step, and what it said last or why a bake stands still.
    uint32_t passes;
    uint32_t failures;
    uint32_t waits;
    uint32_t errors;
    const char *reason;
} fleetcore_step_progress;

// Where a group is among its waves.
typedef struct fleetcore_wave_progress {
    size_t size;
    // Which wave it is, from 1, and how many there are. Both are 0 before the first.
    uint32_t number;
    uint32_t total;
    fleetcore_wave_status status;
    // The attribute's value on its machines; NULL if they lack it.
    const char *value;
    // When the bake ends. Resuming adds the length of a pause.
    uint64_t due_at;
} fleetcore_wave_progress;

// How far one group is in a deployment.
typedef struct fleetcore_group_progress {
    size_t size;
    const char *name;
    bool auto_revert;
    bool auto_promote;
    bool promoted;
    // How long it may go without a new healthy allocation (0 for no limit), and when that ends.
    uint64_t progress_deadline_ms;
    uint64_t progress_by;
    uint32_t desired_canaries;
    uint32_t desired_total;
    // These four count all that were ever placed or judged, whether or not they still run.
    uint32_t placed_canaries;
    uint32_t placed;
    uint32_t healthy;
    uint32_t unhealthy;
    // How many replacements may run beside the allocations that they replace.
    uint32_t max_surge;
    // The groups that must be done before it begins, and are not yet.
    const char *const *waits_for;
    size_t waits_for_count;
    // Where it is among its steps and its waves; NULL if this rollout has none.
    const struct fleetcore_step_progress *step;
    const struct fleetcore_wave_progress *wave;
    // Why its surge or its wave finds no room.
    const char *shortfall;
    // What holds it back, in a line such as `step 2 of 5: baking for 10m0s`; or empty.
    const char *description;
} fleetcore_group_progress;

// The rollout of one version of a job.
typedef struct fleetcore_deployment {
    size_t size;
    uint64_t id;
    const char *job_namespace;
    const char *job;
    uint64_t job_version;
    fleetcore_deployment_status status;
    // The status in a sentence, with the cause of a failure and what was done about it.
    const char *description;
    // Whether only a manual promotion is missing: its canaries are all healthy, or a step awaits approval.
    bool needs_promotion;
    // The stable version that its failure restored, as a new version of the job, or -1.
    int64_t reverted_to;
    const struct fleetcore_group_progress *const *groups;
    size_t group_count;
    uint64_t created_at;
    uint64_t ended_at;
    uint64_t create_index;
    uint64_t modify_index;
    // The host's own.
    const struct fleetcore_pair *labels;
    size_t label_count;
} fleetcore_deployment;

// A port given to an allocation.
typedef struct fleetcore_port {
    size_t size;
    const char *label;
    // The port on the machine.
    uint16_t value;
    // The port inside the task's network; `value` unless the job maps it.
    uint16_t to;
    // Where it is reached: the address of its host network, or else the machine's.
    const char *address;
} fleetcore_port;

// A change of a task's status, restarts or message.
typedef struct fleetcore_task_event {
    size_t size;
    uint64_t at;
    // A fleetcore_task_status.
    uint32_t status;
    const char *message;
} fleetcore_task_event;

// The state of one task of an allocation.
typedef struct fleetcore_task_state {
    size_t size;
    const char *name;
    // A fleetcore_task_status.
    uint32_t status;
    // A rise starts `min_healthy_time` afresh.
    uint32_t restarts;
    // What last happened to it.
    const char *message;
    // Whether it has exited, and the code of its last exit; 128 plus the number if a signal ended it.
    bool has_exit_code;
    int32_t exit_code;
    // Whether its templates have changed so that it must restart. It waits for its allocation's `may_restart`.
    bool outdated;
    // When it last started, and when it ended for good. For a zero in a report, the engine takes the time at
    // which it heard.
    uint64_t started_at;
    uint64_t finished_at;
    // Its last ten changes, oldest first. The engine keeps them; those in a report are not read.
    const struct fleetcore_task_event *const *events;
    size_t event_count;
} fleetcore_task_state;

// The state of one check of an allocation.
typedef struct fleetcore_check_state {
    size_t size;
    // As its fleetcore_check has it.
    const char *name;
    // A fleetcore_check_status.
    uint32_t status;
    const char *message;
} fleetcore_check_state;

// A device, or a share of one, that a task of an allocation has.
typedef struct fleetcore_assigned_device {
    size_t size;
    const char *task;
    // The device's name and id on its machine.
    const char *name;
    const char *id;
    // How many thousandths of it the task has; 1000 for all.
    uint32_t share;
} fleetcore_assigned_device;

// One copy of a job's group on one machine.
typedef struct fleetcore_allocation {
    size_t size;
    uint64_t id;
    // `job.group[index]`. A replacement inherits it.
    const char *name;
    const char *job_namespace;
    const char *job;
    uint64_t job_version;
    const char *group;
    uint32_t index;
    const char *machine;
    // Where its ports are reached.
    const char *address;
    const struct fleetcore_port *const *ports;
    size_t port_count;
    uint64_t deployment;
    fleetcore_desired_status desired;
    // Why the scheduler stopped it.
    const char *desired_description;
    fleetcore_client_status status;
    // The reason last given for its status or verdict.
    const char *message;
    // Whether it should run and has not ended.
    bool live;
    // Its rollout's verdict. An update in place clears it, and a check that fails later leaves it.
    fleetcore_health health;
    uint64_t health_at;
    // Whether it is a canary that awaits promotion, and whether it ever was one.
    bool canary;
    bool placed_as_canary;
    // Whether the deployment watcher permits its replacement once it has failed.
    bool reschedule;
    // Whether a drain wants it moved.
    bool migrate;
    // How many failed allocations came before it in its line.
    uint32_t reschedules;
    // The allocations that it replaces and that replaces it.
    uint64_t previous;
    uint64_t next;
    const struct fleetcore_task_state *const *tasks;
    size_t task_count;
    const struct fleetcore_check_state *const *checks;
    size_t check_count;
    uint64_t created_at;
    uint64_t create_index;
    uint64_t modify_index;
    // Whether it can take traffic now: it is live and running, is not judged unhealthy, and passes its checks.
    bool serving;
    // The host's own.
    const struct fleetcore_pair *labels;
    size_t label_count;
    const struct fleetcore_assigned_device *const *devices;
    size_t device_count;
    // The allocation for which it was evicted, and those that were evicted for it.
    uint64_t preempted_by;
    const uint64_t *preempted;
    size_t preempted_count;
    // Whether its turn has come to restart the tasks that are `outdated`.
    bool may_restart;
} fleetcore_allocation;

// A check that an allocation must pass, interpolated with the variables of its task, or else of the
// group's first. Its other settings, such as those of TLS and gRPC, are in the job's JSON.
typedef struct fleetcore_check {
    size_t size;
    // The name to report it under.
    const char *name;
    // `http`, `tcp`, `script` or `grpc`.
    const char *kind;
    // The task that declares it or that it names, if there is one.
    const char *task;
    // The label, or the number, of its port.
    const char *port;
    // `http` or `https`; empty for `http`.
    const char *protocol;
    // Empty for `GET`.
    const char *method;
    const char *path;
    // A header with several values has a pair for each.
    const struct fleetcore_pair *headers;
    size_t header_count;
    const char *body;
    const char *command;
    const char *const *args;
    size_t arg_count;
    uint64_t interval_ms;
    uint64_t timeout_ms;
    // The host to probe: its service's own `address` if that has one, and else its port's.
    const char *address;
    // The number of its port there; 0 if it has none.
    uint16_t port_number;
} fleetcore_check;

// A machine's devices of one model.
typedef struct fleetcore_device {
    size_t size;
    // `vendor/type/model`, such as `nvidia/gpu/A100`. The model may be left out.
    const char *name;
    // One for each device, by which its tasks find it. No other device of the machine has the same.
    const char *const *ids;
    size_t id_count;
    // `${device.attr.KEY}`. An amount may have a unit, as in `16 GiB`.
    const struct fleetcore_pair *attributes;
    size_t attribute_count;
} fleetcore_device;

// A directory of a machine that allocations may mount.
typedef struct fleetcore_host_volume {
    size_t size;
    // What a group gives as a volume's `source`.
    const char *name;
    // Where it is on the machine. Only the runner reads this.
    const char *path;
    // Whether it is offered only to groups that do not write to it.
    bool read_only;
} fleetcore_host_volume;

// What a ready machine offers.
typedef struct fleetcore_profile {
    size_t size;
    const char *json;
    // `${node.unique.name}`; the machine's id by default.
    const char *name;
    // Where its allocations' ports are reached.
    const char *address;
    // `dc1` by default.
    const char *datacenter;
    const char *node_class;
    // `default` by default.
    const char *pool;
    const struct fleetcore_pair *attributes;
    size_t attribute_count;
    const struct fleetcore_pair *meta;
    size_t meta_count;
    // The task drivers that it can run.
    const char *const *drivers;
    size_t driver_count;
    // All that it has.
    uint64_t cpu_mhz;
    uint64_t memory_mib;
    uint64_t disk_mib;
    // What allocations may not use.
    uint64_t reserved_cpu_mhz;
    uint64_t reserved_memory_mib;
    uint64_t reserved_disk_mib;
    const uint16_t *reserved_ports;
    size_t reserved_port_count;
    // How many cores share its CPU; needed only by tasks that ask for `cores`.
    uint32_t cores;
    // 20000 and 32000 by default.
    uint16_t min_dynamic_port;
    uint16_t max_dynamic_port;
    const struct fleetcore_device *const *devices;
    size_t device_count;
    const struct fleetcore_host_volume *const *volumes;
    size_t volume_count;
    // Its further addresses, by the name that a port gives as its `host_network`. Each address has
    // static ports of its own.
    const struct fleetcore_pair *host_networks;
    size_t host_network_count;
} fleetcore_profile;

// One `service` block of one allocation, interpolated.
typedef struct fleetcore_service_instance {
    size_t size;
    // What tells it from every other instance in the fleet.
    const char *id;
    const char *name;
    // Its `canary_tags` while the allocation is a canary that has some, and else its `tags`. Likewise its meta.
    const char *const *tags;
    size_t tag_count;
    const struct fleetcore_pair *meta;
    size_t meta_count;
    // Where it is reached. The port is 0 if it has none.
    const char *address;
    uint16_t port;
    // `consul` or `nomad`, as the job wrote. Both are in the one catalog.
    const char *provider;
    const char *job_namespace;
    const char *job;
    uint64_t allocation;
    // The task that declares it; empty if the group does.
    const char *task;
    const char *machine;
    const char *datacenter;
    // Whether its allocation is a canary that awaits promotion.
    bool canary;
    // A fleetcore_check_status: the worst of its checks', and PASSING if it has none.
    uint32_t status;
    const struct fleetcore_check_state *const *checks;
    size_t check_count;
} fleetcore_service_instance;

// An allocation with all that is needed to run it. Its JSON has the whole job too.
typedef struct fleetcore_assignment {
    size_t size;
    const struct fleetcore_allocation *allocation;
    // Its tasks, with their config and whole environment interpolated.
    const struct fleetcore_task *const *tasks;
    size_t task_count;
    // The group's checks, and then each task's.
    const struct fleetcore_check *const *checks;
    size_t check_count;
    // Its machine's profile; the default one if the machine is gone or was never registered.
    const struct fleetcore_profile *profile;
    // The broker's id for the machine's instance.
    const char *instance;
    // The payload that its job was dispatched with, to be written to each task's `payload_file`; NULL for none.
    const uint8_t *dispatched_payload;
    size_t dispatched_payload_length;
    // The group's services and then each task's, interpolated, whether or not they run.
    const struct fleetcore_service_instance *const *services;
    size_t service_count;
} fleetcore_assignment;

// A request to schedule one job.
typedef struct fleetcore_evaluation {
    size_t size;
    uint64_t id;
    const char *job_namespace;
    const char *job;
    // The deployment that it concerns or created.
    uint64_t deployment;
    uint32_t priority;
    // What asked for it, such as `job-register` or `deployment-watcher`.
    const char *trigger;
    fleetcore_evaluation_status status;
    // Why it is blocked.
    const char *description;
    uint64_t not_before;
    const struct fleetcore_shortfall *const *shortfalls;
    size_t shortfall_count;
    // The index that the scheduler saw.
    uint64_t seen_index;
    uint64_t create_index;
    uint64_t modify_index;
    // Zero if release 0.1 stored it.
    uint64_t created_at;
} fleetcore_evaluation;

// A network interface of an instance.
typedef struct fleetcore_interface {
    size_t size;
    const char *name;
    const char *subnet;
    const char *const *addresses;
    size_t address_count;
} fleetcore_interface;

// A computer at the provider. Only `id` is required.
typedef struct fleetcore_instance {
    size_t size;
    const char *json;
    const char *id;
    // These two are the launch's by default.
    const char *zone;
    const char *instance_type;
    // A listing must give at least the `fleetcore-` tags of the instance's launch.
    const struct fleetcore_pair *tags;
    size_t tag_count;
    bool powered_off;
    const char *display_name;
    // With a profile its machine is ready at once; without, it waits to be registered. Give it in
    // listings too.
    const struct fleetcore_profile *profile;
    // Its hardware, as far as it is known.
    const char *arch;
    uint64_t cores;
    uint64_t cpu_power;
    uint64_t memory_mib;
    uint64_t root_disk_mib;
    const char *root_disk_source;
    const char *const *hardware_tags;
    size_t hardware_tag_count;
    const struct fleetcore_interface *const *interfaces;
    size_t interface_count;
    const char *const *volumes;
    size_t volume_count;
    // Whether the provider says that it was destroyed. A listing may leave such an instance out, but
    // only this word is believed of most machines at once.
    bool terminated;
} fleetcore_instance;

// What a machine must have. A key that is not set is empty or 0.
typedef struct fleetcore_constraints {
    size_t size;
    // All of them in canonical form, such as `cores=2 mem=4096M`.
    const char *text;
    const char *arch;
    const char *container;
    uint64_t cores;
    uint64_t cpu_power;
    uint64_t memory_mib;
    uint64_t root_disk_mib;
    const char *root_disk_source;
    const char *instance_role;
    const char *instance_type;
    const char *virt_type;
    const char *image_id;
    // 1 or 0, or -1 if it is not set.
    int32_t allocate_public_ip;
    const char *const *tags;
    size_t tag_count;
    const char *const *zones;
    size_t zone_count;
    const char *const *spaces;
    size_t space_count;
    const char *const *negated_spaces;
    size_t negated_space_count;
} fleetcore_constraints;

// The provisioner's part of a machine's record. The machine's JSON has its spec too.
typedef struct fleetcore_provisioning {
    size_t size;
    fleetcore_machine_status status;
    fleetcore_instance_status instance_status;
    // What last happened, or the cause of the error.
    const char *message;
    // Whether its error was marked transient, so that it will start afresh.
    bool transient;
    // Its instance, without the tags and the profile, or NULL.
    const struct fleetcore_instance *instance;
    // The zone of its instance, or of the launch under way.
    const char *zone;
    // The token of the launch under way.
    const char *token;
    const char *nonce;
    const struct fleetcore_constraints *constraints;
    // The keys among them that the broker does not support.
    const char *const *unsupported;
    size_t unsupported_count;
    // What you last said of your own changes to the machine.
    fleetcore_modification_status modification;
    const char *modification_message;
    // Its distribution groups.
    const char *const *groups;
    size_t group_count;
} fleetcore_provisioning;

// A machine.
typedef struct fleetcore_machine {
    size_t size;
    const char *id;
    fleetcore_life life;
    fleetcore_readiness readiness;
    // Whether new allocations may be placed on it.
    bool eligible;
    bool draining;
    uint64_t drain_deadline;
    const struct fleetcore_profile *profile;
    // How many live allocations it has, and what they take.
    uint32_t allocations;
    uint64_t used_cpu_mhz;
    uint64_t used_memory_mib;
    uint64_t used_disk_mib;
    // NULL if the host registered the machine itself.
    const struct fleetcore_provisioning *provisioning;
    uint64_t create_index;
    uint64_t modify_index;
    // The host's own.
    const struct fleetcore_pair *labels;
    size_t label_count;
} fleetcore_machine;

// The allocations that would be replaced for one cause.
typedef struct fleetcore_replacement {
    size_t size;
    // The version that they run.
    uint64_t job_version;
    uint32_t count;
    // The changed fields, such as `task "web": env.VERSION`.
    const char *const *forced_by;
    size_t forced_by_count;
} fleetcore_replacement;

// One wave of a rollout that is to come.
typedef struct fleetcore_planned_wave {
    size_t size;
    // The attribute's value on its machines; NULL if they lack it.
    const char *value;
    // How many allocations it would replace.
    uint32_t count;
} fleetcore_planned_wave;

// What a submission would do to one group's allocations, over the whole rollout.
typedef struct fleetcore_group_changes {
    size_t size;
    const char *name;
    uint32_t create;
    uint32_t canaries;
    uint32_t update_in_place;
    uint32_t replace;
    uint32_t stop;
    // The replacements by cause.
    const struct fleetcore_replacement *const *replacements;
    size_t replacement_count;
    // How many would be replaced at once; 0 for all.
    uint32_t max_parallel;
    // In place of that, how many would start beside the old ones.
    uint32_t max_surge;
    // The groups that would have to be done first.
    const char *const *waits_for;
    size_t waits_for_count;
    // The steps to come, each as it would begin.
    const struct fleetcore_step_progress *const *steps;
    size_t step_count;
    const struct fleetcore_planned_wave *const *waves;
    size_t wave_count;
} fleetcore_group_changes;

// What a submission would do.
typedef struct fleetcore_dry_run {
    size_t size;
    // The version that the job would have, and whether that is a new one.
    uint64_t job_version;
    bool changed;
    // Each group that the job has or would lose.
    const struct fleetcore_group_changes *const *groups;
    size_t group_count;
    // What of the first step would fit nowhere.
    const struct fleetcore_shortfall *const *shortfalls;
    size_t shortfall_count;
    // The allocations of other jobs that the first step would evict, as they are now.
    const struct fleetcore_allocation *const *preempted;
    size_t preempted_count;
    // The job's settings that have no effect, one a line.
    const char *warnings;
} fleetcore_dry_run;

// An evaluation that the host has taken. Until it answers, releases it or runs out of time, no
// other evaluation of the job is handed out.
typedef struct fleetcore_lease {
    size_t size;
    const struct fleetcore_evaluation *evaluation;
    // Tells this taking of it from any other.
    uint64_t token;
    // The job's current version.
    const struct fleetcore_job_version *job;
    // That version's newest deployment, whatever its status, or NULL.
    const struct fleetcore_deployment *deployment;
    uint64_t index;
} fleetcore_lease;

// What a plan wrote.
typedef struct fleetcore_planned {
    size_t size;
    uint64_t index;
    // The job's active deployment.
    uint64_t deployment;
    // The new allocations, in the order of the placements.
    const uint64_t *allocations;
    size_t allocation_count;
} fleetcore_planned;

// A zone and what it holds.
typedef struct fleetcore_zone_load {
    size_t size;
    const char *name;
    bool available;
    // How many machines have an instance or a launch in it.
    uint32_t machines;
} fleetcore_zone_load;

// The state of the provisioner as a whole.
typedef struct fleetcore_provisioner_state {
    size_t size;
    fleetcore_harvest harvest;
    // Whether the host has declared that the store holds every machine.
    bool complete;
    // How many launches are under way or in doubt.
    uint32_t in_flight;
    const struct fleetcore_zone_load *const *zones;
    size_t zone_count;
    // Why a listing of zones, types or instances is failing, if one is.
    const char *failing;
    // Why the broker's credential is invalid, while calls wait for that.
    const char *suspended;
    // The error that ended it, as `on_error` may ask.
    const char *error;
} fleetcore_provisioner_state;

// Who leads the fleet, as far as one engine knows.
typedef struct fleetcore_leadership {
    size_t size;
    // Whether this engine leads. If not, it refuses commands and its reads may be stale.
    bool leading;
    // This engine's name.
    const char *name;
    // The leader's name. It is empty between leaders, and while the journal cannot be reached.
    const char *leader;
    // The newest epoch that this engine has heard of. Each leader has a higher one than the last.
    uint64_t epoch;
    // The fleet's ports and components that this engine lacks, such as `runner`. With any, it does not lead.
    const char *const *lacks;
    size_t lack_count;
} fleetcore_leadership;

// The instances that carry the fleet's tag and that no machine claims, as of one listing.
typedef struct fleetcore_sweep {
    size_t size;
    uint64_t listed_at;
    // Those that a sweep would stop.
    const struct fleetcore_instance *const *instances;
    size_t instance_count;
    // Those that have not been unknown for long enough.
    const struct fleetcore_instance *const *too_young;
    size_t too_young_count;
    // Whether there are so many that none is stopped without the host's confirmation.
    bool needs_confirmation;
} fleetcore_sweep;

// A record that is gone.
typedef struct fleetcore_removed {
    size_t size;
    // What it was.
    fleetcore_event_kind kind;
    // The id of a deployment, allocation or evaluation; or the allocation of a service's instance.
    uint64_t id;
    // The id, name or path of any other record, and the namespace of a job, an instance or a variable.
    const char *name;
    const char *job_namespace;
    // The name of an instance's service.
    const char *service;
} fleetcore_removed;

// Something that happened and is no record.
typedef struct fleetcore_notice {
    size_t size;
    fleetcore_notice_kind kind;
    // The record or component concerned.
    const char *subject;
    const char *message;
} fleetcore_notice;

// A pool, and how it is doing. Its whole specification is in the JSON.
typedef struct fleetcore_pool {
    size_t size;
    const char *name;
    // DYING from its removal until its last machine is gone.
    fleetcore_life life;
    uint32_t minimum;
    uint32_t maximum;
    // How many machines it has: the sum of the next four.
    uint32_t machines;
    uint32_t starting;
    uint32_t ready;
    uint32_t down;
    uint32_t leaving;
    // How many allocations are blocked on it.
    uint32_t unplaced;
    // In words, why blocked work gets no machines or why machines fail to start.
    const char *const *problems;
    size_t problem_count;
    uint64_t create_index;
    uint64_t modify_index;
    // The devices that it expects of a machine whose instance type lists none.
    const struct fleetcore_device *const *devices;
    size_t device_count;
    bool consolidate;
} fleetcore_pool;

// The service in front of an application's pods.
typedef struct fleetcore_service_state {
    size_t size;
    const char *provider_id;
    // Its IP addresses and host names.
    const char *const *addresses;
    size_t address_count;
} fleetcore_service_state;

// How an application, unit, filesystem or volume is doing.
typedef struct fleetcore_timed_status {
    size_t size;
    fleetcore_status_value value;
    // The detail, for people.
    const char *message;
    // The detail, for programs: a JSON object.
    const char *data;
    uint64_t since;
} fleetcore_timed_status;

// Where an application stands. Its spec and its settings may hold secrets, and are left out.
typedef struct fleetcore_application {
    size_t size;
    const char *name;
    // Tells it from an earlier application of the same name.
    uint64_t incarnation;
    fleetcore_life life;
    fleetcore_deployment_mode mode;
    // How many pods should run, and whether the cluster has yet to report that.
    uint32_t scale;
    bool scale_protected;
    // The workload's generation when a reported scale was last accepted.
    uint64_t generation;
    // Counts changes to its package.
    uint64_t modified_version;
    bool exposed;
    // Whether it may have objects in the cluster.
    bool has_resources;
    // NULL until one has been reported.
    const struct fleetcore_service_state *service;
    // Why it cannot be applied or watched, or else what was last reported.
    const struct fleetcore_timed_status *status;
    uint64_t modify_index;
} fleetcore_application;

// One member of an application. A stateful pod's replacement takes over its unit.
typedef struct fleetcore_unit {
    size_t size;
    // `APPLICATION/N`. An application never gives a number twice.
    const char *name;
    const char *application;
    // DYING once its pod has gone for good.
    fleetcore_life life;
    // Its pod's id in the cluster, IP address, and ports, such as `80/TCP`.
    const char *provider_id;
    const char *address;
    const char *const *ports;
    size_t port_count;
    // ALLOCATING, IDLE or ERROR.
    const struct fleetcore_timed_status *agent_status;
    // How its pod is doing.
    const struct fleetcore_timed_status *container_status;
    uint64_t modify_index;
} fleetcore_unit;

// A storage instance's filesystem. Its id and size come when it is provisioned.
typedef struct fleetcore_storage_filesystem {
    size_t size;
    const char *provider_id;
    uint64_t size_mib;
    const char *mount_point;
    bool read_only;
    const struct fleetcore_timed_status *status;
} fleetcore_storage_filesystem;

// The volume behind a filesystem.
typedef struct fleetcore_storage_volume {
    size_t size;
    const char *provider_id;
    uint64_t size_mib;
    // Whether it outlives its claim.
    bool persistent;
    bool read_only;
    const struct fleetcore_timed_status *status;
} fleetcore_storage_volume;

// One instance of a store.
typedef struct fleetcore_storage {
    size_t size;
    // `STORE/N`. A fleet never gives a number twice.
    const char *name;
    const char *application;
    // Its unit; empty once it has outlived that.
    const char *owner;
    const struct fleetcore_storage_filesystem *filesystem;
    // NULL if its provider has no volumes.
    const struct fleetcore_storage_volume *volume;
    uint64_t modify_index;
} fleetcore_storage;

// Values that the templates of one namespace read.
typedef struct fleetcore_variable {
    size_t size;
    const char *job_namespace;
    // Such as `shop/db`.
    const char *path;
    // Only fleetcore_variable_get gives these. Lists and events have none.
    const struct fleetcore_pair *items;
    size_t item_count;
    uint64_t created_at;
    uint64_t modified_at;
    uint64_t create_index;
    // The write that last changed it, which check-and-set compares.
    uint64_t modify_index;
} fleetcore_variable;

// Something that happened, and is durable. Only the member that `kind` names is set. A record that
// changes several times in one turn of the engine gives one event, with its last state.
typedef struct fleetcore_event {
    size_t size;
    // The library's own.
    const void *internal;
    // The write that it belongs to. It never falls from one event to the next.
    uint64_t index;
    fleetcore_event_kind kind;
    const struct fleetcore_machine *machine;
    const struct fleetcore_job_summary *job;
    const struct fleetcore_deployment *deployment;
    const struct fleetcore_allocation *allocation;
    const struct fleetcore_evaluation *evaluation;
    const struct fleetcore_removed *removed;
    const struct fleetcore_notice *notice;
    uint64_t since;
    uint64_t ticket;
    const struct fleetcore_pool *pool;
    const struct fleetcore_application *application;
    const struct fleetcore_unit *unit;
    const struct fleetcore_storage *storage;
    const struct fleetcore_service_instance *service;
    const struct fleetcore_variable *variable;
} fleetcore_event;

// What a runner has for an allocation about which it has had no call. A store that starts empty or
// from an export gives an earlier store's ids again, so only the id and the time together say which
// allocation it is.
typedef struct fleetcore_stray {
    size_t size;
    uint64_t allocation;
    // The allocation's `created_at`. With 0, this is left alone for as long as any allocation with
    // that id may run.
    uint64_t created_at;
    // What the runner calls it, such as its pod or directory.
    const char *name;
} fleetcore_stray;

// What the runner and the cluster have of this fleet, and the store does not know.
typedef struct fleetcore_strays {
    size_t size;
    // Whether the host has declared the store complete, so that these are being stopped.
    bool complete;
    const struct fleetcore_stray *const *allocations;
    size_t allocation_count;
    // The names of the cluster's applications.
    const char *const *applications;
    size_t application_count;
} fleetcore_strays;

// Why an item failed.
typedef struct fleetcore_item_error {
    size_t size;
    const char *message;
    // `not found`, `unauthorized access`, `forbidden`, or empty for any other cause.
    const char *code;
} fleetcore_item_error;

// One filesystem that each pod gets.
typedef struct fleetcore_filesystem_request {
    size_t size;
    const char *store;
    uint64_t size_mib;
    // `kubernetes` for a claim; `rootfs` or `tmpfs` for a directory that ends with the pod.
    const char *provider;
    const struct fleetcore_pair *attributes;
    size_t attribute_count;
    const struct fleetcore_pair *tags;
    size_t tag_count;
    const char *mount_point;
    bool read_only;
} fleetcore_filesystem_request;

// Devices of one kind that each container gets.
typedef struct fleetcore_device_request {
    size_t size;
    const char *kind;
    uint64_t count;
    const struct fleetcore_pair *attributes;
    size_t attribute_count;
} fleetcore_device_request;

// Everything that shapes an application's pods.
typedef struct fleetcore_provisioning_info {
    size_t size;
    fleetcore_spec_kind spec_kind;
    // The YAML. It may hold secrets.
    const char *spec;
    // `stateless`, `stateful` or `daemon`. When empty, it is stateful if there are filesystems.
    const char *workload_type;
    // `cluster`, `loadbalancer`, `external` or `omit`.
    const char *service_type;
    // A new value replaces the pods.
    uint64_t modified_version;
    const struct fleetcore_constraints *constraints;
    const struct fleetcore_filesystem_request *const *filesystems;
    size_t filesystem_count;
    const struct fleetcore_device_request *const *devices;
    size_t device_count;
    // The operator's image.
    const char *image;
    const struct fleetcore_pair *tags;
    size_t tag_count;
} fleetcore_provisioning_info;

// The answer to one item of a bulk call. Members that the call does not name are zero.
typedef struct fleetcore_item {
    size_t size;
    // NULL if it succeeded.
    const struct fleetcore_item_error *error;
    bool yes;
    uint64_t number;
    const char *text;
    // A fleetcore_life.
    uint32_t life;
    // A fleetcore_deployment_mode.
    uint32_t mode;
    const struct fleetcore_config_entry *const *config;
    size_t config_count;
    const struct fleetcore_provisioning_info *info;
    // Each pod's provider id, with the tag of its unit.
    const struct fleetcore_pair *units;
    size_t unit_count;
    // Why the reported scale was refused, or NULL. The rest is stored all the same.
    const struct fleetcore_item_error *scale_error;
} fleetcore_item;

// A part of a task's output.
typedef struct fleetcore_log_chunk {
    size_t size;
    // Bytes of any value, with no NUL after them; NULL if there are no more for now.
    const uint8_t *data;
    size_t length;
    // Where the next chunk starts.
    const char *cursor;
    // Whether the task has ended and there is no more to read.
    bool ended;
} fleetcore_log_chunk;

// One rendered template.
typedef struct fleetcore_rendered_file {
    size_t size;
    // Which of the task's templates it is, from zero.
    size_t template_index;
    // Where it goes, from the task's directory: such as `local/app.conf`, or `../alloc/data/shared.conf` for the
    // directory that the tasks share. It has no other `..`.
    const char *path;
    // Its content. A NUL follows these `length` bytes, and may be among them.
    const char *text;
    size_t length;
    // Its permissions.
    uint32_t mode;
    // If the template reads a secret, a digest of all else that it reads. While this stays the same, a running task's
    // file has not changed, even if its text differs.
    const char *inputs;
} fleetcore_rendered_file;

// A task's templates, rendered. It may hold secrets.
typedef struct fleetcore_rendering {
    size_t size;
    // The templates that have all their values, in the job's order.
    const struct fleetcore_rendered_file *const *files;
    size_t file_count;
    // The variables that those with `env` give the task, over its own.
    const struct fleetcore_pair *environment;
    size_t environment_count;
    // What the other templates wait for, in words. A task does not start until there is nothing here. One that
    // runs keeps the files that it has.
    const char *const *missing;
    size_t missing_count;
} fleetcore_rendering;

// A name in the catalog.
typedef struct fleetcore_service_summary {
    size_t size;
    const char *job_namespace;
    const char *name;
    // Every tag that one of its instances has, sorted.
    const char *const *tags;
    size_t tag_count;
} fleetcore_service_summary;

// One allocation's move, as a dry run foresees it.
typedef struct fleetcore_move {
    size_t size;
    // The allocation that would be replaced, and its name, which the replacement keeps.
    uint64_t allocation;
    const char *name;
    const char *job_namespace;
    const char *job;
    // The machine where it runs, and the one where the replacement would.
    const char *from;
    const char *to;
    // Whether it would stop at once. Otherwise it runs until the replacement is healthy.
    bool stops_first;
} fleetcore_move;

// What rebalancing a job would do.
typedef struct fleetcore_rebalance_dry_run {
    size_t size;
    // Each group's moves, in their order.
    const struct fleetcore_move *const *moves;
    size_t move_count;
    // In words, which groups would wait or stay as they are, and why.
    const char *const *notes;
    size_t note_count;
} fleetcore_rebalance_dry_run;

// A machine that a consolidation would add.
typedef struct fleetcore_planned_machine {
    size_t size;
    // What the dry run's moves call it, such as `(new machine 1)`.
    const char *id;
    const char *instance_type;
    const char *zone;
} fleetcore_planned_machine;

// What consolidating a pool would do next.
typedef struct fleetcore_consolidation_dry_run {
    size_t size;
    // The sum of the costs of the instance types of the machines that are not leaving, now and after the moves.
    uint64_t cost;
    uint64_t cost_after;
    // The machines that it would remove.
    const char *const *remove;
    size_t remove_count;
    // Those that it would start first.
    const struct fleetcore_planned_machine *const *add;
    size_t add_count;
    const struct fleetcore_move *const *moves;
    size_t move_count;
    // In words, why each other machine that has work would stay.
    const char *const *notes;
    size_t note_count;
} fleetcore_consolidation_dry_run;

// The answer to a request, or the ticket for it. Members that the request does not name are zero.
typedef struct fleetcore_result {
    size_t size;
    // The library's own.
    const void *internal;
    // Whether the answer has yet to be taken.
    bool pending;
    // Whether the answer came from a follower, and so may lack the leader's latest writes.
    bool stale;
    // The request's `wait->ticket`.
    uint64_t ticket;
    // The index that a list reflects, or that a command took effect at.
    uint64_t index;
    // The length of whichever list is set.
    size_t count;
    // Whether another page follows, and what to ask for it with.
    bool more;
    uint64_t next;
    uint64_t number;
    bool yes;
    const char *text;
    const char *const *texts;
    const struct fleetcore_commit *commit;
    const struct fleetcore_commit *const *commits;
    const struct fleetcore_job_summary *job;
    const struct fleetcore_job_summary *const *jobs;
    const struct fleetcore_job_version *const *versions;
    const struct fleetcore_deployment *deployment;
    const struct fleetcore_deployment *const *deployments;
    const struct fleetcore_allocation *allocation;
    const struct fleetcore_allocation *const *allocations;
    const struct fleetcore_assignment *assignment;
    const struct fleetcore_assignment *const *assignments;
    const struct fleetcore_evaluation *evaluation;
    const struct fleetcore_evaluation *const *evaluations;
    const struct fleetcore_machine *machine;
    const struct fleetcore_machine *const *machines;
    const struct fleetcore_dry_run *dry_run;
    const struct fleetcore_lease *lease;
    const struct fleetcore_planned *planned;
    const struct fleetcore_provisioner_state *provisioner;
    const struct fleetcore_leadership *leadership;
    const struct fleetcore_sweep *sweep;
    const struct fleetcore_event *const *events;
    const struct fleetcore_constraints *constraints;
    const struct fleetcore_subscription *subscription;
    const struct fleetcore_pool *pool;
    const struct fleetcore_pool *const *pools;
    const struct fleetcore_application *application;
    const struct fleetcore_application *const *applications;
    const struct fleetcore_unit *const *units;
    const struct fleetcore_storage *const *storage;
    const struct fleetcore_strays *strays;
    const struct fleetcore_item *const *items;
    const struct fleetcore_instance *const *instances;
    // An application's settings.
    const struct fleetcore_config_entry *const *config;
    const char *kubernetes_namespace;
    const struct fleetcore_log_chunk *log;
    const struct fleetcore_rendering *rendering;
    const struct fleetcore_service_summary *const *services;
    const struct fleetcore_service_instance *const *service_instances;
    const struct fleetcore_variable *variable;
    const struct fleetcore_variable *const *variables;
    // In place of `next`, for a page of services or variables.
    const char *next_name;
    // An executor's message, or the answer to one: `count` bytes.
    const uint8_t *bytes;
    const struct fleetcore_profile *profile;
    const struct fleetcore_rebalance *rebalance;
    const struct fleetcore_rebalance_dry_run *rebalance_dry_run;
    const struct fleetcore_consolidation_dry_run *consolidation_dry_run;
    // Beside a machine's `assignments`, its allocations whose stop awaits a report.
    const uint64_t *stopping;
    size_t stopping_count;
} fleetcore_result;

// One thing that is wrong with a document.
typedef struct fleetcore_problem {
    size_t size;
    // The field, by its JSON names: `TaskGroups[0].Update.Canary`.
    const char *path;
    const char *message;
    const char *file;
    // Lines and columns count from 1, and are 0 when the problem has no place.
    uint32_t line;
    uint32_t column;
} fleetcore_problem;

// Why a call failed.
typedef struct fleetcore_error {
    size_t size;
    // The library's own.
    const void *internal;
    fleetcore_status status;
    // The cause. For a document it has one problem a line, as `file:line:column: cause`.
    const char *message;
    // What is wrong with a document.
    const struct fleetcore_problem *const *problems;
    size_t problem_count;
} fleetcore_error;

// News about one allocation. What it leaves out stays as it was, and a status alone is enough. The
// engine derives the verdict from the status, tasks and checks, unless `health` gives one. Reports
// about an allocation that has ended, or is unknown, are ignored.
typedef struct fleetcore_report {
    size_t size;
    const char *json;
    uint64_t allocation;
    // A fleetcore_client_status.
    uint32_t status;
    // A fleetcore_health.
    uint32_t health;
    // Why it has that status.
    const char *message;
    const struct fleetcore_task_state *tasks;
    size_t task_count;
    const struct fleetcore_check_state *checks;
    size_t check_count;
} fleetcore_report;

// How a call waits. NULL, or all zeroes, waits until there is an answer or the engine shuts down.
typedef struct fleetcore_wait {
    size_t size;
    // Gives up after this long in real time, with FLEETCORE_STATUS_TIMED_OUT; 0 for no limit.
    uint64_t timeout_ms;
    // Gives up when this fires, with FLEETCORE_STATUS_CANCELLED.
    const struct fleetcore_cancel *cancel;
    // Makes a request return a pending result at once. The two members above then have no effect.
    bool nonblocking;
    // Where a non-blocking request's completion is announced. Such events are never dropped.
    const struct fleetcore_subscription *notify;
    // A number of your choice, which that event and the result carry.
    uint64_t ticket;
} fleetcore_wait;

// Which records to list. A record must match every member that is set; one that its kind does not
// have is an error.
typedef struct fleetcore_filter {
    size_t size;
    const char *json;
    // The namespace of `job`; or alone, every job in it.
    const char *job_namespace;
    const char *job;
    // The start of a machine's id, or of the id of a record's job.
    const char *prefix;
    // An allocation's group, or one of a machine's distribution groups.
    const char *group;
    const char *machine;
    uint64_t deployment;
    // The word for a status, such as `running`; for machines, that for their readiness.
    const char *status;
    // Only live allocations, active deployments, open evaluations, jobs that are not dead, or
    // machines that take allocations.
    bool active;
    // The `next` of the page before.
    uint64_t after;
    // The most records in the page: 1,000 by default, and never more than 10,000.
    size_t limit;
    // The word for a provisioned machine's status, such as `error`.
    const char *provisioning;
    // Only machines, deployments or allocations that have all of these.
    const struct fleetcore_pair *labels;
    size_t label_count;
} fleetcore_filter;

// Which part of a task's output to read.
typedef struct fleetcore_log_request {
    size_t size;
    const char *json;
    // It may be left out if the group has only one.
    const char *task;
    // A fleetcore_log_stream.
    uint32_t stream;
    // Where to go on: the `cursor` of the chunk before. Without one, that is the oldest output that is kept.
    const char *cursor;
    // Whether, without a cursor, to start `tail` bytes before the end.
    bool has_tail;
    uint64_t tail;
    // The most bytes in the chunk: 64 KiB by default, and never more than 1 MiB.
    size_t limit;
    // Whether to wait until there is some output, or the task has ended. The engine does the waiting.
    bool follow;
} fleetcore_log_request;

// Which task's templates to render, and what only its runner knows.
typedef struct fleetcore_render_request {
    size_t size;
    const char *json;
    const char *task;
    // The runner's own variables for it, such as NOMAD_TASK_DIR. The job's are added.
    const struct fleetcore_pair *environment;
    size_t environment_count;
    // The text of each template that has a `source`, under that source as the job wrote it.
    const struct fleetcore_pair *sources;
    size_t source_count;
    // Whether the task runs already. It then gets the secrets that it started with.
    bool running;
} fleetcore_render_request;

// A group's goal in a deployment. Its other settings come from the job's `update` block.
typedef struct fleetcore_planned_group {
    size_t size;
    const char *name;
    uint32_t desired_total;
    uint32_t desired_canaries;
} fleetcore_planned_group;

// An allocation that the host's scheduler places.
typedef struct fleetcore_placement {
    size_t size;
    const char *group;
    // The number in its name.
    uint32_t index;
    // It need not be registered.
    const char *machine;
    bool canary;
    // The allocation that it replaces, which is stopped.
    uint64_t replaces;
    // Whether it runs the retained `job_version`, outside the deployment, and not the current one.
    bool has_job_version;
    uint64_t job_version;
    // Its port numbers, in the order of its fleetcore_group's labels; or none.
    const uint16_t *ports;
    size_t port_count;
} fleetcore_placement;

// The host's answer to an evaluation.
typedef struct fleetcore_plan {
    size_t size;
    const char *json;
    // From the lease.
    uint64_t evaluation;
    uint64_t token;
    // Groups that enter the deployment, which starts if none is active.
    const struct fleetcore_planned_group *groups;
    size_t group_count;
    // Allocations to stop.
    const uint64_t *stop;
    size_t stop_count;
    // Allocations that take the current version in place, and join the deployment.
    const uint64_t *update;
    size_t update_count;
    const struct fleetcore_placement *place;
    size_t place_count;
    // Groups whose placements fit nowhere. Their progress deadline starts all the same.
    const char *const *blocked;
    size_t blocked_count;
    // No work remains, so the deployment succeeds once its groups are done.
    bool finished;
} fleetcore_plan;

// One run of a parameterized job.
typedef struct fleetcore_dispatch {
    size_t size;
    const char *json;
    // Values for the job's `meta_required` and `meta_optional`. They reach its tasks as they are written.
    const struct fleetcore_pair *meta;
    size_t meta_count;
    // Up to 16,384 bytes of any value, for the tasks that have a `dispatch_payload`.
    const uint8_t *payload;
    size_t payload_length;
    // While the child of an earlier dispatch with this token is kept, that child is the answer and nothing runs.
    const char *idempotency_token;
    // Goes into the child's id, after `dispatch-`.
    const char *id_prefix;
    // The child's priority; the job's own by default.
    uint32_t priority;
} fleetcore_dispatch;

// A machine that is ready.
typedef struct fleetcore_registration {
    size_t size;
    const char *machine;
    const struct fleetcore_profile *profile;
} fleetcore_registration;

// What a pool should be. Tags, network spaces and what else its machines offer need `json`.
typedef struct fleetcore_pool_spec {
    size_t size;
    const char *json;
    // The `node_pool` of the jobs that it serves; `default` by default.
    const char *name;
    // How many machines it keeps when there is no work.
    uint32_t minimum;
    // How many it may have; 10 by default. A maximum of 0 needs `json`.
    uint32_t maximum;
    // What each machine must have, in the constraints language.
    const char *constraints;
    // The zones that it may use; all by default.
    const char *const *zones;
    size_t zone_count;
    const char *base;
    // How long a machine may be starting or down before it is replaced; 10 minutes by default.
    uint64_t ready_timeout_ms;
    // How long a machine stays empty before it is removed; 5 minutes by default.
    uint64_t idle_time_ms;
    // The devices to expect of a machine whose instance type lists none, with any ids.
    const struct fleetcore_device *const *devices;
    size_t device_count;
    // Whether it moves services to remove machines, or to replace them by cheaper ones. That needs the built-in scheduler.
    bool consolidate;
} fleetcore_pool_spec;

// A machine for the provisioner to look after. Only `id` is required. Network `spaces` and
// `bindings` can be given in JSON only: see machine-spec.schema.json.
typedef struct fleetcore_machine_spec {
    size_t size;
    const char *json;
    const char *id;
    // Such as `cores=2 mem=4G`.
    const char *constraints;
    // The types that it may have, best first; by default the cheapest that suits it.
    const char *const *instance_types;
    size_t instance_type_count;
    // `zone=NAME`, or a directive for the broker.
    const char *placement;
    // Its operating system and channel, such as `ubuntu@24.04`.
    const char *base;
    const struct fleetcore_pair *tags;
    size_t tag_count;
    // It is spread over zones among the machines that share any of these.
    const char *const *groups;
    size_t group_count;
    // Controllers are spread among themselves.
    bool controller;
    // Whether its instance is spared when it is removed.
    bool keep_instance;
    // An instance that already runs, to take over in place of starting one.
    const struct fleetcore_instance *instance;
    // The token and zone of all its launches, for a host that keeps its own records, and whether
    // such a launch may already be under way.
    const char *token;
    const char *zone;
    bool in_flight;
    // Credentials of the host's own, in place of random ones.
    const char *password;
    const char *nonce;
    // The labels that its record starts with.
    const struct fleetcore_pair *labels;
    size_t label_count;
} fleetcore_machine_spec;

// What to change of a machine that has no instance yet.
typedef struct fleetcore_correction {
    size_t size;
    const char *json;
    // In place of all that it had; with NULL they stay.
    const char *constraints;
    // Whether to replace its groups with these.
    bool has_groups;
    const char *const *groups;
    size_t group_count;
} fleetcore_correction;

// Which services or variables to list.
typedef struct fleetcore_name_filter {
    size_t size;
    const char *json;
    // Only those in this namespace. Here NULL is every one.
    const char *job_namespace;
    // The start of a service's name, or of a variable's path.
    const char *prefix;
    // The `next_name` of the page before.
    const char *after;
    // The most in the page: 1,000 by default, and never more than 10,000.
    size_t limit;
} fleetcore_name_filter;

// Which instances of a service to list.
typedef struct fleetcore_service_instance_filter {
    size_t size;
    const char *json;
    // Only those with this tag.
    const char *tag;
    // The `next` of the page before.
    uint64_t after;
    // About the most in the page, which never ends inside one allocation: 1,000 by default, and at most 10,000.
    size_t limit;
} fleetcore_service_instance_filter;

// A kind of instance that a provider sells.
typedef struct fleetcore_instance_type {
    size_t size;
    const char *json;
    const char *name;
    // Empty means `amd64`.
    const char *arch;
    uint64_t cores;
    uint64_t cpu_mhz;
    // 100 is one reference core.
    uint64_t cpu_power;
    uint64_t memory_mib;
    uint64_t root_disk_mib;
    const char *virt_type;
    const char *const *tags;
    size_t tag_count;
    // Its price, in any unit that the provider uses for all its types.
    uint64_t cost;
    // Whether it is chosen only when it is named.
    bool deprecated;
    // The zones that offer it; none for all.
    const char *const *zones;
    size_t zone_count;
    // Those of `tags` that the constraints must ask for, unless they name the type.
    const char *const *required_tags;
    size_t required_tag_count;
    // Its devices, with any ids. A pool takes such a type for work that needs them, whatever its `required_tags`.
    const struct fleetcore_device *const *devices;
    size_t device_count;
} fleetcore_instance_type;

// Something to boot an instance from. An empty `arch` is `amd64`; the members after it match
// anything when they are empty.
typedef struct fleetcore_image {
    size_t size;
    const char *json;
    const char *id;
    const char *arch;
    const char *virt_type;
    const char *base;
    const char *region;
    const char *stream;
} fleetcore_image;

// The host's program for a machine.
typedef struct fleetcore_agent {
    size_t size;
    const char *json;
    const char *version;
    const char *url;
    // In hexadecimal.
    const char *sha256;
} fleetcore_agent;

// A usable subnet of a network space.
typedef struct fleetcore_subnet {
    size_t size;
    const char *space;
    const char *id;
    const char *const *zones;
    size_t zone_count;
} fleetcore_subnet;

// One attempt to start an instance. Whenever a token is given again, so is all the rest.
typedef struct fleetcore_launch {
    size_t size;
    const char *fleet;
    const char *machine;
    // Names this attempt, in at most 64 printable ASCII characters.
    const char *token;
    // Empty if the broker has no zones.
    const char *zone;
    // The machine's own tags, and `fleetcore-fleet`, `fleetcore-machine` and `fleetcore-token`.
    const struct fleetcore_pair *tags;
    size_t tag_count;
    const struct fleetcore_constraints *constraints;
    // A directive such as `subnet=subnet-1`.
    const char *placement;
    // Its operating system and channel, such as `ubuntu@24.04`.
    const char *base;
    bool controller;
    // What was chosen for it. Each may be NULL.
    const struct fleetcore_instance_type *instance_type;
    const struct fleetcore_image *image;
    const struct fleetcore_agent *agent;
    // The subnets of each space that the machine must be in.
    const struct fleetcore_subnet *const *subnets;
    size_t subnet_count;
    // What the agent proves itself with. The password is a secret.
    const char *password;
    const char *nonce;
} fleetcore_launch;

// Starts, stops and lists instances, which turns the provisioner on. Callbacks that get a call run
// on the worker pool, several at once, and return a fleetcore_outcome.
typedef struct fleetcore_broker {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    // Required. Starts one instance that carries the launch's tags from its first moment, and adds
    // it; if the token has made one already, it adds that. After PENDING, complete it by its token.
    // Every failure but UNKNOWN promises that this call made no instance.
    uint32_t (*start)(uintptr_t context,
                      const struct fleetcore_call *call,
                      const struct fleetcore_launch *launch);
    // Required. Destroys these instances. One that is unknown or gone is stopped already.
    uint32_t (*stop)(uintptr_t context,
                     const struct fleetcore_call *call,
                     const char *const *ids,
                     size_t count);
    // Required. Adds every instance that is not destroyed and either has `fleet` as its
    // `fleetcore-fleet` tag or is among `ids`. Fail rather than give part of the answer.
    uint32_t (*list)(uintptr_t context,
                     const struct fleetcore_call *call,
                     const char *fleet,
                     const char *const *ids,
                     size_t count);
    // Adds the zones. With none, launches name no zone.
    uint32_t (*zones)(uintptr_t context, const struct fleetcore_call *call);
    // Adds an instance, with just its id and zone, for each of `ids` that it knows.
    uint32_t (*instance_zones)(uintptr_t context,
                               const struct fleetcore_call *call,
                               const char *const *ids,
                               size_t count);
    // Adds the zones that the launch's placement implies; none for any.
    uint32_t (*derive_zones)(uintptr_t context,
                             const struct fleetcore_call *call,
                             const struct fleetcore_launch *launch);
    // Adds the types to choose from. With none, the broker reads a launch's constraints itself.
    uint32_t (*instance_types)(uintptr_t context, const struct fleetcore_call *call);
    // Receives the way to complete pending launches, whenever the engine begins to lead.
    void (*attach)(uintptr_t context, const struct fleetcore_completer *completer);
    // The engine has shut down or no longer leads: end any threads, and leave the instances running.
    void (*detach)(uintptr_t context);
    // The region, for images and messages.
    const char *region;
    // Which constraints it supports, as JSON with the keys `unsupported`, `vocabularies`,
    // `conflicts` and `defaults`. By default it accepts all.
    const char *constraint_rules;
    // What its instances offer where their type and constraints do not say, or NULL. Pools plan by
    // it until a machine has reported.
    const struct fleetcore_profile *usual_profile;
    // Whether the provider makes at most one instance for a token, however often its launch is
    // given. A launch in doubt is then repeated even while listings fail.
    bool idempotent;
} fleetcore_broker;

// Starts and stops allocations. `start` and `stop` run on the worker pool, several at once but one
// at a time for each allocation. Both must be safe to repeat, and return a fleetcore_outcome.
typedef struct fleetcore_runner {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    // Required. Makes the allocation run; it is called again after an update in place, when one with a service
    // gets a verdict, when a value that was rendered for it has changed, and when its `may_restart` changes.
    // DONE marks it running and REJECTED failed. After PENDING, the runner reports its status.
    uint32_t (*start)(uintptr_t context,
                      const struct fleetcore_call *call,
                      const struct fleetcore_assignment *assignment);
    // Required. Makes the allocation stop; one that is unknown is stopped already. DONE marks it
    // complete. It is also called for one that was lost, or is reported as running after its end.
    uint32_t (*stop)(uintptr_t context,
                     const struct fleetcore_call *call,
                     const struct fleetcore_assignment *assignment);
    // Adds a problem for whatever the runner cannot honour, on the submitting thread. Any problem
    // or failure refuses the job.
    uint32_t (*check)(uintptr_t context, const struct fleetcore_call *call, const struct fleetcore_job *job);
    // Receives the way to report, whenever the engine begins to lead.
    void (*attach)(uintptr_t context, const struct fleetcore_reporter *reporter);
    // The engine has shut down or no longer leads: end any threads, and leave the workloads running.
    void (*detach)(uintptr_t context);
    // Stops what was given to fleetcore_reporter_report_strays, and reports nothing about that
    // allocation's id, which another allocation may have. It runs on the worker pool, and is repeated
    // until it is DONE or REJECTED, or the stray is left out of a report.
    uint32_t (*stop_stray)(uintptr_t context,
                           const struct fleetcore_call *call,
                           const struct fleetcore_stray *stray);
    // Answers with fleetcore_call_add_log_chunk, also after the allocation has ended. It does not wait for more output.
    // The request names a task of the group, and has a limit above 0. Like the next two it runs on the worker
    // pool, returns DONE or a failure that goes to the caller, and has the assignment as its call's JSON.
    uint32_t (*logs)(uintptr_t context,
                     const struct fleetcore_call *call,
                     const struct fleetcore_assignment *assignment,
                     const struct fleetcore_log_request *request);
    // Sends a signal, such as `SIGHUP`, to `task`, or to every task that runs if that is empty.
    uint32_t (*signal)(uintptr_t context,
                       const struct fleetcore_call *call,
                       const struct fleetcore_assignment *assignment,
                       const char *task,
                       const char *signal);
    // Begins to restart `task`, or every task that runs if that is empty, without using an attempt of its
    // `restart` policy.
    uint32_t (*restart)(uintptr_t context,
                        const struct fleetcore_call *call,
                        const struct fleetcore_assignment *assignment,
                        const char *task);
} fleetcore_runner;

// An engine's request to lead, or to go on leading.
typedef struct fleetcore_bid {
    size_t size;
    // What the others are to call it. Two engines may have one name.
    const char *name;
    // The epoch whose lease it holds; 0 for none.
    uint64_t epoch;
    // A lease that is won must run for at least this long from the start of the call.
    uint64_t lease_ms;
    // The time on its clock, in nanoseconds since the Unix epoch, for a journal that has no clock.
    uint64_t now;
} fleetcore_bid;

// A durable, ordered log of batches that one engine at a time may extend. Every callback up to `trim`
// is required. Each returns a fleetcore_outcome, and may not call the engine. `trim` and those after it
// may run beside the others, which are called by one thread at a time.
typedef struct fleetcore_journal {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    // Durably raises the epoch by one, which fences every earlier writer, and answers as `head` does.
    uint32_t (*claim)(uintptr_t context, const struct fleetcore_call *call, uint64_t *epoch, uint64_t *number);
    // Writes the newest epoch and the number of the last batch, both 0 in a new journal. A batch
    // that it does not count may not appear later. If it is deferred, write them before you finish it.
    uint32_t (*head)(uintptr_t context, const struct fleetcore_call *call, uint64_t *epoch, uint64_t *number);
    // Adds some batches in order, from the first one held whose number is at least `from`. It adds
    // none only if there is none.
    uint32_t (*read)(uintptr_t context, const struct fleetcore_call *call, uint64_t from);
    // Stores the batch atomically, if its epoch is the newest and its number the next. It returns
    // DONE once that is durable, FAILED or REJECTED if it never will be, UNKNOWN or FENCED.
    uint32_t (*append)(uintptr_t context,
                       const struct fleetcore_call *call,
                       uint64_t epoch,
                       uint64_t number,
                       const uint8_t *bytes,
                       size_t length);
    // Forgets the batches before the number `before`, oldest first, unless `epoch` was fenced.
    uint32_t (*trim)(uintptr_t context, const struct fleetcore_call *call, uint64_t epoch, uint64_t before);
    // With this, engines share the journal and elect a leader, and `claim` is not called. In one
    // atomic step it renews the lease if that is running and is that of `bid->epoch`; or, if none is
    // running, durably raises the epoch by one and gives its lease to the bidder. In every case it
    // answers with fleetcore_call_add_term. It should give up within a third of the lease.
    uint32_t (*campaign)(uintptr_t context, const struct fleetcore_call *call, const struct fleetcore_bid *bid);
    // Ends the lease at once, if it is that of `epoch`. Without it, a successor waits the lease out,
    // and an engine cannot take the lead from one that lacks its ports.
    uint32_t (*resign)(uintptr_t context, const struct fleetcore_call *call, uint64_t epoch);
    // Says with fleetcore_call_add_term who holds the lease, and changes nothing. An engine that may
    // not lead calls it in place of `campaign`, and without it does not learn who leads. `now` is as
    // in a fleetcore_bid.
    uint32_t (*holder)(uintptr_t context, const struct fleetcore_call *call, uint64_t now);
} fleetcore_journal;

// What a catalog is asked for.
typedef struct fleetcore_wanted {
    size_t size;
    const char *base;
    // For images it is empty if any will do.
    const char *arch;
    const char *region;
    const char *stream;
    const char *agent_version;
} fleetcore_wanted;

// The host's images and agents. It is asked on the worker pool, once for each start of a machine.
// All its callbacks are optional, and return a fleetcore_outcome. After FAILED the machine waits and
// asks again, for as long as it takes; after REJECTED it is in error.
typedef struct fleetcore_catalog {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    // Adds the images to choose from; those that do not match are passed over. Without this
    // callback, the image is left to the broker.
    uint32_t (*images)(uintptr_t context,
                       const struct fleetcore_call *call,
                       const struct fleetcore_wanted *wanted);
    // Adds the agent, if machines get one.
    uint32_t (*agent)(uintptr_t context,
                      const struct fleetcore_call *call,
                      const struct fleetcore_wanted *wanted);
    // Answers with fleetcore_call_add_credentials, or with nothing for random ones. It is asked whenever a machine
    // starts afresh, unless its spec has credentials or a token that has been used. The launch has no token, zone or
    // type yet.
    uint32_t (*credentials)(uintptr_t context,
                            const struct fleetcore_call *call,
                            const struct fleetcore_launch *launch);
} fleetcore_catalog;

// Takes an engine's log lines.
typedef struct fleetcore_logger {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    // Required. One line, without control characters. It is called on any thread, perhaps on
    // several at once, should be quick, and may not call the engine. A queue that has 10,000
    // callbacks waiting takes no more lines.
    void (*log)(uintptr_t context, fleetcore_log_level level, const char *message);
} fleetcore_logger;

// Gives the EC2 broker its credentials, when the configuration's `ec2.credentials` is `callback`.
typedef struct fleetcore_credential_provider {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    // Required. Answers with fleetcore_call_add_aws_credentials, and returns a fleetcore_outcome. A
    // worker calls it before the first request, and again when they run out or are refused.
    uint32_t (*credentials)(uintptr_t context, const struct fleetcore_call *call);
} fleetcore_credential_provider;

// Keeps applications' objects in a cluster, and reports what becomes of them. All but the checks and
// `detach` are required. Those from `ensure` to `applications` run on the worker pool, several at
// once but one at a time for each application. They must be safe to repeat, and may not change an
// object that does not carry the fleet's id. All but `detach` return a fleetcore_outcome.
typedef struct fleetcore_cluster {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    // Receives the way to report and the `owner`, which is JSON with `fleet`, `controller` and
    // `naming`. It runs when the engine begins to lead, and may neither call the engine nor wait for
    // the cluster. From now on, report each application when it is first seen and when it changes.
    uint32_t (*attach)(uintptr_t context,
                       const struct fleetcore_call *call,
                       const char *owner,
                       const struct fleetcore_cluster_reporter *reporter);
    // Creates or updates the objects of fleetcore_call_workload, without waiting for its
    // pods. A report follows, even if nothing had to change.
    uint32_t (*ensure)(uintptr_t context,
                       const struct fleetcore_call *call,
                       const char *application,
                       uint32_t scale);
    // Routes the host name in the settings of fleetcore_call_workload to the application's service.
    uint32_t (*expose)(uintptr_t context, const struct fleetcore_call *call, const char *application);
    // Removes that route, if there is one.
    uint32_t (*unexpose)(uintptr_t context, const struct fleetcore_call *call, const char *application);
    // Deletes whichever of its objects exist, except its storage, without waiting for its pods to
    // end. A report follows, even if there was nothing to delete.
    uint32_t (*remove)(uintptr_t context, const struct fleetcore_call *call, const char *application);
    // Marks the pod with this provider id as `unit`. A pod that has gone is no error.
    uint32_t (*annotate)(uintptr_t context,
                         const struct fleetcore_call *call,
                         const char *application,
                         const char *pod,
                         const char *unit);
    // Adds each application that has objects of this fleet, storage aside.
    uint32_t (*applications)(uintptr_t context, const struct fleetcore_call *call);
    // Adds a problem for whatever is wrong with the spec of fleetcore_call_workload, on the thread that
    // sets it. Any problem or failure refuses it.
    uint32_t (*check)(uintptr_t context, const struct fleetcore_call *call, const char *application);
    // The engine has shut down or no longer leads: end any threads, and leave the workloads running.
    void (*detach)(uintptr_t context);
    // Adds a problem for each of the new settings in fleetcore_call_workload that the cluster cannot use, on the
    // thread that sets them. Any problem or failure refuses them all.
    uint32_t (*check_config)(uintptr_t context, const struct fleetcore_call *call, const char *application);
} fleetcore_cluster;

// One question of an analysis step: is the new version good?
typedef struct fleetcore_inquiry {
    size_t size;
    // The analysis's name and arguments in the job.
    const char *name;
    const struct fleetcore_pair *args;
    size_t arg_count;
    uint64_t deployment;
    const char *job_namespace;
    const char *job;
    uint64_t job_version;
    const char *group;
    // The step, with the answers so far.
    const struct fleetcore_step_progress *step;
    // The group's live allocations of earlier versions and of the new one; at most 10,000 of each.
    const struct fleetcore_allocation *const *old_allocations;
    size_t old_count;
    const struct fleetcore_allocation *const *new_allocations;
    size_t new_count;
} fleetcore_inquiry;

// Answers the analysis steps of rollouts. Without one, a job that has any is refused.
typedef struct fleetcore_analyzer {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    // Required. Says with fleetcore_call_add_verdict whether the new allocations are good, and
    // returns DONE. REJECTED fails the deployment at once; any other fleetcore_outcome, like running
    // out of time, counts towards the step's `max_errors`. It runs on the worker pool, several at once
    // but one at a time for each group of a deployment.
    uint32_t (*analyze)(uintptr_t context,
                        const struct fleetcore_call *call,
                        const struct fleetcore_inquiry *inquiry);
} fleetcore_analyzer;

// A task's template asks for a secret.
typedef struct fleetcore_secret_request {
    size_t size;
    // The path that the template gave, and its further arguments, such as `common_name=shop`.
    const char *path;
    const char *const *arguments;
    size_t argument_count;
    // Who asks. You decide which paths that job may read.
    const char *job_namespace;
    const char *job;
    const char *group;
    const char *task;
    uint64_t allocation;
    // What the task's `vault` block asks for, if it has one. The job wrote these, so they prove nothing.
    const char *role;
    const char *const *policies;
    size_t policy_count;
} fleetcore_secret_request;

// Answers the `secret` function of templates. The engine holds the answers in memory while the allocation lives,
// and never journals them.
typedef struct fleetcore_vault {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    // Required. Answers with fleetcore_call_add_secret, or with nothing if the secret does not exist yet, and
    // returns DONE. It runs on the worker pool whenever a task starts. The task waits, and the call is repeated,
    // while there is no secret and after FAILED. REJECTED fails the task. The message is shown, so keep values
    // out of it.
    uint32_t (*secret)(uintptr_t context,
                       const struct fleetcore_call *call,
                       const struct fleetcore_secret_request *request);
} fleetcore_vault;

// What the host supplies. Each table is optional, and is copied.
//
// A table's `context` is the first argument of its callbacks. Its `destroy`, if set, runs exactly
// once, on any thread, after the last of them has returned: when opening fails, at shutdown, or
// when a callback that outlasted the shutdown returns. Only a `size` that does not reach `destroy`,
// or that table, prevents it. What a callback is given lives until it returns, or if it was
// deferred, until its call is finished.
typedef struct fleetcore_ports {
    size_t size;
    const struct fleetcore_broker *broker;
    const struct fleetcore_runner *runner;
    const struct fleetcore_journal *journal;
    const struct fleetcore_catalog *catalog;
    const struct fleetcore_logger *logger;
    const struct fleetcore_credential_provider *credentials;
    const struct fleetcore_cluster *cluster;
    const struct fleetcore_analyzer *analyzer;
    // With this, callbacks wait until you run them. On the manual clock it stays empty, since they run on the
    // thread that calls the engine.
    const struct fleetcore_queue *queue;
    const struct fleetcore_vault *vault;
} fleetcore_ports;

// Which events a subscription gets. NULL, or all zeroes, is every event from now on but those of services.
typedef struct fleetcore_interest {
    size_t size;
    const char *json;
    // Only these, each a fleetcore_topic.
    const uint32_t *topics;
    size_t topic_count;
    // These leave out the events that are about another job or machine.
    const char *job_namespace;
    const char *job;
    const char *machine;
    // Whether to start with the present state of each record that changed after the index `since`.
    bool has_since;
    uint64_t since;
    // How many events may wait before the reader has lagged; 4,096 by default.
    size_t capacity;
} fleetcore_interest;

// A file of variables, in HCL or JSON: set `path`, `text` or both.
typedef struct fleetcore_variable_file {
    size_t size;
    // The file to read; or with `text`, only the name that errors give.
    const char *path;
    const char *text;
} fleetcore_variable_file;

// Where a job file comes from: set `path`, `text` or both. Paths need not be UTF-8.
typedef struct fleetcore_job_source {
    size_t size;
    // The file to read; or with `text`, only the name that errors give.
    const char *path;
    const char *text;
    // The folder inside which `file()` works. By default that is the folder of a file that is read
    // from `path`, and none for `text`.
    const char *folder;
    // Values of variables, over every other source. Lists and maps are written in HCL.
    const struct fleetcore_pair *variables;
    size_t variable_count;
    // Each is over the environment and the earlier ones.
    const struct fleetcore_variable_file *variable_files;
    size_t variable_file_count;
    // `NAME=value` entries, such as `environ`. Only those named `NOMAD_VAR_x` are read.
    const char *const *environment;
    size_t environment_count;
    // Paths with their contents, which `file()` finds before any in the folder.
    const struct fleetcore_pair *files;
    size_t file_count;
    // Unless it is 0, `uuidv4()` gives the same ids for the same seed.
    uint64_t seed;
} fleetcore_job_source;

// Who may do what through Nomad's API: either the two tokens, or `allows`. With neither, every request is 403.
typedef struct fleetcore_authorizer {
    size_t size;
    uintptr_t context;
    // Runs once: when fleetcore_nomad_api_new fails, or when the API and its last response are freed.
    void (*destroy)(uintptr_t context);
    // Says whether `token` may do `action`, such as `read-job`, to `subject`. It runs on the thread of the request,
    // once for each item of a list.
    bool (*allows)(uintptr_t context,
                   const char *token,
                   const char *action,
                   const char *subject_namespace,
                   const char *subject);
    // It may change nothing, and sees neither logs nor variables' values.
    const char *read_token;
    // It may do everything.
    const char *write_token;
} fleetcore_authorizer;

// An HTTP request, whole.
typedef struct fleetcore_http_request {
    size_t size;
    const char *method;
    // The path and query as they were sent, still escaped: `/v1/jobs?prefix=web`.
    const char *target;
    // Only the token is read.
    const struct fleetcore_pair *headers;
    size_t header_count;
    // Stop reading after 8 MiB and one more byte: the answer is then 413.
    const uint8_t *body;
    size_t body_length;
} fleetcore_http_request;

// An HTTP response.
typedef struct fleetcore_http_response {
    size_t size;
    // The library's own.
    const void *internal;
    uint32_t status;
    const struct fleetcore_pair *headers;
    size_t header_count;
    // The body, or its beginning if it `streams`.
    const uint8_t *body;
    size_t body_length;
    // Whether fleetcore_http_response_next gives more of the body, as for logs and events.
    bool streams;
} fleetcore_http_response;

// What should run for one application.
typedef struct fleetcore_workload {
    size_t size;
    const char *application;
    // Tells it from an earlier application of the same name. Observations repeat it.
    uint64_t incarnation;
    uint32_t scale;
    // NULL at scale 0, which stops the pods and changes nothing else.
    const struct fleetcore_provisioning_info *info;
    const struct fleetcore_config_entry *const *config;
    size_t config_count;
} fleetcore_workload;

// How a workload, pod, filesystem or volume is doing. NULL stands for `unknown`.
typedef struct fleetcore_observed_status {
    size_t size;
    // A fleetcore_status_value.
    uint32_t value;
    const char *message;
    // The detail for programs, as a JSON object, or NULL.
    const char *data;
} fleetcore_observed_status;

// The volume behind a filesystem.
typedef struct fleetcore_observed_volume {
    size_t size;
    const char *provider_id;
    uint64_t size_mib;
    // Whether it outlives its claim.
    bool persistent;
    const struct fleetcore_observed_status *status;
} fleetcore_observed_volume;

// A filesystem that a pod mounts.
typedef struct fleetcore_observed_filesystem {
    size_t size;
    const char *store;
    const char *provider_id;
    uint64_t size_mib;
    const char *mount_point;
    bool read_only;
    const struct fleetcore_observed_status *status;
    // NULL for none.
    const struct fleetcore_observed_volume *volume;
} fleetcore_observed_filesystem;

// A pod.
typedef struct fleetcore_observed_pod {
    size_t size;
    // The cluster's id for it. A stateful pod's replacement has the same.
    const char *provider_id;
    const char *address;
    // Such as `80/TCP`.
    const char *const *ports;
    size_t port_count;
    bool stateful;
    const struct fleetcore_observed_status *status;
    // The unit that it is marked as, such as `shop/7`, or NULL.
    const char *unit;
    const struct fleetcore_observed_filesystem *filesystems;
    size_t filesystem_count;
} fleetcore_observed_pod;

// The whole present state of one application's objects. With only `application`, it has none.
typedef struct fleetcore_observation {
    size_t size;
    const char *json;
    const char *application;
    // That of the workload that was last ensured, if the cluster keeps it.
    uint64_t incarnation;
    // The cluster's id for the workload object.
    const char *workload_id;
    // Whether the workload says how many pods it asks for, and that number.
    bool has_scale;
    uint32_t scale;
    // Counts changes to what the workload asks for.
    uint64_t generation;
    const struct fleetcore_observed_status *status;
    // The cluster's id for the service in front of the pods, or NULL, and its addresses.
    const char *service_id;
    const char *const *service_addresses;
    size_t service_address_count;
    // The pods that are not being deleted, and how many more are.
    const struct fleetcore_observed_pod *pods;
    size_t pod_count;
    uint32_t terminating;
    // The status of the application's operator pod; NULL if there is none.
    const struct fleetcore_observed_status *operator_status;
} fleetcore_observation;

// One of a runner's own machines.
typedef struct fleetcore_machine_report {
    size_t size;
    const char *machine;
    const struct fleetcore_profile *profile;
    // Whether it takes no new allocations. This is apart from the host's own cordon.
    bool closed;
    // Whether it is down, so that its allocations are lost. When most machines are down, late or left
    // out at once, they are suspected instead.
    bool down;
    // Not zero if it has stopped answering, and will be reported down if that lasts.
    uint64_t late;
} fleetcore_machine_report;

// What a template's `secret` gives as `.Data`.
typedef struct fleetcore_secret {
    size_t size;
    // Any object, for values that are nested or are not text.
    const char *json;
    const struct fleetcore_pair *items;
    size_t item_count;
} fleetcore_secret;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Creates a controller on Kubernetes, and waits until its pod runs. `kubernetes` is JSON like the
// configuration's section of that name, and `request` the JSON that describes the controller.
// `progress` is called on this thread with a word for the step, such as `namespace`, and a sentence.
// It, `cancel` and `result` may be NULL. After a failure, a time-out or a cancellation, up to 30
// seconds go to deleting what was created, but for the namespace.
//
// The answer is the namespace and the addresses. Its JSON also has the generated `secrets`. Without
// the `kubernetes` feature, this and the other bootstrap calls are FLEETCORE_STATUS_DISABLED.
// [Blocks until it is done or `cancel` fires. Any thread. Free `*result`: `text`, `texts`, `count`.]
fleetcore_status fleetcore_bootstrap_deploy(const char *kubernetes,
                                            const char *request,
                                            void (*progress)(uintptr_t context,
                                                             const char *step,
                                                             const char *message),
                                            uintptr_t context,
                                            const struct fleetcore_cancel *cancel,
                                            struct fleetcore_result **result,
                                            struct fleetcore_error **error);

// Looks for the controller that was bootstrapped for `owner`, which is JSON like the request's. The
// answer is whether there is one, its name, and its namespace, which you can give an engine as
// `kubernetes.namespace`. Its JSON also has the `annotations`.
// [Blocks until it is done or `cancel` fires. Any thread. Free `*result`: `yes`, `text`, `kubernetes_namespace`.]
fleetcore_status fleetcore_bootstrap_find(const char *kubernetes,
                                          const char *owner,
                                          const struct fleetcore_cancel *cancel,
                                          struct fleetcore_result **result,
                                          struct fleetcore_error **error);

// Deletes the controller's namespace with all that is in it, its storage included, and waits up to
// `timeout_ms` (0 for no limit) for it to go. One that is not `owner`'s controller is left alone.
// [Blocks until it is done or `cancel` fires. Any thread.]
fleetcore_status fleetcore_bootstrap_destroy(const char *kubernetes,
                                             const char *name,
                                             const char *owner,
                                             uint64_t timeout_ms,
                                             const struct fleetcore_cancel *cancel,
                                             struct fleetcore_error **error);

// Stores what the host's agents say about their allocations, in one write.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_allocation_report(const struct fleetcore_engine *engine,
                                             const struct fleetcore_report *reports,
                                             size_t count,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Stops one allocation and places another under its name.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_allocation_replace(const struct fleetcore_engine *engine,
                                              uint64_t allocation,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// One allocation.
// [Request. Any thread. Free `*result`: `allocation`.]
fleetcore_status fleetcore_allocation_get(const struct fleetcore_engine *engine,
                                          uint64_t allocation,
                                          const struct fleetcore_wait *wait,
                                          struct fleetcore_result **result,
                                          struct fleetcore_error **error);

// One allocation with all that is needed to run it.
// [Request. Any thread. Free `*result`: `assignment`.]
fleetcore_status fleetcore_allocation_assignment(const struct fleetcore_engine *engine,
                                                 uint64_t allocation,
                                                 const struct fleetcore_wait *wait,
                                                 struct fleetcore_result **result,
                                                 struct fleetcore_error **error);

// A page of allocations. A NULL filter matches all.
// [Request. Any thread. Free `*result`: `allocations`, `count`, `more`, `next`, `index`.]
fleetcore_status fleetcore_allocation_list(const struct fleetcore_engine *engine,
                                           const struct fleetcore_filter *filter,
                                           const struct fleetcore_wait *wait,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// Replaces the allocation's labels. Its replacement starts with none.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_allocation_set_labels(const struct fleetcore_engine *engine,
                                                 uint64_t allocation,
                                                 const struct fleetcore_pair *labels,
                                                 size_t count,
                                                 const struct fleetcore_wait *wait,
                                                 struct fleetcore_result **result,
                                                 struct fleetcore_error **error);

// Replaces each `${NAME}` of the task's environment in `text`, and each `${node.KEY}`, `${attr.KEY}` and
// `${meta.KEY}` of its machine. Unknown references stay as they are.
// [Request. Any thread. Free `*result`: `text`.]
fleetcore_status fleetcore_allocation_interpolate(const struct fleetcore_engine *engine,
                                                  uint64_t allocation,
                                                  const char *task,
                                                  const char *text,
                                                  const struct fleetcore_wait *wait,
                                                  struct fleetcore_result **result,
                                                  struct fleetcore_error **error);

// Has the runner read a part of a task's output, also after the allocation has ended. A NULL request is the start
// of the only task's standard output. To follow a task, ask again with each chunk's `cursor` until one has `ended`.
// With `follow` each request waits for ten seconds at most, and not at all in a callback or on the manual clock.
// [Request. Any thread. Free `*result`: `log`.]
fleetcore_status fleetcore_allocation_logs(const struct fleetcore_engine *engine,
                                           uint64_t allocation,
                                           const struct fleetcore_log_request *request,
                                           const struct fleetcore_wait *wait,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// Has the runner send a signal, such as `SIGHUP`, to a task; or with NULL for `task`, to every one that runs.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_allocation_signal(const struct fleetcore_engine *engine,
                                             uint64_t allocation,
                                             const char *task,
                                             const char *signal,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Has the runner begin to restart a task in place; or with NULL for `task`, every one that runs. It uses no
// attempt of the `restart` policy.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_allocation_restart(const struct fleetcore_engine *engine,
                                              uint64_t allocation,
                                              const char *task,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Renders a task's templates, for a host that runs the task itself. FLEETCORE_STATUS_INVALID means that the
// request or a template is at fault.
// [Request. Any thread. Free `*result`: `rendering`.]
fleetcore_status fleetcore_allocation_render(const struct fleetcore_engine *engine,
                                             uint64_t allocation,
                                             const struct fleetcore_render_request *request,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Adds an application. `definition` is JSON, such as `{"name": "web", "scale": 2}`. Nothing runs
// until it has a spec.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_application_deploy(const struct fleetcore_engine *engine,
                                              const char *definition,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Sets what its pods run. `kind` is a fleetcore_spec_kind. A spec that the cluster finds fault with
// is FLEETCORE_STATUS_DOCUMENT, and what is running stays as it is.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_application_set_spec(const struct fleetcore_engine *engine,
                                                const char *name,
                                                uint32_t kind,
                                                const char *spec,
                                                const struct fleetcore_wait *wait,
                                                struct fleetcore_result **result,
                                                struct fleetcore_error **error);

// Makes several changes at once, so that the pods are replaced only once. `update` is JSON with any
// of `spec`, `modified_version`, `constraints`, `deployment`, `storage` and `devices`.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_application_update(const struct fleetcore_engine *engine,
                                              const char *name,
                                              const char *update,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Sets how many pods should run.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_application_scale(const struct fleetcore_engine *engine,
                                             const char *name,
                                             int64_t scale,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Sets the settings in the JSON object `settings`, and removes those whose value is null.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_application_configure(const struct fleetcore_engine *engine,
                                                 const char *name,
                                                 const char *settings,
                                                 const struct fleetcore_wait *wait,
                                                 struct fleetcore_result **result,
                                                 struct fleetcore_error **error);

// Routes the host name in the application's settings to its service.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_application_expose(const struct fleetcore_engine *engine,
                                              const char *name,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Removes that route.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_application_unexpose(const struct fleetcore_engine *engine,
                                                const char *name,
                                                const struct fleetcore_wait *wait,
                                                struct fleetcore_result **result,
                                                struct fleetcore_error **error);

// Sets its fleetcore_life, for a host that has work of its own to do before the removal. A dying
// application's units stay as they are, and the worker ignores a dead one.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_application_set_life(const struct fleetcore_engine *engine,
                                                const char *name,
                                                uint32_t life,
                                                const struct fleetcore_wait *wait,
                                                struct fleetcore_result **result,
                                                struct fleetcore_error **error);

// Removes the application and its units at once; its claims stay. The worker then deletes its
// objects, and gives notice with FLEETCORE_NOTICE_KIND_RESOURCES_CLEARED.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_application_remove(const struct fleetcore_engine *engine,
                                              const char *name,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Drops the record of a storage instance, such as `data/0`, that has outlived its unit. Its claim
// stays in the cluster.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_application_forget_storage(const struct fleetcore_engine *engine,
                                                      const char *storage,
                                                      const struct fleetcore_wait *wait,
                                                      struct fleetcore_result **result,
                                                      struct fleetcore_error **error);

// Where the application stands.
// [Request. Any thread. Free `*result`: `application`.]
fleetcore_status fleetcore_application_get(const struct fleetcore_engine *engine,
                                           const char *name,
                                           const struct fleetcore_wait *wait,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// A page of applications. The filter takes `prefix`, `status`, and `active` for those alive.
// [Request. Any thread. Free `*result`: `applications`, `count`, `more`, `next`, `index`.]
fleetcore_status fleetcore_application_list(const struct fleetcore_engine *engine,
                                            const struct fleetcore_filter *filter,
                                            const struct fleetcore_wait *wait,
                                            struct fleetcore_result **result,
                                            struct fleetcore_error **error);

// Its settings, as the result's JSON.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_application_config(const struct fleetcore_engine *engine,
                                              const char *name,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Its units, by number.
// [Request. Any thread. Free `*result`: `units`, `count`.]
fleetcore_status fleetcore_application_units(const struct fleetcore_engine *engine,
                                             const char *name,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Its units' storage, and what units under this name have left behind, oldest first. It still
// answers after the application is removed.
// [Request. Any thread. Free `*result`: `storage`, `count`.]
fleetcore_status fleetcore_application_storage(const struct fleetcore_engine *engine,
                                               const char *name,
                                               const struct fleetcore_wait *wait,
                                               struct fleetcore_result **result,
                                               struct fleetcore_error **error);

// Waits until the cluster runs all that the application asks for now: its spec is on every pod, they are
// ready, and no other is left. It is FLEETCORE_STATUS_CONFLICT if only another change can bring that about.
// It needs the built-in worker. A callback may not wait here.
// [Request. Any thread. Free `*result`: `application`.]
fleetcore_status fleetcore_application_wait_applied(const struct fleetcore_engine *engine,
                                                    const char *name,
                                                    const struct fleetcore_wait *wait,
                                                    struct fleetcore_result **result,
                                                    struct fleetcore_error **error);

// Gives verdicts on allocations as an operator. Unlike a report, an unhealthy one fails the
// deployment at once.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_deployment_set_health(const struct fleetcore_engine *engine,
                                                 uint64_t deployment,
                                                 const uint64_t *healthy,
                                                 size_t healthy_count,
                                                 const uint64_t *unhealthy,
                                                 size_t unhealthy_count,
                                                 const struct fleetcore_wait *wait,
                                                 struct fleetcore_result **result,
                                                 struct fleetcore_error **error);

// Promotes every group. Each must have its canaries live and healthy. A group with steps moves
// one step on, unless it is another group that waits for the promotion.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_deployment_promote(const struct fleetcore_engine *engine,
                                              uint64_t deployment,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Promotes every group, and skips the steps and waves that are left. Groups keep their order.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_deployment_promote_fully(const struct fleetcore_engine *engine,
                                                    uint64_t deployment,
                                                    const struct fleetcore_wait *wait,
                                                    struct fleetcore_result **result,
                                                    struct fleetcore_error **error);

// Promotes the named groups, or moves them one step on.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_deployment_promote_groups(const struct fleetcore_engine *engine,
                                                     uint64_t deployment,
                                                     const char *const *groups,
                                                     size_t count,
                                                     const struct fleetcore_wait *wait,
                                                     struct fleetcore_result **result,
                                                     struct fleetcore_error **error);

// Holds the deployment: nothing more is replaced, and no progress deadline, bake or analysis runs.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_deployment_pause(const struct fleetcore_engine *engine,
                                            uint64_t deployment,
                                            const struct fleetcore_wait *wait,
                                            struct fleetcore_result **result,
                                            struct fleetcore_error **error);

// Lets the deployment go on, with a fresh progress deadline.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_deployment_resume(const struct fleetcore_engine *engine,
                                             uint64_t deployment,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Fails the deployment, and reverts the job if any group has `auto_revert`.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_deployment_fail(const struct fleetcore_engine *engine,
                                           uint64_t deployment,
                                           const struct fleetcore_wait *wait,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// One deployment.
// [Request. Any thread. Free `*result`: `deployment`.]
fleetcore_status fleetcore_deployment_get(const struct fleetcore_engine *engine,
                                          uint64_t deployment,
                                          const struct fleetcore_wait *wait,
                                          struct fleetcore_result **result,
                                          struct fleetcore_error **error);

// A page of deployments. A NULL filter matches all.
// [Request. Any thread. Free `*result`: `deployments`, `count`, `more`, `next`, `index`.]
fleetcore_status fleetcore_deployment_list(const struct fleetcore_engine *engine,
                                           const struct fleetcore_filter *filter,
                                           const struct fleetcore_wait *wait,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// Waits until the deployment has ended or needs promotion. A callback may not block here.
// [Request. Any thread. Free `*result`: `deployment`.]
fleetcore_status fleetcore_deployment_wait(const struct fleetcore_engine *engine,
                                           uint64_t deployment,
                                           const struct fleetcore_wait *wait,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// Starts the deployment watcher from what is stored, so that overdue deadlines fire at once.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_deployment_enable_watcher(const struct fleetcore_engine *engine,
                                                     const struct fleetcore_wait *wait,
                                                     struct fleetcore_result **result,
                                                     struct fleetcore_error **error);

// Stops the deployment watcher. Commands on deployments fail until it is enabled.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_deployment_disable_watcher(const struct fleetcore_engine *engine,
                                                      const struct fleetcore_wait *wait,
                                                      struct fleetcore_result **result,
                                                      struct fleetcore_error **error);

// How many deployments the watcher is watching.
// [Request. Any thread. Free `*result`: `number`.]
fleetcore_status fleetcore_deployment_watched(const struct fleetcore_engine *engine,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Replaces the deployment's labels.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_deployment_set_labels(const struct fleetcore_engine *engine,
                                                 uint64_t deployment,
                                                 const struct fleetcore_pair *labels,
                                                 size_t count,
                                                 const struct fleetcore_wait *wait,
                                                 struct fleetcore_result **result,
                                                 struct fleetcore_error **error);

// Counters, gauges and latencies, in Prometheus's text format. It still answers after shutdown.
// [Never blocks. Any thread. Free `*result`: `text`, `index`.]
fleetcore_status fleetcore_engine_metrics(const struct fleetcore_engine *engine,
                                          struct fleetcore_result **result,
                                          struct fleetcore_error **error);

// Who leads the fleet. It still answers after shutdown.
// [Never blocks. Any thread. Free `*result`: `leadership`.]
fleetcore_status fleetcore_engine_leadership(const struct fleetcore_engine *engine,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// The whole state as JSON, an `export`, for fleetcore_engine_import. It holds jobs' environments and
// machines' passwords, so keep it private. Other calls go on while it is written.
// [Request. Any thread. Free `*result`: `text`.]
fleetcore_status fleetcore_engine_export(const struct fleetcore_engine *engine,
                                         const struct fleetcore_wait *wait,
                                         struct fleetcore_result **result,
                                         struct fleetcore_error **error);

// Changes how many callbacks run at once, up to 100. Running ones finish and queued ones stay.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_engine_set_workers(const struct fleetcore_engine *engine,
                                              size_t workers,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// What the runner and the cluster have under this fleet's id and the store does not know, as far as
// they have said. It is left alone until fleetcore_provisioner_declare_complete. Only the leader answers.
// [Request. Any thread. Free `*result`: `strays`.]
fleetcore_status fleetcore_engine_strays(const struct fleetcore_engine *engine,
                                         const struct fleetcore_wait *wait,
                                         struct fleetcore_result **result,
                                         struct fleetcore_error **error);

// Starts every component again that an error has stopped under `on_error` = `stop`. Each goes on from where
// it was, and repeats the call that failed.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_engine_resume(const struct fleetcore_engine *engine,
                                         const struct fleetcore_wait *wait,
                                         struct fleetcore_result **result,
                                         struct fleetcore_error **error);

// Waits for an evaluation, the most urgent first. It comes back unless it is answered within
// `evaluation_timeout_ms`. The setting `scheduler` must be off, and a callback may not block here.
// [Request. Any thread. Free `*result`: `lease`.]
fleetcore_status fleetcore_evaluation_take(const struct fleetcore_engine *engine,
                                           const struct fleetcore_wait *wait,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// Takes an evaluation if one is ready now. The answer is NULL if none is.
// [Request. Any thread. Free `*result`: `lease`.]
fleetcore_status fleetcore_evaluation_try_take(const struct fleetcore_engine *engine,
                                               const struct fleetcore_wait *wait,
                                               struct fleetcore_result **result,
                                               struct fleetcore_error **error);

// Stores the plan and completes its evaluation, in one write. After FLEETCORE_STATUS_STALE the
// evaluation can be taken again; after any other error the lease goes on.
// [Request. Any thread. Free `*result`: `planned`.]
fleetcore_status fleetcore_evaluation_answer(const struct fleetcore_engine *engine,
                                             const struct fleetcore_plan *plan,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Gives an evaluation back unanswered, with its lease's token.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_evaluation_release(const struct fleetcore_engine *engine,
                                              uint64_t evaluation,
                                              uint64_t token,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// One evaluation.
// [Request. Any thread. Free `*result`: `evaluation`.]
fleetcore_status fleetcore_evaluation_get(const struct fleetcore_engine *engine,
                                          uint64_t evaluation,
                                          const struct fleetcore_wait *wait,
                                          struct fleetcore_result **result,
                                          struct fleetcore_error **error);

// A page of evaluations. A NULL filter matches all.
// [Request. Any thread. Free `*result`: `evaluations`, `count`, `more`, `next`, `index`.]
fleetcore_status fleetcore_evaluation_list(const struct fleetcore_engine *engine,
                                           const struct fleetcore_filter *filter,
                                           const struct fleetcore_wait *wait,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// Opens the facade for a caller, which is refused unless the host has established that it is one of
// the `controller`'s own agents. Use it only with this engine.
// [Never blocks. Any thread. Free `*facade`.]
fleetcore_status fleetcore_facade_open(const struct fleetcore_engine *engine,
                                       bool controller,
                                       struct fleetcore_facade **facade,
                                       struct fleetcore_error **error);

// Frees a facade, before or after its engine.
// [Never blocks. Any thread.]
void fleetcore_facade_free(struct fleetcore_facade *facade);

// Watches applications come, go and change their life. The answer is the first event: the watcher's
// id, the event's number, and the names of them all.
// [Request. Any thread. Free `*result`: `text`, `number`, `texts`, `count`.]
fleetcore_status fleetcore_facade_watch_applications(const struct fleetcore_engine *engine,
                                                     const struct fleetcore_facade *facade,
                                                     const struct fleetcore_wait *wait,
                                                     struct fleetcore_result **result,
                                                     struct fleetcore_error **error);

// Watches each application's spec, and the rest of its provisioning info. Each item is a first
// event, with the watcher's id.
// [Request. Any thread. Free `*result`: `count`, `items` with `text`, `number`.]
fleetcore_status fleetcore_facade_watch_spec(const struct fleetcore_engine *engine,
                                             const struct fleetcore_facade *facade,
                                             const char *const *tags,
                                             size_t count,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Likewise watches each application's scale.
// [Request. Any thread. Free `*result`: `count`, `items` with `text`, `number`.]
fleetcore_status fleetcore_facade_watch_scale(const struct fleetcore_engine *engine,
                                              const struct fleetcore_facade *facade,
                                              const char *const *tags,
                                              size_t count,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Likewise watches each application's settings. Events after the first carry a hash of them all.
// [Request. Any thread. Free `*result`: `count`, `items` with `text`, `number`.]
fleetcore_status fleetcore_facade_watch_trust_hash(const struct fleetcore_engine *engine,
                                                   const struct fleetcore_facade *facade,
                                                   const char *const *tags,
                                                   size_t count,
                                                   const struct fleetcore_wait *wait,
                                                   struct fleetcore_result **result,
                                                   struct fleetcore_error **error);

// Waits for the watcher's event after the one with this `number`. Changes coalesce meanwhile, and a
// wait that gives up loses none. It fails once the watcher is stopped or its application removed.
// A callback may not wait here.
// [Request. Any thread. Free `*result`: `text`, `number`, `texts`, `count`.]
fleetcore_status fleetcore_facade_next(const struct fleetcore_engine *engine,
                                       const struct fleetcore_facade *facade,
                                       const char *watcher,
                                       uint64_t number,
                                       const struct fleetcore_wait *wait,
                                       struct fleetcore_result **result,
                                       struct fleetcore_error **error);

// Ends a watcher, and wakes whoever waits on it.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_facade_stop_watcher(const struct fleetcore_engine *engine,
                                               const struct fleetcore_facade *facade,
                                               const char *watcher,
                                               const struct fleetcore_wait *wait,
                                               struct fleetcore_result **result,
                                               struct fleetcore_error **error);

// The life of each application or unit.
// [Request. Any thread. Free `*result`: `count`, `items` with `life`.]
fleetcore_status fleetcore_facade_life(const struct fleetcore_engine *engine,
                                       const struct fleetcore_facade *facade,
                                       const char *const *tags,
                                       size_t count,
                                       const struct fleetcore_wait *wait,
                                       struct fleetcore_result **result,
                                       struct fleetcore_error **error);

// How many pods each application should have.
// [Request. Any thread. Free `*result`: `count`, `items` with `number`.]
fleetcore_status fleetcore_facade_scale(const struct fleetcore_engine *engine,
                                        const struct fleetcore_facade *facade,
                                        const char *const *tags,
                                        size_t count,
                                        const struct fleetcore_wait *wait,
                                        struct fleetcore_result **result,
                                        struct fleetcore_error **error);

// Each application's settings.
// [Request. Any thread. Free `*result`: `count`, `items` with `config`.]
fleetcore_status fleetcore_facade_config(const struct fleetcore_engine *engine,
                                         const struct fleetcore_facade *facade,
                                         const char *const *tags,
                                         size_t count,
                                         const struct fleetcore_wait *wait,
                                         struct fleetcore_result **result,
                                         struct fleetcore_error **error);

// Who deploys each application's pods.
// [Request. Any thread. Free `*result`: `count`, `items` with `mode`.]
fleetcore_status fleetcore_facade_deployment_mode(const struct fleetcore_engine *engine,
                                                  const struct fleetcore_facade *facade,
                                                  const char *const *tags,
                                                  size_t count,
                                                  const struct fleetcore_wait *wait,
                                                  struct fleetcore_result **result,
                                                  struct fleetcore_error **error);

// Everything that shapes each application's pods. One without a spec is `not found`.
// [Request. Any thread. Free `*result`: `count`, `items` with `info`.]
fleetcore_status fleetcore_facade_provisioning_info(const struct fleetcore_engine *engine,
                                                    const struct fleetcore_facade *facade,
                                                    const char *const *tags,
                                                    size_t count,
                                                    const struct fleetcore_wait *wait,
                                                    struct fleetcore_result **result,
                                                    struct fleetcore_error **error);

// Stores operator statuses. `reports` is a JSON array of `status-report`s, with `tag` and `status`.
// [Request. Any thread. Free `*result`: `count`, `items`.]
fleetcore_status fleetcore_facade_set_operator_status(const struct fleetcore_engine *engine,
                                                      const struct fleetcore_facade *facade,
                                                      const char *reports,
                                                      const struct fleetcore_wait *wait,
                                                      struct fleetcore_result **result,
                                                      struct fleetcore_error **error);

// Notes that each application has no objects left in the cluster. One that is alive is refused.
// [Request. Any thread. Free `*result`: `count`, `items`.]
fleetcore_status fleetcore_facade_clear_resources(const struct fleetcore_engine *engine,
                                                  const struct fleetcore_facade *facade,
                                                  const char *const *tags,
                                                  size_t count,
                                                  const struct fleetcore_wait *wait,
                                                  struct fleetcore_result **result,
                                                  struct fleetcore_error **error);

// Stores services, and then their scales. `reports` is a JSON array of `service-report`s, with `tag`,
// `provider_id`, `addresses`, `scale` and `generation`.
// [Request. Any thread. Free `*result`: `count`, `items`.]
fleetcore_status fleetcore_facade_update_service(const struct fleetcore_engine *engine,
                                                 const struct fleetcore_facade *facade,
                                                 const char *reports,
                                                 const struct fleetcore_wait *wait,
                                                 struct fleetcore_result **result,
                                                 struct fleetcore_error **error);

// Reconciles units, storage and scale with pods. `reports` is a JSON array of `units-report`s, with `tag`,
// `pods`, `scale`, `generation` and `status`. A unit whose pod has gone for good is left dying.
// [Request. Any thread. Free `*result`: `count`, `items` with `units`, `scale_error`.]
fleetcore_status fleetcore_facade_update_units(const struct fleetcore_engine *engine,
                                               const struct fleetcore_facade *facade,
                                               const char *reports,
                                               const struct fleetcore_wait *wait,
                                               struct fleetcore_result **result,
                                               struct fleetcore_error **error);

// Adds units ahead of their pods, and answers with their tags. `units` is a JSON array of `new-unit`s,
// with the application's `tag`, the pod's `provider_id`, and if you choose it, the unit's `number`.
// [Request. Any thread. Free `*result`: `count`, `items` with `text`.]
fleetcore_status fleetcore_facade_add_units(const struct fleetcore_engine *engine,
                                            const struct fleetcore_facade *facade,
                                            const char *units,
                                            const struct fleetcore_wait *wait,
                                            struct fleetcore_result **result,
                                            struct fleetcore_error **error);

// Removes units. The record of a claim stays, without an owner.
// [Request. Any thread. Free `*result`: `count`, `items`.]
fleetcore_status fleetcore_facade_remove_units(const struct fleetcore_engine *engine,
                                               const struct fleetcore_facade *facade,
                                               const char *const *tags,
                                               size_t count,
                                               const struct fleetcore_wait *wait,
                                               struct fleetcore_result **result,
                                               struct fleetcore_error **error);

// Stores the job as its next version and has it scheduled. An unchanged job gets an evaluation and
// no version. An invalid one, or one that the runner cannot honour, changes nothing. The runner's
// `check` runs on this thread. A periodic or parameterized job gets no evaluation. The commit's `warnings`
// name the settings that have no effect.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_submit(const struct fleetcore_engine *engine,
                                      const struct fleetcore_jobfile *file,
                                      const struct fleetcore_wait *wait,
                                      struct fleetcore_result **result,
                                      struct fleetcore_error **error);

// Submits all the jobs in one write, or none.
// [Request. Any thread. Free `*result`: `commits`, `count`.]
fleetcore_status fleetcore_job_submit_all(const struct fleetcore_engine *engine,
                                          const struct fleetcore_jobfile *const *files,
                                          size_t count,
                                          const struct fleetcore_wait *wait,
                                          struct fleetcore_result **result,
                                          struct fleetcore_error **error);

// Says what submitting the job would do, and refuses what that would refuse. It changes nothing.
// [Request. Any thread. Free `*result`: `dry_run`.]
fleetcore_status fleetcore_job_dry_run(const struct fleetcore_engine *engine,
                                       const struct fleetcore_jobfile *file,
                                       const struct fleetcore_wait *wait,
                                       struct fleetcore_result **result,
                                       struct fleetcore_error **error);

// Fails as a submission would if the job is invalid, or the runner cannot honour it. It changes nothing.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_job_check(const struct fleetcore_engine *engine,
                                     const struct fleetcore_jobfile *file,
                                     const struct fleetcore_wait *wait,
                                     struct fleetcore_result **result,
                                     struct fleetcore_error **error);

// Has the job scheduled as it is. Unlike submitting it again, this cannot undo a revert or a stop.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_evaluate(const struct fleetcore_engine *engine,
                                        const char *job_namespace,
                                        const char *job,
                                        const struct fleetcore_wait *wait,
                                        struct fleetcore_result **result,
                                        struct fleetcore_error **error);

// Stops the job's allocations and cancels its deployment. Its versions stay, and its children go on.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_stop(const struct fleetcore_engine *engine,
                                    const char *job_namespace,
                                    const char *job,
                                    const struct fleetcore_wait *wait,
                                    struct fleetcore_result **result,
                                    struct fleetcore_error **error);

// Stops the job and forgets it.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_purge(const struct fleetcore_engine *engine,
                                     const char *job_namespace,
                                     const char *job,
                                     const struct fleetcore_wait *wait,
                                     struct fleetcore_result **result,
                                     struct fleetcore_error **error);

// Stores the current version again with another count for one group. It is refused while a
// deployment is active.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_scale(const struct fleetcore_engine *engine,
                                     const char *job_namespace,
                                     const char *job,
                                     const char *group,
                                     uint32_t count,
                                     const struct fleetcore_wait *wait,
                                     struct fleetcore_result **result,
                                     struct fleetcore_error **error);

// Submits a retained version again, as a new version.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_revert(const struct fleetcore_engine *engine,
                                      const char *job_namespace,
                                      const char *job,
                                      uint64_t version,
                                      const struct fleetcore_wait *wait,
                                      struct fleetcore_result **result,
                                      struct fleetcore_error **error);

// Says whether a failed deployment may revert to this version.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_set_stable(const struct fleetcore_engine *engine,
                                          const char *job_namespace,
                                          const char *job,
                                          uint64_t version,
                                          bool stable,
                                          const struct fleetcore_wait *wait,
                                          struct fleetcore_result **result,
                                          struct fleetcore_error **error);

// Where the job stands.
// [Request. Any thread. Free `*result`: `job`.]
fleetcore_status fleetcore_job_get(const struct fleetcore_engine *engine,
                                   const char *job_namespace,
                                   const char *job,
                                   const struct fleetcore_wait *wait,
                                   struct fleetcore_result **result,
                                   struct fleetcore_error **error);

// Its retained versions, newest first.
// [Request. Any thread. Free `*result`: `versions`, `count`.]
fleetcore_status fleetcore_job_versions(const struct fleetcore_engine *engine,
                                        const char *job_namespace,
                                        const char *job,
                                        const struct fleetcore_wait *wait,
                                        struct fleetcore_result **result,
                                        struct fleetcore_error **error);

// A page of jobs. A NULL filter matches all.
// [Request. Any thread. Free `*result`: `jobs`, `count`, `more`, `next`, `index`.]
fleetcore_status fleetcore_job_list(const struct fleetcore_engine *engine,
                                    const struct fleetcore_filter *filter,
                                    const struct fleetcore_wait *wait,
                                    struct fleetcore_result **result,
                                    struct fleetcore_error **error);

// Waits until the deployment of this version has ended or needs promotion. The answer is NULL if
// the version was scheduled, or superseded, without one. A callback may not block here.
// [Request. Any thread. Free `*result`: `deployment`.]
fleetcore_status fleetcore_job_wait(const struct fleetcore_engine *engine,
                                    const char *job_namespace,
                                    const char *job,
                                    uint64_t version,
                                    const struct fleetcore_wait *wait,
                                    struct fleetcore_result **result,
                                    struct fleetcore_error **error);

// Submits the job only if it has got no new version since `index`, and is otherwise FLEETCORE_STATUS_STALE.
// Give the `modify_index` of the job as you read it, or the index of your own last commit; or 0 if the job
// must not exist.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_submit_if(const struct fleetcore_engine *engine,
                                         const struct fleetcore_jobfile *file,
                                         uint64_t index,
                                         const struct fleetcore_wait *wait,
                                         struct fleetcore_result **result,
                                         struct fleetcore_error **error);

// Scales on the condition of fleetcore_job_submit_if.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_scale_if(const struct fleetcore_engine *engine,
                                        const char *job_namespace,
                                        const char *job,
                                        const char *group,
                                        uint32_t count,
                                        uint64_t index,
                                        const struct fleetcore_wait *wait,
                                        struct fleetcore_result **result,
                                        struct fleetcore_error **error);

// Waits until the job is stopped, purged or unknown, and each of its allocations has ended or is lost.
// Without a runner a purge forgets them at once, so stop and wait first. A callback may not wait here.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_job_wait_stopped(const struct fleetcore_engine *engine,
                                            const char *job_namespace,
                                            const char *job,
                                            const struct fleetcore_wait *wait,
                                            struct fleetcore_result **result,
                                            struct fleetcore_error **error);

// Waits until a batch or sysbatch job has ended, and gives it with its `outcome`. A job of another type,
// or a parent, is FLEETCORE_STATUS_CONFLICT. A callback may not wait here.
// [Request. Any thread. Free `*result`: `job`.]
fleetcore_status fleetcore_job_wait_finished(const struct fleetcore_engine *engine,
                                             const char *job_namespace,
                                             const char *job,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Has the job's failed allocations replaced now, whatever their reschedule policy says.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_retry(const struct fleetcore_engine *engine,
                                     const char *job_namespace,
                                     const char *job,
                                     const struct fleetcore_wait *wait,
                                     struct fleetcore_result **result,
                                     struct fleetcore_error **error);

// Runs a child of a parameterized job, which the commit names. A NULL `dispatch` gives it nothing.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_dispatch(const struct fleetcore_engine *engine,
                                        const char *job_namespace,
                                        const char *job,
                                        const struct fleetcore_dispatch *dispatch,
                                        const struct fleetcore_wait *wait,
                                        struct fleetcore_result **result,
                                        struct fleetcore_error **error);

// Launches a child of a periodic job now, even beside one that runs, and names it in the commit. Two
// launches in one second make one child.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_launch(const struct fleetcore_engine *engine,
                                      const char *job_namespace,
                                      const char *job,
                                      const struct fleetcore_wait *wait,
                                      struct fleetcore_result **result,
                                      struct fleetcore_error **error);

// Reports a machine ready for allocations. A new id adds a machine that needs no broker.
// Registering again updates the profile, and brings back one that was down.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_machine_register(const struct fleetcore_engine *engine,
                                            const char *machine,
                                            const struct fleetcore_profile *profile,
                                            const struct fleetcore_wait *wait,
                                            struct fleetcore_result **result,
                                            struct fleetcore_error **error);

// Registers all the machines in one write, or none.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_machine_register_all(const struct fleetcore_engine *engine,
                                                const struct fleetcore_registration *machines,
                                                size_t count,
                                                const struct fleetcore_wait *wait,
                                                struct fleetcore_result **result,
                                                struct fleetcore_error **error);

// Gives these machines a fresh time to live, and answers with those that must register again. It
// needs the setting `heartbeat_ttl_ms`.
// [Request. Any thread. Free `*result`: `texts`, `count`.]
fleetcore_status fleetcore_machine_heartbeat(const struct fleetcore_engine *engine,
                                             const char *const *machines,
                                             size_t count,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Reports a machine down. Its allocations are lost and replaced.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_machine_set_down(const struct fleetcore_engine *engine,
                                            const char *machine,
                                            const struct fleetcore_wait *wait,
                                            struct fleetcore_result **result,
                                            struct fleetcore_error **error);

// Confirms that every suspected machine is down. Their allocations are lost and replaced.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_machine_set_suspected_down(const struct fleetcore_engine *engine,
                                                      const struct fleetcore_wait *wait,
                                                      struct fleetcore_result **result,
                                                      struct fleetcore_error **error);

// Keeps new allocations off a machine. Those on it stay.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_machine_cordon(const struct fleetcore_engine *engine,
                                          const char *machine,
                                          const struct fleetcore_wait *wait,
                                          struct fleetcore_result **result,
                                          struct fleetcore_error **error);

// Makes a machine eligible again, and ends its drain.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_machine_uncordon(const struct fleetcore_engine *engine,
                                            const char *machine,
                                            const struct fleetcore_wait *wait,
                                            struct fleetcore_result **result,
                                            struct fleetcore_error **error);

// Calls a machine's drain off, and leaves it cordoned.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_machine_end_drain(const struct fleetcore_engine *engine,
                                             const char *machine,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Cordons a machine and moves its allocations away, at the pace of each group's `migrate` block.
// After `deadline_ms` the rest move at once; a negative one never comes.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_machine_drain(const struct fleetcore_engine *engine,
                                         const char *machine,
                                         int64_t deadline_ms,
                                         const struct fleetcore_wait *wait,
                                         struct fleetcore_result **result,
                                         struct fleetcore_error **error);

// Removes a machine. Allocations still on it are lost and replaced. The record of a provisioned
// one stays until its instance has been stopped.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_machine_remove(const struct fleetcore_engine *engine,
                                          const char *machine,
                                          const struct fleetcore_wait *wait,
                                          struct fleetcore_result **result,
                                          struct fleetcore_error **error);

// One machine.
// [Request. Any thread. Free `*result`: `machine`.]
fleetcore_status fleetcore_machine_get(const struct fleetcore_engine *engine,
                                       const char *machine,
                                       const struct fleetcore_wait *wait,
                                       struct fleetcore_result **result,
                                       struct fleetcore_error **error);

// A page of machines. A NULL filter matches all.
// [Request. Any thread. Free `*result`: `machines`, `count`, `more`, `next`, `index`.]
fleetcore_status fleetcore_machine_list(const struct fleetcore_engine *engine,
                                        const struct fleetcore_filter *filter,
                                        const struct fleetcore_wait *wait,
                                        struct fleetcore_result **result,
                                        struct fleetcore_error **error);

// What should run on a machine, for a host without a runner. Anything else on it should stop.
// Report each of `stopping` complete once it does not run, even if it never did. Subscribe from `index` to follow them.
// [Request. Any thread. Free `*result`: `assignments`, `count`, `stopping`, `stopping_count`, `index`.]
fleetcore_status fleetcore_machine_assignments(const struct fleetcore_engine *engine,
                                               const char *machine,
                                               const struct fleetcore_wait *wait,
                                               struct fleetcore_result **result,
                                               struct fleetcore_error **error);

// Replaces the machine's labels.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_machine_set_labels(const struct fleetcore_engine *engine,
                                              const char *machine,
                                              const struct fleetcore_pair *labels,
                                              size_t count,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Moves as few of a service's allocations as restore its spread, within each group's `migrate` block and after any
// rollout or drain. The job's `rebalance` says how it stands. Asking again begins afresh. It needs the built-in scheduler.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_rebalance(const struct fleetcore_engine *engine,
                                         const char *job_namespace,
                                         const char *job,
                                         const struct fleetcore_wait *wait,
                                         struct fleetcore_result **result,
                                         struct fleetcore_error **error);

// The moves that a rebalance would make as things stand. It changes nothing, and needs the built-in scheduler.
// [Request. Any thread. Free `*result`: `rebalance_dry_run`.]
fleetcore_status fleetcore_job_dry_run_rebalance(const struct fleetcore_engine *engine,
                                                 const char *job_namespace,
                                                 const char *job,
                                                 const struct fleetcore_wait *wait,
                                                 struct fleetcore_result **result,
                                                 struct fleetcore_error **error);

// Ends the job's rebalance, if one is running. The moves that are under way go on.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_job_cancel_rebalance(const struct fleetcore_engine *engine,
                                                const char *job_namespace,
                                                const char *job,
                                                const struct fleetcore_wait *wait,
                                                struct fleetcore_result **result,
                                                struct fleetcore_error **error);

// Waits until the job's latest rebalance has ended. It is FLEETCORE_STATUS_NOT_FOUND if the job never had one. A
// callback may not wait here.
// [Request. Any thread. Free `*result`: `rebalance`.]
fleetcore_status fleetcore_job_wait_rebalanced(const struct fleetcore_engine *engine,
                                               const char *job_namespace,
                                               const char *job,
                                               const struct fleetcore_wait *wait,
                                               struct fleetcore_result **result,
                                               struct fleetcore_error **error);

// What consolidating the pool would do next, whether or not that is switched on, if its machines had been calm for
// long enough. It changes nothing, and needs a broker and the built-in scheduler.
// [Request. Any thread. Free `*result`: `consolidation_dry_run`.]
fleetcore_status fleetcore_pool_dry_run_consolidation(const struct fleetcore_engine *engine,
                                                      const char *pool,
                                                      const struct fleetcore_wait *wait,
                                                      struct fleetcore_result **result,
                                                      struct fleetcore_error **error);

// Creates the pool, or changes the one of that name. It needs a broker.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_pool_set(const struct fleetcore_engine *engine,
                                    const struct fleetcore_pool_spec *spec,
                                    const struct fleetcore_wait *wait,
                                    struct fleetcore_result **result,
                                    struct fleetcore_error **error);

// Drains and removes the pool's machines. Its record goes with the last of them.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_pool_remove(const struct fleetcore_engine *engine,
                                       const char *pool,
                                       const struct fleetcore_wait *wait,
                                       struct fleetcore_result **result,
                                       struct fleetcore_error **error);

// One pool.
// [Request. Any thread. Free `*result`: `pool`.]
fleetcore_status fleetcore_pool_get(const struct fleetcore_engine *engine,
                                    const char *pool,
                                    const struct fleetcore_wait *wait,
                                    struct fleetcore_result **result,
                                    struct fleetcore_error **error);

// Every pool.
// [Request. Any thread. Free `*result`: `pools`, `count`.]
fleetcore_status fleetcore_pool_list(const struct fleetcore_engine *engine,
                                     const struct fleetcore_wait *wait,
                                     struct fleetcore_result **result,
                                     struct fleetcore_error **error);

// Waits until there is no pool of this name. A callback may not wait here.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_pool_wait_removed(const struct fleetcore_engine *engine,
                                             const char *name,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Adds all the machines in one write, or none. Each gets an instance from the broker, unless it
// has one.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_provisioner_add(const struct fleetcore_engine *engine,
                                           const struct fleetcore_machine_spec *specs,
                                           size_t count,
                                           const struct fleetcore_wait *wait,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// Begins the removal of all the machines, or of none. Each record goes when its instance has been
// stopped.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_provisioner_remove(const struct fleetcore_engine *engine,
                                              const char *const *machines,
                                              size_t count,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Says whether the machine's instance is spared when the machine is removed.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_provisioner_set_keep_instance(const struct fleetcore_engine *engine,
                                                         const char *machine,
                                                         bool keep,
                                                         const struct fleetcore_wait *wait,
                                                         struct fleetcore_result **result,
                                                         struct fleetcore_error **error);

// Marks a machine's provisioning error as transient, so that it starts afresh.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_provisioner_retry(const struct fleetcore_engine *engine,
                                             const char *machine,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Ends the pending launch with this token: with FLEETCORE_OUTCOME_DONE and an instance, or with a
// broker's failure and a message.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_provisioner_complete(const struct fleetcore_engine *engine,
                                                const char *token,
                                                uint32_t outcome,
                                                const struct fleetcore_instance *instance,
                                                const char *message,
                                                const struct fleetcore_wait *wait,
                                                struct fleetcore_result **result,
                                                struct fleetcore_error **error);

// Whether the machine is alive and these are its credentials.
// [Request. Any thread. Free `*result`: `yes`.]
fleetcore_status fleetcore_provisioner_authenticate(const struct fleetcore_engine *engine,
                                                    const char *machine,
                                                    const char *password,
                                                    const char *nonce,
                                                    const struct fleetcore_wait *wait,
                                                    struct fleetcore_result **result,
                                                    struct fleetcore_error **error);

// Changes which instances are stopped, to a fleetcore_harvest, until the engine is reopened.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_provisioner_set_harvest(const struct fleetcore_engine *engine,
                                                   uint32_t harvest,
                                                   const struct fleetcore_wait *wait,
                                                   struct fleetcore_result **result,
                                                   struct fleetcore_error **error);

// Declares that the store holds every machine, allocation and application of the fleet. Until then no
// sweep stops anything, and strays are left alone. It needs no broker.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_provisioner_declare_complete(const struct fleetcore_engine *engine,
                                                        const struct fleetcore_wait *wait,
                                                        struct fleetcore_result **result,
                                                        struct fleetcore_error **error);

// The instances that a sweep would stop. It waits for a new listing if the last is old; on the
// manual clock that is FLEETCORE_STATUS_TIMED_OUT. A callback may not block here.
// [Request. Any thread. Free `*result`: `sweep`.]
fleetcore_status fleetcore_provisioner_preview_sweep(const struct fleetcore_engine *engine,
                                                     const struct fleetcore_wait *wait,
                                                     struct fleetcore_result **result,
                                                     struct fleetcore_error **error);

// Stops these unknown instances, however many. It is FLEETCORE_STATUS_STALE, and stops none,
// unless each is among those of a preview now. If the preview needed confirmation, so does every
// later sweep while an instance that this leaves out, young or old, stays unknown.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_provisioner_confirm_sweep(const struct fleetcore_engine *engine,
                                                     const char *const *instances,
                                                     size_t count,
                                                     const struct fleetcore_wait *wait,
                                                     struct fleetcore_result **result,
                                                     struct fleetcore_error **error);

// Has the instances listed now, without waiting for the listing.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_provisioner_resync(const struct fleetcore_engine *engine,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Says that the broker's credential is valid again, so that calls to it go on.
// [Request. Any thread. Free `*result`.]
fleetcore_status fleetcore_provisioner_resume(const struct fleetcore_engine *engine,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// The state of the provisioner as a whole.
// [Request. Any thread. Free `*result`: `provisioner`.]
fleetcore_status fleetcore_provisioner_status(const struct fleetcore_engine *engine,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Says that these machines should exist, as often as you like. One that does is left as it is. Each item's
// `yes` is whether the machine was added; one that is wrong, or still being removed, fails alone.
// [Request. Any thread. Free `*result`: `items`, `count`.]
fleetcore_status fleetcore_provisioner_ensure(const struct fleetcore_engine *engine,
                                              const struct fleetcore_machine_spec *specs,
                                              size_t count,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// Says that these machines should not exist. Each item's `yes` is whether this began the machine's removal.
// [Request. Any thread. Free `*result`: `items`, `count`.]
fleetcore_status fleetcore_provisioner_ensure_removed(const struct fleetcore_engine *engine,
                                                      const char *const *machines,
                                                      size_t count,
                                                      const struct fleetcore_wait *wait,
                                                      struct fleetcore_result **result,
                                                      struct fleetcore_error **error);

// Changes the constraints or groups of a machine that has no instance and no launch under way. One that is
// in error stays so until fleetcore_provisioner_retry.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_provisioner_correct(const struct fleetcore_engine *engine,
                                               const char *machine,
                                               const struct fleetcore_correction *correction,
                                               const struct fleetcore_wait *wait,
                                               struct fleetcore_result **result,
                                               struct fleetcore_error **error);

// Stores how your own changes to the machine stand. `status` is a fleetcore_modification_status, and
// `message` may be NULL. It is idle again when the machine starts afresh.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_provisioner_set_modification(const struct fleetcore_engine *engine,
                                                        const char *machine,
                                                        uint32_t status,
                                                        const char *message,
                                                        const struct fleetcore_wait *wait,
                                                        struct fleetcore_result **result,
                                                        struct fleetcore_error **error);

// A page of the names that have an instance, each with its instances' tags. A NULL filter matches all.
// [Request. Any thread. Free `*result`: `services`, `count`, `more`, `next_name`, `index`.]
fleetcore_status fleetcore_service_list(const struct fleetcore_engine *engine,
                                        const struct fleetcore_name_filter *filter,
                                        const struct fleetcore_wait *wait,
                                        struct fleetcore_result **result,
                                        struct fleetcore_error **error);

// A page of a service's instances, whatever their checks say. An unknown name has none. A NULL filter matches all.
// [Request. Any thread. Free `*result`: `service_instances`, `count`, `more`, `next`, `index`.]
fleetcore_status fleetcore_service_instances(const struct fleetcore_engine *engine,
                                             const char *job_namespace,
                                             const char *name,
                                             const struct fleetcore_service_instance_filter *filter,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Creates a variable, or replaces all its items. The commit's index is its `modify_index`.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_variable_set(const struct fleetcore_engine *engine,
                                        const char *job_namespace,
                                        const char *path,
                                        const struct fleetcore_pair *items,
                                        size_t count,
                                        const struct fleetcore_wait *wait,
                                        struct fleetcore_result **result,
                                        struct fleetcore_error **error);

// Like fleetcore_variable_set, but FLEETCORE_STATUS_STALE unless `index` is the variable's `modify_index`, or is 0
// and there is no such variable.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_variable_set_if(const struct fleetcore_engine *engine,
                                           const char *job_namespace,
                                           const char *path,
                                           const struct fleetcore_pair *items,
                                           size_t count,
                                           uint64_t index,
                                           const struct fleetcore_wait *wait,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// Removes a variable, if there is one.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_variable_remove(const struct fleetcore_engine *engine,
                                           const char *job_namespace,
                                           const char *path,
                                           const struct fleetcore_wait *wait,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// Removes a variable on the condition of fleetcore_variable_set_if.
// [Request. Any thread. Free `*result`: `commit`.]
fleetcore_status fleetcore_variable_remove_if(const struct fleetcore_engine *engine,
                                              const char *job_namespace,
                                              const char *path,
                                              uint64_t index,
                                              const struct fleetcore_wait *wait,
                                              struct fleetcore_result **result,
                                              struct fleetcore_error **error);

// One variable, with its items.
// [Request. Any thread. Free `*result`: `variable`.]
fleetcore_status fleetcore_variable_get(const struct fleetcore_engine *engine,
                                        const char *job_namespace,
                                        const char *path,
                                        const struct fleetcore_wait *wait,
                                        struct fleetcore_result **result,
                                        struct fleetcore_error **error);

// A page of variables, without their items. A NULL filter matches all.
// [Request. Any thread. Free `*result`: `variables`, `count`, `more`, `next_name`, `index`.]
fleetcore_status fleetcore_variable_list(const struct fleetcore_engine *engine,
                                         const struct fleetcore_name_filter *filter,
                                         const struct fleetcore_wait *wait,
                                         struct fleetcore_result **result,
                                         struct fleetcore_error **error);

// Checks constraints against `rules`, which are like a broker's `constraint_rules` or NULL, and
// gives those of their keys that are unsupported.
// [Never blocks. Any thread. Free `*result`: `texts`, `count`.]
fleetcore_status fleetcore_constraints_validate(const char *rules,
                                                const char *text,
                                                struct fleetcore_result **result,
                                                struct fleetcore_error **error);

// Adds to constraints each key of `fallback` that is neither set nor, by `rules`, in conflict with
// one that has a value.
// [Never blocks. Any thread. Free `*result`: `constraints`.]
fleetcore_status fleetcore_constraints_merge(const char *rules,
                                             const char *text,
                                             const char *fallback,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Names those of `types`, a JSON array of instance types, that suit the constraints, cheapest
// first. `region` is for the error that says that there is none.
// [Never blocks. Any thread. Free `*result`: `texts`, `count`.]
fleetcore_status fleetcore_constraints_match(const char *types,
                                             const char *region,
                                             const char *text,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// The library's version, to compare with FLEETCORE_VERSION.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_version(void);

// The library's version, to compare with FLEETCORE_VERSION_NUMBER.
// [Never blocks. Any thread.]
uint32_t fleetcore_version_number(void);

// Has every engine without a log callback write to stderr, down to `level`, a fleetcore_log_level.
// It holds for the whole process, and a second call is FLEETCORE_STATUS_CONFLICT.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_log_to_stderr(uint32_t level, struct fleetcore_error **error);

// Opens an engine, which carries on with whatever its journal says was under way. `config` is a
// JSON document, such as `{"broker": "simulated", "runner": "simulated"}`; an unknown key is an
// error. With NULL for both, the scheduler and the deployment watcher run in memory.
// [Blocks while the journal loads. Any thread. Takes over the contexts in `ports`, even if it
// fails. Free `*engine`.]
fleetcore_status fleetcore_engine_open(const char *config,
                                       const struct fleetcore_ports *ports,
                                       struct fleetcore_engine **engine,
                                       struct fleetcore_error **error);

// Like fleetcore_engine_open, starting from the `state` that fleetcore_engine_export gave. The
// journal, if there is one, must be empty.
// [Blocks while the journal is written. Any thread. Takes over the contexts in `ports`, even if it
// fails. Free `*engine`.]
fleetcore_status fleetcore_engine_import(const char *config,
                                         const struct fleetcore_ports *ports,
                                         const char *state,
                                         struct fleetcore_engine **engine,
                                         struct fleetcore_error **error);

// Like fleetcore_engine_open, or with a `state` like fleetcore_engine_import, but the work goes on after it has
// returned. Serve `ports->queue` meanwhile, and ask fleetcore_engine_has_opened each time afterwards.
// [Never blocks, except on the manual clock. Any thread. Takes over the contexts in `ports`, even if it fails.
// Free `*engine`, even if opening fails later.]
fleetcore_status fleetcore_engine_begin_open(const char *config,
                                             const struct fleetcore_ports *ports,
                                             const char *state,
                                             struct fleetcore_engine **engine,
                                             struct fleetcore_error **error);

// FLEETCORE_STATUS_PENDING while the engine is being opened, and then how that ended. After a failure, every
// table's destructor has run.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_engine_has_opened(const struct fleetcore_engine *engine,
                                             struct fleetcore_error **error);

// Begins what fleetcore_engine_shutdown does. Go on serving the queue, and finish every deferred call. Ask
// fleetcore_engine_has_shut_down each time afterwards. An engine that is still opening shuts down once it has opened.
// [Never blocks, except on the manual clock. Any thread, more than once.]
fleetcore_status fleetcore_engine_begin_shutdown(const struct fleetcore_engine *engine,
                                                 struct fleetcore_error **error);

// FLEETCORE_STATUS_PENDING until the engine's threads have ended and every table's destructor has run.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_engine_has_shut_down(const struct fleetcore_engine *engine,
                                                struct fleetcore_error **error);

// Refuses further calls, wakes waiting ones, cancels callbacks and joins the engine's threads.
// Workloads keep running. Once it succeeds, no callback runs and every table's destructor has run.
// If a callback outlasts `timeout_ms` (0 for no limit), the error names it, no new callback starts,
// and the shutdown can be tried again.
// [Blocks. Any thread, more than once, but no callback.]
fleetcore_status fleetcore_engine_shutdown(const struct fleetcore_engine *engine,
                                           uint64_t timeout_ms,
                                           struct fleetcore_error **error);

// Frees an engine. Its results and subscriptions stay valid. A callback that is stuck may still use
// the pointer, and gets FLEETCORE_STATUS_SHUT_DOWN; its table's destructor runs once it returns.
// [Blocks for up to ten seconds if no shutdown was tried. Any thread.]
void fleetcore_engine_free(struct fleetcore_engine *engine);

// The id with which providers mark what belongs to this fleet.
// [Never blocks. Any thread. `*id` lives as long as the engine.]
fleetcore_status fleetcore_engine_fleet_id(const struct fleetcore_engine *engine,
                                           const char **id,
                                           struct fleetcore_error **error);

// The time on the engine's clock.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_engine_now(const struct fleetcore_engine *engine,
                                      uint64_t *now,
                                      struct fleetcore_error **error);

// Moves the clock of an engine with `"manual_clock": true`, running timers and callbacks on this
// thread until all is quiet. Commands alone call no broker or runner: advance by 0 for that.
// [Blocks while callbacks run. Any thread, but no callback.]
fleetcore_status fleetcore_engine_advance(const struct fleetcore_engine *engine,
                                          uint64_t duration_ms,
                                          struct fleetcore_error **error);

// By how many milliseconds to advance the manual clock until something is due, rounded up. It is 0 while a
// callback waits to be run, and -1 if nothing is timed, as `poll` takes it.
// [Blocks for a turn. Any thread.]
fleetcore_status fleetcore_engine_next_timer(const struct fleetcore_engine *engine,
                                             int64_t *due_in_ms,
                                             struct fleetcore_error **error);

// Frees an error.
// [Never blocks. Any thread.]
void fleetcore_error_free(struct fleetcore_error *error);

// Starts a stream of events.
// [Blocks as `wait` says, for one turn of the engine. Any thread. Free `*subscription`.]
fleetcore_status fleetcore_subscription_open(const struct fleetcore_engine *engine,
                                             const struct fleetcore_interest *interest,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_subscription **subscription,
                                             struct fleetcore_error **error);

// fleetcore_subscription_open as a request, for its non-blocking form. The subscription is part
// of the result, and ends with it.
// [Request. Any thread. Free `*result`: `subscription`.]
fleetcore_status fleetcore_subscription_request(const struct fleetcore_engine *engine,
                                                const struct fleetcore_interest *interest,
                                                const struct fleetcore_wait *wait,
                                                struct fleetcore_result **result,
                                                struct fleetcore_error **error);

// Waits for the next event. After shutdown and the last event, it gives the engine's error.
// [Blocks as `wait` says. Any thread, but no callback. Free `*event`.]
fleetcore_status fleetcore_subscription_next(const struct fleetcore_subscription *subscription,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_event **event,
                                             struct fleetcore_error **error);

// Takes the next event, or sets `*event` to NULL if none is waiting.
// [Never blocks. Any thread. Free `*event`.]
fleetcore_status fleetcore_subscription_try_next(const struct fleetcore_subscription *subscription,
                                                 struct fleetcore_event **event,
                                                 struct fleetcore_error **error);

// A descriptor for `poll` that is readable exactly while fleetcore_subscription_try_next has an
// event or an error to give. Neither read from it nor close it.
// [Never blocks. Any thread. `*descriptor` lives as long as the subscription.]
fleetcore_status fleetcore_subscription_descriptor(const struct fleetcore_subscription *subscription,
                                                   int *descriptor,
                                                   struct fleetcore_error **error);

// Ends the stream and wakes its readers, which get FLEETCORE_STATUS_CANCELLED after the last event.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_subscription_close(const struct fleetcore_subscription *subscription,
                                              struct fleetcore_error **error);

// Frees a subscription, before or after its engine.
// [Never blocks. Any thread.]
void fleetcore_subscription_free(struct fleetcore_subscription *subscription);

// An event from a subscription as JSON, such as `{"index": 7, "deployment": {...}}`.
// [Never blocks. One thread at a time for each event. `*json` lives as long as the event.]
fleetcore_status fleetcore_event_json(const struct fleetcore_event *event,
                                      const char **json,
                                      struct fleetcore_error **error);

// Frees an event from a subscription.
// [Never blocks. Any thread.]
void fleetcore_event_free(struct fleetcore_event *event);

// The present state of the records that changed after the index `since`, and the deletions, in
// pages of about `limit` (1,000 if 0). Deletions up to the index `number` are forgotten: a reader
// whose copy is older drops it and pages from 0.
// [Request. Any thread. Free `*result`: `events`, `count`, `more`, `next`, `number`.]
fleetcore_status fleetcore_engine_changes(const struct fleetcore_engine *engine,
                                          uint64_t since,
                                          size_t limit,
                                          const struct fleetcore_wait *wait,
                                          struct fleetcore_result **result,
                                          struct fleetcore_error **error);

// Locks the folder `data`, which is created if it is missing, measures this machine, and adopts the tasks that an
// earlier executor left there. `settings` is NULL or the JSON document `executor-settings`. Without the feature `local`
// this is FLEETCORE_STATUS_DISABLED.
// [Blocks while it measures. Any thread. Free `*executor`.]
fleetcore_status fleetcore_executor_open(const char *data,
                                         const char *settings,
                                         struct fleetcore_executor **executor,
                                         struct fleetcore_error **error);

// What the machine offers. Its messages register that, so you need not.
// [Never blocks. Any thread. Free `*result`: `profile`.]
fleetcore_status fleetcore_executor_profile(const struct fleetcore_executor *executor,
                                            struct fleetcore_result **result,
                                            struct fleetcore_error **error);

// Waits until a message is due. Send each at once, even while an earlier one has no answer yet, and never repeat one:
// the executor does that itself. Once it is closed, this is FLEETCORE_STATUS_SHUT_DOWN.
// [Blocks as `wait` says. Any thread. Free `*result`: `bytes`, `count`.]
fleetcore_status fleetcore_executor_next_message(const struct fleetcore_executor *executor,
                                                 const struct fleetcore_wait *wait,
                                                 struct fleetcore_result **result,
                                                 struct fleetcore_error **error);

// Takes an answer, in any order. One of an older epoch, of another fleet or for another machine is
// FLEETCORE_STATUS_CONFLICT, and what is no answer FLEETCORE_STATUS_INVALID. Neither changes anything.
// [Blocks briefly. Any thread.]
fleetcore_status fleetcore_executor_receive(const struct fleetcore_executor *executor,
                                            const uint8_t *answer,
                                            size_t length,
                                            struct fleetcore_error **error);

// For a machine that is given up: stops every task, starts no more, and waits until they have ended.
// [Blocks as `wait` says. Any thread.]
fleetcore_status fleetcore_executor_stop_all(const struct fleetcore_executor *executor,
                                             const struct fleetcore_wait *wait,
                                             struct fleetcore_error **error);

// Wakes the waiting calls, ends the executor's threads and unlocks its folder. Tasks keep running.
// [Blocks until the threads have ended. Any thread, more than once.]
fleetcore_status fleetcore_executor_close(const struct fleetcore_executor *executor,
                                          struct fleetcore_error **error);

// Closes an executor, and frees it. Its results stay valid.
// [Blocks as closing does. Any thread.]
void fleetcore_executor_free(struct fleetcore_executor *executor);

// Takes a message from the executor of `machine`, whom you have authenticated, and answers it. That registers the
// machine, counts as its heartbeat and stores its reports. The configuration needs `executors`. A message has at most
// 4 MiB. An answer may hold secrets. A blocking request holds it back for up to five seconds, until there is news; a
// non-blocking one does not, and the executor then asks four times a second.
// [Request. Any thread. Free `*result`: `bytes`, `count`.]
fleetcore_status fleetcore_machine_exchange(const struct fleetcore_engine *engine,
                                            const char *machine,
                                            const uint8_t *message,
                                            size_t length,
                                            const struct fleetcore_wait *wait,
                                            struct fleetcore_result **result,
                                            struct fleetcore_error **error);

// Reads a job file. It checks names and types; values are checked by fleetcore_jobfile_validate
// and by submitting. What is wrong is FLEETCORE_STATUS_DOCUMENT.
// [Blocks while it reads, on a thread of its own. Any thread. Free `*file`.]
fleetcore_status fleetcore_jobfile_read(const struct fleetcore_job_source *source,
                                        struct fleetcore_jobfile **file,
                                        struct fleetcore_error **error);

// Takes a job that a program has built, in the form of fleetcore_jobfile_resolved_json. What it
// leaves out has the default of its type, and nothing is inherited from the job or the group.
// [Blocks while it reads, on a thread of its own. Any thread. Free `*file`.]
fleetcore_status fleetcore_jobfile_build(const char *json,
                                         struct fleetcore_jobfile **file,
                                         struct fleetcore_error **error);

// The job with its defaults and inherited settings filled in, as the JSON of records has it, or
// every problem that makes it invalid.
// [Blocks briefly. Any thread. `*json` lives as long as the file.]
fleetcore_status fleetcore_jobfile_resolved_json(const struct fleetcore_jobfile *file,
                                                 const char **json,
                                                 struct fleetcore_error **error);

// Where each field of a valid job was written, as a JSON object from its path to its position. A binding that keeps
// the job as JSON hands it to fleetcore_jobfile_set_positions, so that refusals still name the file and line.
// [Blocks briefly. Any thread. `*json` lives as long as the file.]
fleetcore_status fleetcore_jobfile_positions(const struct fleetcore_jobfile *file,
                                             const char **json,
                                             struct fleetcore_error **error);

// Gives a job that was built the positions that fleetcore_jobfile_positions gave.
// [Blocks briefly. While no other call uses the file.]
fleetcore_status fleetcore_jobfile_set_positions(struct fleetcore_jobfile *file,
                                                 const char *json,
                                                 struct fleetcore_error **error);

// Gives the job with its defaults filled in, or every problem that makes it invalid.
// [Never blocks. Any thread. `*job` lives as long as the file.]
fleetcore_status fleetcore_jobfile_validate(const struct fleetcore_jobfile *file,
                                            const struct fleetcore_job **job,
                                            struct fleetcore_error **error);

// Says what the runner that `config` chooses would refuse, as FLEETCORE_STATUS_DOCUMENT, like whatever makes the
// job invalid. `config` is as for fleetcore_engine_open, but no engine opens, no file is read and nothing is
// contacted. The result has the job's settings that have no effect, one a line.
// [Blocks briefly, on a thread of its own. Any thread. Free `*result`: `text`.]
fleetcore_status fleetcore_jobfile_check(const struct fleetcore_jobfile *file,
                                         const char *config,
                                         struct fleetcore_result **result,
                                         struct fleetcore_error **error);

// The job as indented Nomad API JSON, `{"Job": ...}`, with null for what was not written.
// [Blocks briefly. Any thread. `*json` lives as long as the file.]
fleetcore_status fleetcore_jobfile_json(const struct fleetcore_jobfile *file,
                                        const char **json,
                                        struct fleetcore_error **error);

// Frees a job file. What was submitted from it stays.
// [Never blocks. Any thread.]
void fleetcore_jobfile_free(struct fleetcore_jobfile *file);

// Reads machine constraints, such as `mem=4G cores=2`, and gives their canonical form and values.
// [Never blocks. Any thread. Free `*result`: `constraints`.]
fleetcore_status fleetcore_constraints_parse(const char *text,
                                             struct fleetcore_result **result,
                                             struct fleetcore_error **error);

// Makes Nomad's API for an engine. `authorizer` is copied; with NULL every request is 403. Without the feature
// `nomad-api` this is FLEETCORE_STATUS_DISABLED.
// [Never blocks. Any thread. Free `*api`.]
fleetcore_status fleetcore_nomad_api_new(const struct fleetcore_engine *engine,
                                         const struct fleetcore_authorizer *authorizer,
                                         struct fleetcore_nomad_api **api,
                                         struct fleetcore_error **error);

// Answers one request. Whatever is wrong with that is a response too. Fire `gone`, which may be NULL, when the client
// has left: that ends the call, and the response's stream.
// [Blocks, for up to five minutes. Any thread but a callback's or one that serves a queue. Free `*response`.]
fleetcore_status fleetcore_nomad_api_handle(const struct fleetcore_nomad_api *api,
                                            const struct fleetcore_http_request *request,
                                            const struct fleetcore_cancel *gone,
                                            struct fleetcore_http_response **response,
                                            struct fleetcore_error **error);

// Gives the next part of a body that streams, which may be empty; send it at once. `*part` is NULL at the end. After
// a failure, break the connection, so that the client does not take the body for whole.
// [Blocks for up to half a minute. One thread at a time. `*part` lives until the next call, or the free.]
fleetcore_status fleetcore_http_response_next(const struct fleetcore_http_response *response,
                                              const uint8_t **part,
                                              size_t *length,
                                              struct fleetcore_error **error);

// Frees a response, and ends its stream.
// [Never blocks. Any thread.]
void fleetcore_http_response_free(struct fleetcore_http_response *response);

// Frees the API. Its responses may outlive it.
// [Never blocks. Any thread.]
void fleetcore_nomad_api_free(struct fleetcore_nomad_api *api);

// Answers with a fleetcore_verdict, and its reason for the deployment's status or NULL.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_verdict(const struct fleetcore_call *call,
                                            uint32_t verdict,
                                            const char *reason,
                                            struct fleetcore_error **error);

// Answers with credentials. `session_token` may be NULL, and `expires_at` 0 for never.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_aws_credentials(const struct fleetcore_call *call,
                                                    const char *access_key_id,
                                                    const char *secret_access_key,
                                                    const char *session_token,
                                                    uint64_t expires_at,
                                                    struct fleetcore_error **error);

// Like fleetcore_provisioner_complete, without waiting for the result to be stored. With a
// `delay_ms` it arrives that much later on the engine's clock. It may be called even before `start`
// has returned. After shutdown it does nothing.
// [Blocks while the engine's queue is full. Any thread.]
fleetcore_status fleetcore_completer_complete(const struct fleetcore_completer *completer,
                                              const char *token,
                                              uint32_t outcome,
                                              const struct fleetcore_instance *instance,
                                              const char *message,
                                              uint64_t delay_ms,
                                              struct fleetcore_error **error);

// The callback's arguments as JSON: the launch, assignment, job, wanted, workload, inquiry or secret-request, or an
// object of the named arguments (call-arguments.schema.json). It is `null` for the others. It may hold secrets.
// [Never blocks. Any thread. `*json` lives as long as the call.]
fleetcore_status fleetcore_call_json(const struct fleetcore_call *call,
                                     const char **json,
                                     struct fleetcore_error **error);

// What a cluster's callback is about. `ensure` gets all of it; `check` gets the application and the spec, and
// `expose` and `check_config` the application and the settings.
// [Never blocks. Any thread. `*workload` lives as long as the call.]
fleetcore_status fleetcore_call_workload(const struct fleetcore_call *call,
                                         const struct fleetcore_workload **workload,
                                         struct fleetcore_error **error);

// Says that the call will be answered later. What the callback returns is then ignored, and the call and the
// callback's arguments live until you call fleetcore_call_finish, which you must, even if the call is cancelled.
// Meanwhile it holds a worker and its time runs.
//
// It is FLEETCORE_STATUS_REENTRANT, and you must answer at once, where the engine's caller is waiting on this very
// thread: on the manual clock, and in a submission's `check` or a blocking open on the thread that serves the queue.
// [Never blocks. Only inside the callback, once.]
fleetcore_status fleetcore_call_defer(const struct fleetcore_call *call,
                                      struct fleetcore_error **error);

// Ends a deferred call with the fleetcore_outcome that its callback would have returned. Add the items and the
// message first. Afterwards the call is gone.
// [Never blocks. Any thread, once.]
fleetcore_status fleetcore_call_finish(const struct fleetcore_call *call,
                                       uint32_t outcome,
                                       struct fleetcore_error **error);

// The engine that calls. A worker's callback can start before fleetcore_engine_open has returned,
// and this waits for that. A journal's callback is refused, as is a cluster's `attach`.
// [Blocks until the engine has opened. Any thread. `*engine` lives as long as the call.]
fleetcore_status fleetcore_call_engine(const struct fleetcore_call *call,
                                       const struct fleetcore_engine **engine,
                                       struct fleetcore_error **error);

// How long the call may take in all, after which its outcome counts as unknown. It is 0 for a
// journal's callbacks, `check` and `attach`, which have no limit and are never cancelled.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_timeout(const struct fleetcore_call *call,
                                        uint64_t *timeout_ms,
                                        struct fleetcore_error **error);

// The journal epoch of the engine that calls, with which a provider can refuse a deposed engine.
// It is 0 where the time-out is.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_epoch(const struct fleetcore_call *call,
                                      uint64_t *epoch,
                                      struct fleetcore_error **error);

// Sleeps for `duration_ms`, which may be 0 for a mere test. It is FLEETCORE_STATUS_CANCELLED as
// soon as the call is: its time is up, its result is not wanted, or the engine is shutting down.
// [Blocks for up to `duration_ms`. Any thread.]
fleetcore_status fleetcore_call_sleep(const struct fleetcore_call *call,
                                      uint64_t duration_ms,
                                      struct fleetcore_error **error);

// Has `wake(context)` run once if the call is or gets cancelled. It never runs after the callback has
// returned, or if that has deferred the call, after it is finished; so `context` needs no destructor.
// `wake` runs on the cancelling thread, and may neither block nor call the library. With a queue it
// runs from there instead, like a callback, and may finish the call.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_on_cancel(const struct fleetcore_call *call,
                                          void (*wake)(uintptr_t context),
                                          uintptr_t context,
                                          struct fleetcore_error **error);

// Gives the reason for the failure that the callback is about to return.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_set_message(const struct fleetcore_call *call,
                                            const char *message,
                                            struct fleetcore_error **error);

// In a broker's `start`, shows a message in the machine's record.
// [Blocks while the engine's queue is full. Only the callback's own thread.]
fleetcore_status fleetcore_call_set_status(const struct fleetcore_call *call,
                                           const char *message,
                                           struct fleetcore_error **error);

// Adds an application to the answer.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_application(const struct fleetcore_call *call,
                                                const char *name,
                                                struct fleetcore_error **error);

// Queues reports, in order, without waiting for them to be stored. `reports` is a JSON array of
// `{"application": OBSERVATION}`, the whole present state of one; `{"trouble": REASON}`, when the
// cluster cannot be watched; and `"in_step"`, once every application has been reported, at first
// and after trouble; and `"watch_closed"`. The four functions below need no JSON. After shutdown it does nothing.
// If an item is wrong, the error names it, and the others but `"in_step"` are queued all the same.
// [Blocks while the engine's queue is full. Any thread.]
fleetcore_status fleetcore_cluster_reporter_report(const struct fleetcore_cluster_reporter *reporter,
                                                   const char *reports,
                                                   struct fleetcore_error **error);

// Reports the whole present state of one application. It replaces every earlier one.
// [Blocks while the engine's queue is full. Any thread.]
fleetcore_status fleetcore_cluster_reporter_observe(const struct fleetcore_cluster_reporter *reporter,
                                                    const struct fleetcore_observation *observation,
                                                    struct fleetcore_error **error);

// The cluster cannot be watched. Observations are stale until it is in step again.
// [Blocks while the engine's queue is full. Any thread.]
fleetcore_status fleetcore_cluster_reporter_report_trouble(const struct fleetcore_cluster_reporter *reporter,
                                                           const char *cause,
                                                           struct fleetcore_error **error);

// Every application that has objects has been reported. Say so after the first look, and when trouble ends.
// [Blocks while the engine's queue is full. Any thread.]
fleetcore_status fleetcore_cluster_reporter_report_in_step(const struct fleetcore_cluster_reporter *reporter,
                                                           struct fleetcore_error **error);

// A watch has closed, so that changes may have been missed. The worker ends under `on_error` = `stop`, and by
// default lists and ensures every application again.
// [Blocks while the engine's queue is full. Any thread.]
fleetcore_status fleetcore_cluster_reporter_report_watch_closed(const struct fleetcore_cluster_reporter *reporter,
                                                                struct fleetcore_error **error);

// The id that the fleet's objects carry.
// [Never blocks. Any thread. `*id` lives as long as the reporter.]
fleetcore_status fleetcore_cluster_reporter_fleet_id(const struct fleetcore_cluster_reporter *reporter,
                                                     const char **id,
                                                     struct fleetcore_error **error);

// The cluster's reports have ended for good. This fails the engine, which would otherwise act on stale
// reports.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_cluster_reporter_report_failure(const struct fleetcore_cluster_reporter *reporter,
                                                           const char *cause,
                                                           struct fleetcore_error **error);

// Adds an instance to the answer. Here and in every fleetcore_call_add_*, an item that is refused
// makes the callback's outcome UNKNOWN, whatever it returns.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_instance(const struct fleetcore_call *call,
                                             const struct fleetcore_instance *instance,
                                             struct fleetcore_error **error);

// Adds a zone to the answer.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_zone(const struct fleetcore_call *call,
                                         const char *name,
                                         bool available,
                                         struct fleetcore_error **error);

// Adds an instance type to the answer.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_instance_type(const struct fleetcore_call *call,
                                                  const struct fleetcore_instance_type *instance_type,
                                                  struct fleetcore_error **error);

// Adds an image to the answer.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_image(const struct fleetcore_call *call,
                                          const struct fleetcore_image *image,
                                          struct fleetcore_error **error);

// Answers with an agent.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_agent(const struct fleetcore_call *call,
                                          const struct fleetcore_agent *agent,
                                          struct fleetcore_error **error);

// Adds a problem with the job's or spec's field at `path`, such as `TaskGroups[0].Tasks[1].Driver`, or NULL.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_problem(const struct fleetcore_call *call,
                                            const char *path,
                                            const char *message,
                                            struct fleetcore_error **error);

// Adds a batch to the answer, as it was appended.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_batch(const struct fleetcore_call *call,
                                          uint64_t epoch,
                                          uint64_t number,
                                          const uint8_t *bytes,
                                          size_t length,
                                          struct fleetcore_error **error);

// Adds a task's output to the answer of a runner's `logs`, in all no more than the request's limit. `cursor` is
// where these bytes end, in words of your own, and comes back in the next request. With no output yet, add 0
// bytes, or else the request's cursor stays.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_log_chunk(const struct fleetcore_call *call,
                                              const uint8_t *data,
                                              size_t length,
                                              const char *cursor,
                                              struct fleetcore_error **error);

// Answers a catalog's `credentials`. With a NULL `nonce`, the engine makes one.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_credentials(const struct fleetcore_call *call,
                                                const char *password,
                                                const char *nonce,
                                                struct fleetcore_error **error);

// Answers `campaign` or `holder` with the journal's newest epoch, whether a bid took or renewed its lease,
// and if not the name of the engine that holds it. `leader` may be NULL.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_term(const struct fleetcore_call *call,
                                         uint64_t epoch,
                                         bool won,
                                         const char *leader,
                                         struct fleetcore_error **error);

// Queues reports, in order, without waiting for them to be stored. With a `delay_ms` they arrive
// that much later on the engine's clock, which suits the manual one. After shutdown it does nothing.
// [Blocks while the engine's queue is full. Any thread.]
fleetcore_status fleetcore_reporter_report(const struct fleetcore_reporter *reporter,
                                           const struct fleetcore_report *reports,
                                           size_t count,
                                           uint64_t delay_ms,
                                           struct fleetcore_error **error);

// For a runner that brings its own machines: these are all of them now. One that it reported before,
// even to an earlier engine, and now leaves out is removed. They need no heartbeats.
// [Blocks while the engine's queue is full. Any thread.]
fleetcore_status fleetcore_reporter_report_machines(const struct fleetcore_reporter *reporter,
                                                    const struct fleetcore_machine_report *machines,
                                                    size_t count,
                                                    struct fleetcore_error **error);

// Publishes a notice about a failure outside any call, such as a broken connection.
// [Blocks while the engine's queue is full. Any thread.]
fleetcore_status fleetcore_reporter_report_trouble(const struct fleetcore_reporter *reporter,
                                                   const char *cause,
                                                   struct fleetcore_error **error);

// This is all that the runner has of this fleet and has had no call about since it was attached. It may
// include allocations that the store knows: the engine tells which are strays, and calls `stop_stray`
// when one is to go. Each report replaces the last.
// [Blocks while the engine's queue is full. Any thread.]
fleetcore_status fleetcore_reporter_report_strays(const struct fleetcore_reporter *reporter,
                                                  const struct fleetcore_stray *found,
                                                  size_t count,
                                                  struct fleetcore_error **error);

// The runner can no longer follow its allocations. This fails the engine, which would otherwise act on
// stale reports.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_reporter_report_failure(const struct fleetcore_reporter *reporter,
                                                   const char *cause,
                                                   struct fleetcore_error **error);

// Renders a task's templates, and has `start` called when something that they read changes or appears.
// FLEETCORE_STATUS_INVALID means that a template is at fault, and should fail the task. After any other status,
// ask again later. A thread that may not block asks fleetcore_allocation_render instead.
// [Blocks for up to `call_timeout_ms`, or until the runner is detached. Any thread. Free `*result`:
// `rendering`.]
fleetcore_status fleetcore_reporter_render(const struct fleetcore_reporter *reporter,
                                           uint64_t allocation,
                                           const struct fleetcore_render_request *request,
                                           struct fleetcore_result **result,
                                           struct fleetcore_error **error);

// The id with which to mark what belongs to this fleet.
// [Never blocks. Any thread. `*id` lives as long as the reporter.]
fleetcore_status fleetcore_reporter_fleet_id(const struct fleetcore_reporter *reporter,
                                             const char **id,
                                             struct fleetcore_error **error);

// Whether the engine still has the lead under which it last attached the runner. Ask before changing
// anything outside a call, in `detach` too.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_reporter_is_leading(const struct fleetcore_reporter *reporter,
                                               bool *leading,
                                               struct fleetcore_error **error);

// Whether the fleet has had this allocation and it has ended, even if its record is gone. Nothing
// should run for it then. A store that was imported, or began empty under a given id or seed, gives an
// earlier store's ids again, and says no until it is declared complete.
// The thread that serves a journal from its queue cannot wait for this, and asks
// fleetcore_allocation_get instead.
// [Blocks for up to a second, as a query. Any other thread.]
fleetcore_status fleetcore_reporter_has_ended(const struct fleetcore_reporter *reporter,
                                              uint64_t allocation,
                                              bool *ended,
                                              struct fleetcore_error **error);

// Answers with a secret.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_call_add_secret(const struct fleetcore_call *call,
                                           const struct fleetcore_secret *secret,
                                           struct fleetcore_error **error);

// Makes a queue, for one engine.
// [Never blocks. Any thread. Free `*queue`.]
fleetcore_status fleetcore_queue_new(struct fleetcore_queue **queue, struct fleetcore_error **error);

// A descriptor that is readable while a callback waits. It also becomes so, until the queue is next served, when
// the engine has opened or shut down, and when a request without `wait->notify` has its answer. Do not read from it or close it.
// [Never blocks. Any thread. `*descriptor` lives as long as the queue.]
fleetcore_status fleetcore_queue_descriptor(const struct fleetcore_queue *queue,
                                            int *descriptor,
                                            struct fleetcore_error **error);

// Runs the callbacks that wait now, oldest first.
// [Blocks while they run. One thread at a time.]
fleetcore_status fleetcore_queue_serve(const struct fleetcore_queue *queue, struct fleetcore_error **error);

// Frees a queue. If its engine has not shut down, the calls that wait and all later ones fail, and `detach`
// and `destroy` run on a thread of the library's.
// [Never blocks. Any thread.]
void fleetcore_queue_free(struct fleetcore_queue *queue);

// Reads what is left in the file journal at `path`, which fleetcore_engine_open refuses as damaged,
// and changes nothing. The answer is a state for fleetcore_engine_import into a new journal, and a
// sentence for each thing that it lacks.
// [Blocks while the file is read. Any thread. Free `*result`: `text`, `texts`, `count`.]
fleetcore_status fleetcore_file_journal_recover(const char *path,
                                                struct fleetcore_result **result,
                                                struct fleetcore_error **error);

// Fills a pending result in, and returns its request's status, as often as it is asked. While
// there is no answer, that is FLEETCORE_STATUS_PENDING.
// [Never blocks. One thread at a time for each result.]
fleetcore_status fleetcore_result_take(struct fleetcore_result *result, struct fleetcore_error **error);

// Like fleetcore_result_take, but waits for the answer. After a time-out it can be called again.
// [Blocks as `wait` says. One thread at a time for each result.]
fleetcore_status fleetcore_result_wait(struct fleetcore_result *result,
                                       const struct fleetcore_wait *wait,
                                       struct fleetcore_error **error);

// The whole answer as JSON. A pending result must have been taken.
// [Never blocks. One thread at a time for each result. `*json` lives as long as the result.]
fleetcore_status fleetcore_result_json(const struct fleetcore_result *result,
                                       const char **json,
                                       struct fleetcore_error **error);

// Frees a result, before or after its engine. Freeing a pending one gives up a query or a wait,
// and does not undo a command.
// [Never blocks. Any thread.]
void fleetcore_result_free(struct fleetcore_result *result);

// Makes a cancel handle, which any number of calls on any engine may share.
// [Never blocks. Any thread. Free `*cancel`.]
fleetcore_status fleetcore_cancel_new(struct fleetcore_cancel **cancel, struct fleetcore_error **error);

// Wakes every call that waits with this handle, now and later.
// [Never blocks. Any thread, but not a signal handler.]
fleetcore_status fleetcore_cancel_fire(const struct fleetcore_cancel *cancel, struct fleetcore_error **error);

// Frees a cancel handle.
// [Never blocks. Any thread.]
void fleetcore_cancel_free(struct fleetcore_cancel *cancel);

// The instances that the simulated broker has, by id, whether or not listings show them. This and every other
// fleetcore_simulated_* is FLEETCORE_STATUS_DISABLED unless the configuration's `broker` is `simulated`.
// [Never blocks. Any thread. Free `*result`: `instances`, `count`.]
fleetcore_status fleetcore_simulated_instances(const struct fleetcore_engine *engine,
                                               struct fleetcore_result **result,
                                               struct fleetcore_error **error);

// Makes an instance exist as it is given, in place of any with its id.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_simulated_insert(const struct fleetcore_engine *engine,
                                            const struct fleetcore_instance *instance,
                                            struct fleetcore_error **error);

// Makes an instance vanish.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_simulated_destroy(const struct fleetcore_engine *engine,
                                             const char *id,
                                             struct fleetcore_error **error);

// Makes listings leave out the instances with these ids, and show all others.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_simulated_hide(const struct fleetcore_engine *engine,
                                          const char *const *ids,
                                          size_t count,
                                          struct fleetcore_error **error);

// Adds a zone, or changes whether it is available.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_simulated_set_zone(const struct fleetcore_engine *engine,
                                              const char *zone,
                                              bool available,
                                              struct fleetcore_error **error);

// Makes a zone run out of an instance type, or of every type if that is NULL.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_simulated_run_out(const struct fleetcore_engine *engine,
                                             const char *zone,
                                             const char *instance_type,
                                             struct fleetcore_error **error);

// Ends every shortage.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_simulated_restock(const struct fleetcore_engine *engine,
                                             struct fleetcore_error **error);

// Makes one more start fail with this fleetcore_outcome, having made nothing.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_simulated_fail_start(const struct fleetcore_engine *engine,
                                                uint32_t outcome,
                                                const char *message,
                                                struct fleetcore_error **error);

// Makes one more start create its instance and then answer UNKNOWN.
// [Never blocks. Any thread.]
fleetcore_status fleetcore_simulated_lose_reply(const struct fleetcore_engine *engine,
                                                struct fleetcore_error **error);

// The word for a fleetcore_check_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_check_status_word(uint32_t value);

// The word for a fleetcore_client_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_client_status_word(uint32_t value);

// The word for a fleetcore_deployment_mode; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_deployment_mode_word(uint32_t value);

// The word for a fleetcore_deployment_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_deployment_status_word(uint32_t value);

// The word for a fleetcore_desired_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_desired_status_word(uint32_t value);

// The word for a fleetcore_evaluation_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_evaluation_status_word(uint32_t value);

// The word for a fleetcore_event_kind; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_event_kind_word(uint32_t value);

// The word for a fleetcore_harvest; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_harvest_word(uint32_t value);

// The word for a fleetcore_health; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_health_word(uint32_t value);

// The word for a fleetcore_instance_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_instance_status_word(uint32_t value);

// The word for a fleetcore_job_outcome; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_job_outcome_word(uint32_t value);

// The word for a fleetcore_job_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_job_status_word(uint32_t value);

// The word for a fleetcore_job_type; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_job_type_word(uint32_t value);

// The word for a fleetcore_life; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_life_word(uint32_t value);

// The word for a fleetcore_log_level; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_log_level_word(uint32_t value);

// The word for a fleetcore_log_stream; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_log_stream_word(uint32_t value);

// The word for a fleetcore_machine_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_machine_status_word(uint32_t value);

// The word for a fleetcore_modification_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_modification_status_word(uint32_t value);

// The word for a fleetcore_notice_kind; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_notice_kind_word(uint32_t value);

// The word for a fleetcore_outcome; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_outcome_word(uint32_t value);

// The word for a fleetcore_readiness; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_readiness_word(uint32_t value);

// The word for a fleetcore_rebalance_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_rebalance_status_word(uint32_t value);

// The word for a fleetcore_spec_kind; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_spec_kind_word(uint32_t value);

// The word for a fleetcore_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_status_word(uint32_t value);

// The word for a fleetcore_status_value; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_status_value_word(uint32_t value);

// The word for a fleetcore_step_kind; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_step_kind_word(uint32_t value);

// The word for a fleetcore_task_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_task_status_word(uint32_t value);

// The word for a fleetcore_topic; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_topic_word(uint32_t value);

// The word for a fleetcore_verdict; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_verdict_word(uint32_t value);

// The word for a fleetcore_wave_status; empty for a number that is none.
// [Never blocks. Any thread. The text is static.]
const char *fleetcore_wave_status_word(uint32_t value);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FLEETCORE_H */
