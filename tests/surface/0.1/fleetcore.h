/* The header of release 0.1, without its comments. Do not edit. */
#ifndef FLEETCORE_H
#define FLEETCORE_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define FLEETCORE_VERSION "0.1.0"
#define FLEETCORE_VERSION_NUMBER 1000
enum fleetcore_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
 {
    FLEETCORE_STATUS_OK = 0,
    FLEETCORE_STATUS_INVALID = 1,
    FLEETCORE_STATUS_DOCUMENT = 2,
    FLEETCORE_STATUS_NOT_FOUND = 3,
    FLEETCORE_STATUS_CONFLICT = 4,
    FLEETCORE_STATUS_STALE = 5,
    FLEETCORE_STATUS_DISABLED = 6,
    FLEETCORE_STATUS_LIMIT = 7,
    FLEETCORE_STATUS_BUSY = 8,
    FLEETCORE_STATUS_CANCELLED = 9,
    FLEETCORE_STATUS_TIMED_OUT = 10,
    FLEETCORE_STATUS_SHUT_DOWN = 11,
    FLEETCORE_STATUS_REENTRANT = 12,
    FLEETCORE_STATUS_JOURNAL = 13,
    FLEETCORE_STATUS_NOT_LEADER = 14,
    FLEETCORE_STATUS_PROVIDER = 15,
    FLEETCORE_STATUS_FAILED = 16,
    FLEETCORE_STATUS_PANIC = 17,
    FLEETCORE_STATUS_PENDING = 18,
    FLEETCORE_STATUS_DENIED = 19,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_status fleetcore_status;
#else
typedef uint32_t fleetcore_status;
#endif
#endif
enum fleetcore_job_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_deployment_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_step_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
 {
    FLEETCORE_STEP_KIND_PENDING = 0,
    FLEETCORE_STEP_KIND_PERCENT = 1,
    FLEETCORE_STEP_KIND_BAKE = 2,
    FLEETCORE_STEP_KIND_ANALYSIS = 3,
    FLEETCORE_STEP_KIND_APPROVAL = 4,
    FLEETCORE_STEP_KIND_DONE = 5,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_step_kind fleetcore_step_kind;
#else
typedef uint32_t fleetcore_step_kind;
#endif
#endif
enum fleetcore_wave_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
 {
    FLEETCORE_WAVE_STATUS_PENDING = 0,
    FLEETCORE_WAVE_STATUS_ROLLING = 1,
    FLEETCORE_WAVE_STATUS_BAKING = 2,
    FLEETCORE_WAVE_STATUS_DONE = 3,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_wave_status fleetcore_wave_status;
#else
typedef uint32_t fleetcore_wave_status;
#endif
#endif
enum fleetcore_desired_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_client_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_health
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_evaluation_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_life
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_readiness
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
 {
    FLEETCORE_READINESS_PENDING = 0,
    FLEETCORE_READINESS_READY = 1,
    FLEETCORE_READINESS_DOWN = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_readiness fleetcore_readiness;
#else
typedef uint32_t fleetcore_readiness;
#endif
#endif
enum fleetcore_machine_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_instance_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_harvest
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_event_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
 {
    FLEETCORE_EVENT_KIND_OTHER = 0,
    FLEETCORE_EVENT_KIND_MACHINE = 1,
    FLEETCORE_EVENT_KIND_JOB = 2,
    FLEETCORE_EVENT_KIND_DEPLOYMENT = 3,
    FLEETCORE_EVENT_KIND_ALLOCATION = 4,
    FLEETCORE_EVENT_KIND_EVALUATION = 5,
    FLEETCORE_EVENT_KIND_REMOVED = 6,
    FLEETCORE_EVENT_KIND_NOTICE = 7,
    FLEETCORE_EVENT_KIND_LAGGED = 8,
    FLEETCORE_EVENT_KIND_COMPLETED = 9,
    FLEETCORE_EVENT_KIND_POOL = 10,
    FLEETCORE_EVENT_KIND_APPLICATION = 11,
    FLEETCORE_EVENT_KIND_UNIT = 12,
    FLEETCORE_EVENT_KIND_STORAGE = 13,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_event_kind fleetcore_event_kind;
#else
typedef uint32_t fleetcore_event_kind;
#endif
#endif
enum fleetcore_notice_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_notice_kind fleetcore_notice_kind;
#else
typedef uint32_t fleetcore_notice_kind;
#endif
#endif
enum fleetcore_deployment_mode
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
 {
    FLEETCORE_DEPLOYMENT_MODE_WORKLOAD = 0,
    FLEETCORE_DEPLOYMENT_MODE_OPERATOR = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_deployment_mode fleetcore_deployment_mode;
#else
typedef uint32_t fleetcore_deployment_mode;
#endif
#endif
enum fleetcore_status_value
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_log_level
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_check_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_outcome
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
 {
    FLEETCORE_OUTCOME_DONE = 0,
    FLEETCORE_OUTCOME_PENDING = 1,
    FLEETCORE_OUTCOME_FAILED = 2,
    FLEETCORE_OUTCOME_REJECTED = 3,
    FLEETCORE_OUTCOME_UNKNOWN = 4,
    FLEETCORE_OUTCOME_ZONE_INDEPENDENT = 5,
    FLEETCORE_OUTCOME_SHORTAGE = 6,
    FLEETCORE_OUTCOME_THROTTLED = 7,
    FLEETCORE_OUTCOME_INVALID_CREDENTIAL = 8,
    FLEETCORE_OUTCOME_FENCED = 9,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_outcome fleetcore_outcome;
#else
typedef uint32_t fleetcore_outcome;
#endif
#endif
enum fleetcore_spec_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
 {
    FLEETCORE_SPEC_KIND_POD = 0,
    FLEETCORE_SPEC_KIND_RAW = 1,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_spec_kind fleetcore_spec_kind;
#else
typedef uint32_t fleetcore_spec_kind;
#endif
#endif
enum fleetcore_task_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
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
#endif
#endif
enum fleetcore_topic
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
 {
    FLEETCORE_TOPIC_MACHINES = 1,
    FLEETCORE_TOPIC_JOBS = 2,
    FLEETCORE_TOPIC_DEPLOYMENTS = 3,
    FLEETCORE_TOPIC_ALLOCATIONS = 4,
    FLEETCORE_TOPIC_EVALUATIONS = 5,
    FLEETCORE_TOPIC_NOTICES = 6,
    FLEETCORE_TOPIC_POOLS = 7,
    FLEETCORE_TOPIC_APPLICATIONS = 8,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_topic fleetcore_topic;
#else
typedef uint32_t fleetcore_topic;
#endif
#endif
enum fleetcore_verdict
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif
 {
    FLEETCORE_VERDICT_WAIT = 0,
    FLEETCORE_VERDICT_PASS = 1,
    FLEETCORE_VERDICT_FAIL = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum fleetcore_verdict fleetcore_verdict;
#else
typedef uint32_t fleetcore_verdict;
#endif
#endif
typedef struct fleetcore_call fleetcore_call;
typedef struct fleetcore_cancel fleetcore_cancel;
typedef struct fleetcore_cluster_reporter fleetcore_cluster_reporter;
typedef struct fleetcore_completer fleetcore_completer;
typedef struct fleetcore_engine fleetcore_engine;
typedef struct fleetcore_facade fleetcore_facade;
typedef struct fleetcore_jobfile fleetcore_jobfile;
typedef struct fleetcore_reporter fleetcore_reporter;
typedef struct fleetcore_subscription fleetcore_subscription;
typedef struct fleetcore_commit {
    size_t size;
    uint64_t index;
    uint64_t evaluation;
    int64_t job_version;
    int64_t reverted_to;
} fleetcore_commit;
typedef struct fleetcore_shortfall {
    size_t size;
    const char *group;
    uint64_t job_version;
    uint32_t unplaced;
    const char *const *reasons;
    size_t reason_count;
} fleetcore_shortfall;
typedef struct fleetcore_job_summary {
    size_t size;
    const char *job_namespace;
    const char *id;
    uint64_t version;
    bool stable;
    bool stopped;
    fleetcore_job_status status;
    uint32_t allocations;
    uint64_t deployment;
    const struct fleetcore_shortfall *const *shortfalls;
    size_t shortfall_count;
    uint64_t create_index;
    uint64_t modify_index;
} fleetcore_job_summary;
typedef struct fleetcore_config_entry {
    size_t size;
    const char *key;
    const char *value;
    const char *const *items;
    size_t item_count;
} fleetcore_config_entry;
typedef struct fleetcore_pair {
    const char *key;
    const char *value;
} fleetcore_pair;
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
    const char *hook;
    bool sidecar;
} fleetcore_task;
typedef struct fleetcore_group {
    size_t size;
    const char *name;
    uint32_t count;
    uint32_t max_parallel;
    uint32_t canaries;
    uint32_t max_surge;
    const char *const *ports;
    size_t port_count;
    const struct fleetcore_task *const *tasks;
    size_t task_count;
} fleetcore_group;
typedef struct fleetcore_job {
    size_t size;
    const char *job_namespace;
    const char *id;
    uint32_t priority;
    const struct fleetcore_group *const *groups;
    size_t group_count;
} fleetcore_job;
typedef struct fleetcore_job_version {
    size_t size;
    uint64_t version;
    bool stable;
    bool stopped;
    uint64_t submitted_at;
    const struct fleetcore_job *job;
} fleetcore_job_version;
typedef struct fleetcore_step_progress {
    size_t size;
    uint32_t number;
    uint32_t total;
    fleetcore_step_kind kind;
    uint32_t traffic_percent;
    uint32_t target;
    uint64_t due_at;
    uint32_t passes;
    uint32_t failures;
    uint32_t waits;
    uint32_t errors;
    const char *reason;
} fleetcore_step_progress;
typedef struct fleetcore_wave_progress {
    size_t size;
    uint32_t number;
    uint32_t total;
    fleetcore_wave_status status;
    const char *value;
    uint64_t due_at;
} fleetcore_wave_progress;
typedef struct fleetcore_group_progress {
    size_t size;
    const char *name;
    bool auto_revert;
    bool auto_promote;
    bool promoted;
    uint64_t progress_deadline_ms;
    uint64_t progress_by;
    uint32_t desired_canaries;
    uint32_t desired_total;
    uint32_t placed_canaries;
    uint32_t placed;
    uint32_t healthy;
    uint32_t unhealthy;
    uint32_t max_surge;
    const char *const *waits_for;
    size_t waits_for_count;
    const struct fleetcore_step_progress *step;
    const struct fleetcore_wave_progress *wave;
    const char *shortfall;
    const char *description;
} fleetcore_group_progress;
typedef struct fleetcore_deployment {
    size_t size;
    uint64_t id;
    const char *job_namespace;
    const char *job;
    uint64_t job_version;
    fleetcore_deployment_status status;
    const char *description;
    bool needs_promotion;
    int64_t reverted_to;
    const struct fleetcore_group_progress *const *groups;
    size_t group_count;
    uint64_t created_at;
    uint64_t ended_at;
    uint64_t create_index;
    uint64_t modify_index;
} fleetcore_deployment;
typedef struct fleetcore_port {
    size_t size;
    const char *label;
    uint16_t value;
    uint16_t to;
} fleetcore_port;
typedef struct fleetcore_task_state {
    size_t size;
    const char *name;
    uint32_t status;
    uint32_t restarts;
    const char *message;
} fleetcore_task_state;
typedef struct fleetcore_check_state {
    size_t size;
    const char *name;
    uint32_t status;
    const char *message;
} fleetcore_check_state;
typedef struct fleetcore_allocation {
    size_t size;
    uint64_t id;
    const char *name;
    const char *job_namespace;
    const char *job;
    uint64_t job_version;
    const char *group;
    uint32_t index;
    const char *machine;
    const char *address;
    const struct fleetcore_port *const *ports;
    size_t port_count;
    uint64_t deployment;
    fleetcore_desired_status desired;
    const char *desired_description;
    fleetcore_client_status status;
    const char *message;
    bool live;
    fleetcore_health health;
    uint64_t health_at;
    bool canary;
    bool placed_as_canary;
    bool reschedule;
    bool migrate;
    uint32_t reschedules;
    uint64_t previous;
    uint64_t next;
    const struct fleetcore_task_state *const *tasks;
    size_t task_count;
    const struct fleetcore_check_state *const *checks;
    size_t check_count;
    uint64_t created_at;
    uint64_t create_index;
    uint64_t modify_index;
} fleetcore_allocation;
typedef struct fleetcore_check {
    size_t size;
    const char *name;
    const char *kind;
    const char *task;
    const char *port;
    const char *protocol;
    const char *method;
    const char *path;
    const struct fleetcore_pair *headers;
    size_t header_count;
    const char *body;
    const char *command;
    const char *const *args;
    size_t arg_count;
    uint64_t interval_ms;
    uint64_t timeout_ms;
} fleetcore_check;
typedef struct fleetcore_profile {
    size_t size;
    const char *json;
    const char *name;
    const char *address;
    const char *datacenter;
    const char *node_class;
    const char *pool;
    const struct fleetcore_pair *attributes;
    size_t attribute_count;
    const struct fleetcore_pair *meta;
    size_t meta_count;
    const char *const *drivers;
    size_t driver_count;
    uint64_t cpu_mhz;
    uint64_t memory_mib;
    uint64_t disk_mib;
    uint64_t reserved_cpu_mhz;
    uint64_t reserved_memory_mib;
    uint64_t reserved_disk_mib;
    const uint16_t *reserved_ports;
    size_t reserved_port_count;
    uint32_t cores;
    uint16_t min_dynamic_port;
    uint16_t max_dynamic_port;
} fleetcore_profile;
typedef struct fleetcore_assignment {
    size_t size;
    const struct fleetcore_allocation *allocation;
    const struct fleetcore_task *const *tasks;
    size_t task_count;
    const struct fleetcore_check *const *checks;
    size_t check_count;
    const struct fleetcore_profile *profile;
    const char *instance;
} fleetcore_assignment;
typedef struct fleetcore_evaluation {
    size_t size;
    uint64_t id;
    const char *job_namespace;
    const char *job;
    uint64_t deployment;
    uint32_t priority;
    const char *trigger;
    fleetcore_evaluation_status status;
    const char *description;
    uint64_t not_before;
    const struct fleetcore_shortfall *const *shortfalls;
    size_t shortfall_count;
    uint64_t seen_index;
    uint64_t create_index;
    uint64_t modify_index;
} fleetcore_evaluation;
typedef struct fleetcore_interface {
    size_t size;
    const char *name;
    const char *subnet;
    const char *const *addresses;
    size_t address_count;
} fleetcore_interface;
typedef struct fleetcore_instance {
    size_t size;
    const char *json;
    const char *id;
    const char *zone;
    const char *instance_type;
    const struct fleetcore_pair *tags;
    size_t tag_count;
    bool powered_off;
    const char *display_name;
    const struct fleetcore_profile *profile;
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
} fleetcore_instance;
typedef struct fleetcore_constraints {
    size_t size;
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
typedef struct fleetcore_provisioning {
    size_t size;
    fleetcore_machine_status status;
    fleetcore_instance_status instance_status;
    const char *message;
    bool transient;
    const struct fleetcore_instance *instance;
    const char *zone;
    const char *token;
    const char *nonce;
    const struct fleetcore_constraints *constraints;
    const char *const *unsupported;
    size_t unsupported_count;
} fleetcore_provisioning;
typedef struct fleetcore_machine {
    size_t size;
    const char *id;
    fleetcore_life life;
    fleetcore_readiness readiness;
    bool eligible;
    bool draining;
    uint64_t drain_deadline;
    const struct fleetcore_profile *profile;
    uint32_t allocations;
    uint64_t used_cpu_mhz;
    uint64_t used_memory_mib;
    uint64_t used_disk_mib;
    const struct fleetcore_provisioning *provisioning;
    uint64_t create_index;
    uint64_t modify_index;
} fleetcore_machine;
typedef struct fleetcore_replacement {
    size_t size;
    uint64_t job_version;
    uint32_t count;
    const char *const *forced_by;
    size_t forced_by_count;
} fleetcore_replacement;
typedef struct fleetcore_planned_wave {
    size_t size;
    const char *value;
    uint32_t count;
} fleetcore_planned_wave;
typedef struct fleetcore_group_changes {
    size_t size;
    const char *name;
    uint32_t create;
    uint32_t canaries;
    uint32_t update_in_place;
    uint32_t replace;
    uint32_t stop;
    const struct fleetcore_replacement *const *replacements;
    size_t replacement_count;
    uint32_t max_parallel;
    uint32_t max_surge;
    const char *const *waits_for;
    size_t waits_for_count;
    const struct fleetcore_step_progress *const *steps;
    size_t step_count;
    const struct fleetcore_planned_wave *const *waves;
    size_t wave_count;
} fleetcore_group_changes;
typedef struct fleetcore_dry_run {
    size_t size;
    uint64_t job_version;
    bool changed;
    const struct fleetcore_group_changes *const *groups;
    size_t group_count;
    const struct fleetcore_shortfall *const *shortfalls;
    size_t shortfall_count;
} fleetcore_dry_run;
typedef struct fleetcore_lease {
    size_t size;
    const struct fleetcore_evaluation *evaluation;
    uint64_t token;
    const struct fleetcore_job_version *job;
    const struct fleetcore_deployment *deployment;
    uint64_t index;
} fleetcore_lease;
typedef struct fleetcore_planned {
    size_t size;
    uint64_t index;
    uint64_t deployment;
    const uint64_t *allocations;
    size_t allocation_count;
} fleetcore_planned;
typedef struct fleetcore_zone_load {
    size_t size;
    const char *name;
    bool available;
    uint32_t machines;
} fleetcore_zone_load;
typedef struct fleetcore_provisioner_state {
    size_t size;
    fleetcore_harvest harvest;
    bool complete;
    uint32_t in_flight;
    const struct fleetcore_zone_load *const *zones;
    size_t zone_count;
    const char *failing;
    const char *suspended;
    const char *error;
} fleetcore_provisioner_state;
typedef struct fleetcore_leadership {
    size_t size;
    bool leading;
    const char *name;
    const char *leader;
    uint64_t epoch;
} fleetcore_leadership;
typedef struct fleetcore_sweep {
    size_t size;
    uint64_t listed_at;
    const struct fleetcore_instance *const *instances;
    size_t instance_count;
    const struct fleetcore_instance *const *too_young;
    size_t too_young_count;
    bool needs_confirmation;
} fleetcore_sweep;
typedef struct fleetcore_removed {
    size_t size;
    fleetcore_event_kind kind;
    uint64_t id;
    const char *name;
    const char *job_namespace;
} fleetcore_removed;
typedef struct fleetcore_notice {
    size_t size;
    fleetcore_notice_kind kind;
    const char *subject;
    const char *message;
} fleetcore_notice;
typedef struct fleetcore_pool {
    size_t size;
    const char *name;
    fleetcore_life life;
    uint32_t minimum;
    uint32_t maximum;
    uint32_t machines;
    uint32_t starting;
    uint32_t ready;
    uint32_t down;
    uint32_t leaving;
    uint32_t unplaced;
    const char *const *problems;
    size_t problem_count;
    uint64_t create_index;
    uint64_t modify_index;
} fleetcore_pool;
typedef struct fleetcore_service_state {
    size_t size;
    const char *provider_id;
    const char *const *addresses;
    size_t address_count;
} fleetcore_service_state;
typedef struct fleetcore_timed_status {
    size_t size;
    fleetcore_status_value value;
    const char *message;
    const char *data;
    uint64_t since;
} fleetcore_timed_status;
typedef struct fleetcore_application {
    size_t size;
    const char *name;
    uint64_t incarnation;
    fleetcore_life life;
    fleetcore_deployment_mode mode;
    uint32_t scale;
    bool scale_protected;
    uint64_t generation;
    uint64_t modified_version;
    bool exposed;
    bool has_resources;
    const struct fleetcore_service_state *service;
    const struct fleetcore_timed_status *status;
    uint64_t modify_index;
} fleetcore_application;
typedef struct fleetcore_unit {
    size_t size;
    const char *name;
    const char *application;
    fleetcore_life life;
    const char *provider_id;
    const char *address;
    const char *const *ports;
    size_t port_count;
    const struct fleetcore_timed_status *agent_status;
    const struct fleetcore_timed_status *container_status;
    uint64_t modify_index;
} fleetcore_unit;
typedef struct fleetcore_storage_filesystem {
    size_t size;
    const char *provider_id;
    uint64_t size_mib;
    const char *mount_point;
    bool read_only;
    const struct fleetcore_timed_status *status;
} fleetcore_storage_filesystem;
typedef struct fleetcore_storage_volume {
    size_t size;
    const char *provider_id;
    uint64_t size_mib;
    bool persistent;
    bool read_only;
    const struct fleetcore_timed_status *status;
} fleetcore_storage_volume;
typedef struct fleetcore_storage {
    size_t size;
    const char *name;
    const char *application;
    const char *owner;
    const struct fleetcore_storage_filesystem *filesystem;
    const struct fleetcore_storage_volume *volume;
    uint64_t modify_index;
} fleetcore_storage;
typedef struct fleetcore_event {
    size_t size;
    const void *internal;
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
} fleetcore_event;
typedef struct fleetcore_result {
    size_t size;
    const void *internal;
    bool pending;
    bool stale;
    uint64_t ticket;
    uint64_t index;
    size_t count;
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
} fleetcore_result;
typedef struct fleetcore_problem {
    size_t size;
    const char *path;
    const char *message;
    const char *file;
    uint32_t line;
    uint32_t column;
} fleetcore_problem;
typedef struct fleetcore_error {
    size_t size;
    const void *internal;
    fleetcore_status status;
    const char *message;
    const struct fleetcore_problem *const *problems;
    size_t problem_count;
} fleetcore_error;
typedef struct fleetcore_report {
    size_t size;
    const char *json;
    uint64_t allocation;
    uint32_t status;
    uint32_t health;
    const char *message;
    const struct fleetcore_task_state *tasks;
    size_t task_count;
    const struct fleetcore_check_state *checks;
    size_t check_count;
} fleetcore_report;
typedef struct fleetcore_wait {
    size_t size;
    uint64_t timeout_ms;
    const struct fleetcore_cancel *cancel;
    bool nonblocking;
    const struct fleetcore_subscription *notify;
    uint64_t ticket;
} fleetcore_wait;
typedef struct fleetcore_filter {
    size_t size;
    const char *json;
    const char *job_namespace;
    const char *job;
    const char *prefix;
    const char *group;
    const char *machine;
    uint64_t deployment;
    const char *status;
    bool active;
    uint64_t after;
    size_t limit;
} fleetcore_filter;
typedef struct fleetcore_planned_group {
    size_t size;
    const char *name;
    uint32_t desired_total;
    uint32_t desired_canaries;
} fleetcore_planned_group;
typedef struct fleetcore_placement {
    size_t size;
    const char *group;
    uint32_t index;
    const char *machine;
    bool canary;
    uint64_t replaces;
    bool has_job_version;
    uint64_t job_version;
    const uint16_t *ports;
    size_t port_count;
} fleetcore_placement;
typedef struct fleetcore_plan {
    size_t size;
    const char *json;
    uint64_t evaluation;
    uint64_t token;
    const struct fleetcore_planned_group *groups;
    size_t group_count;
    const uint64_t *stop;
    size_t stop_count;
    const uint64_t *update;
    size_t update_count;
    const struct fleetcore_placement *place;
    size_t place_count;
    const char *const *blocked;
    size_t blocked_count;
    bool finished;
} fleetcore_plan;
typedef struct fleetcore_registration {
    size_t size;
    const char *machine;
    const struct fleetcore_profile *profile;
} fleetcore_registration;
typedef struct fleetcore_pool_spec {
    size_t size;
    const char *json;
    const char *name;
    uint32_t minimum;
    uint32_t maximum;
    const char *constraints;
    const char *const *zones;
    size_t zone_count;
    const char *base;
    uint64_t ready_timeout_ms;
    uint64_t idle_time_ms;
} fleetcore_pool_spec;
typedef struct fleetcore_machine_spec {
    size_t size;
    const char *json;
    const char *id;
    const char *constraints;
    const char *const *instance_types;
    size_t instance_type_count;
    const char *placement;
    const char *base;
    const struct fleetcore_pair *tags;
    size_t tag_count;
    const char *const *groups;
    size_t group_count;
    bool controller;
    bool keep_instance;
    const struct fleetcore_instance *instance;
    const char *token;
    const char *zone;
    bool in_flight;
    const char *password;
    const char *nonce;
} fleetcore_machine_spec;
typedef struct fleetcore_instance_type {
    size_t size;
    const char *json;
    const char *name;
    const char *arch;
    uint64_t cores;
    uint64_t cpu_mhz;
    uint64_t cpu_power;
    uint64_t memory_mib;
    uint64_t root_disk_mib;
    const char *virt_type;
    const char *const *tags;
    size_t tag_count;
    uint64_t cost;
    bool deprecated;
    const char *const *zones;
    size_t zone_count;
} fleetcore_instance_type;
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
typedef struct fleetcore_agent {
    size_t size;
    const char *json;
    const char *version;
    const char *url;
    const char *sha256;
} fleetcore_agent;
typedef struct fleetcore_subnet {
    size_t size;
    const char *space;
    const char *id;
    const char *const *zones;
    size_t zone_count;
} fleetcore_subnet;
typedef struct fleetcore_launch {
    size_t size;
    const char *fleet;
    const char *machine;
    const char *token;
    const char *zone;
    const struct fleetcore_pair *tags;
    size_t tag_count;
    const struct fleetcore_constraints *constraints;
    const char *placement;
    const char *base;
    bool controller;
    const struct fleetcore_instance_type *instance_type;
    const struct fleetcore_image *image;
    const struct fleetcore_agent *agent;
    const struct fleetcore_subnet *const *subnets;
    size_t subnet_count;
    const char *password;
    const char *nonce;
} fleetcore_launch;
typedef struct fleetcore_broker {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    uint32_t (*start)(uintptr_t context, const struct fleetcore_call *call, const struct fleetcore_launch *launch);
    uint32_t (*stop)(uintptr_t context, const struct fleetcore_call *call, const char *const *ids, size_t count);
    uint32_t (*list)(uintptr_t context, const struct fleetcore_call *call, const char *fleet, const char *const *ids, size_t count);
    uint32_t (*zones)(uintptr_t context, const struct fleetcore_call *call);
    uint32_t (*instance_zones)(uintptr_t context, const struct fleetcore_call *call, const char *const *ids, size_t count);
    uint32_t (*derive_zones)(uintptr_t context, const struct fleetcore_call *call, const struct fleetcore_launch *launch);
    uint32_t (*instance_types)(uintptr_t context, const struct fleetcore_call *call);
    void (*attach)(uintptr_t context, const struct fleetcore_completer *completer);
    void (*detach)(uintptr_t context);
    const char *region;
    const char *constraint_rules;
    const struct fleetcore_profile *usual_profile;
} fleetcore_broker;
typedef struct fleetcore_runner {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    uint32_t (*start)(uintptr_t context, const struct fleetcore_call *call, const struct fleetcore_assignment *assignment);
    uint32_t (*stop)(uintptr_t context, const struct fleetcore_call *call, const struct fleetcore_assignment *assignment);
    uint32_t (*check)(uintptr_t context, const struct fleetcore_call *call, const struct fleetcore_job *job);
    void (*attach)(uintptr_t context, const struct fleetcore_reporter *reporter);
    void (*detach)(uintptr_t context);
} fleetcore_runner;
typedef struct fleetcore_bid {
    size_t size;
    const char *name;
    uint64_t epoch;
    uint64_t lease_ms;
    uint64_t now;
} fleetcore_bid;
typedef struct fleetcore_journal {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    uint32_t (*claim)(uintptr_t context, const struct fleetcore_call *call, uint64_t *epoch, uint64_t *number);
    uint32_t (*head)(uintptr_t context, const struct fleetcore_call *call, uint64_t *epoch, uint64_t *number);
    uint32_t (*read)(uintptr_t context, const struct fleetcore_call *call, uint64_t from);
    uint32_t (*append)(uintptr_t context, const struct fleetcore_call *call, uint64_t epoch, uint64_t number, const uint8_t *bytes, size_t length);
    uint32_t (*trim)(uintptr_t context, const struct fleetcore_call *call, uint64_t epoch, uint64_t before);
    uint32_t (*campaign)(uintptr_t context, const struct fleetcore_call *call, const struct fleetcore_bid *bid);
    uint32_t (*resign)(uintptr_t context, const struct fleetcore_call *call, uint64_t epoch);
} fleetcore_journal;
typedef struct fleetcore_wanted {
    size_t size;
    const char *base;
    const char *arch;
    const char *region;
    const char *stream;
    const char *agent_version;
} fleetcore_wanted;
typedef struct fleetcore_catalog {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    uint32_t (*images)(uintptr_t context, const struct fleetcore_call *call, const struct fleetcore_wanted *wanted);
    uint32_t (*agent)(uintptr_t context, const struct fleetcore_call *call, const struct fleetcore_wanted *wanted);
} fleetcore_catalog;
typedef struct fleetcore_logger {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    void (*log)(uintptr_t context, fleetcore_log_level level, const char *message);
} fleetcore_logger;
typedef struct fleetcore_credential_provider {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    uint32_t (*credentials)(uintptr_t context, const struct fleetcore_call *call);
} fleetcore_credential_provider;
typedef struct fleetcore_cluster {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    uint32_t (*attach)(uintptr_t context, const struct fleetcore_call *call, const char *owner, const struct fleetcore_cluster_reporter *reporter);
    uint32_t (*ensure)(uintptr_t context, const struct fleetcore_call *call, const char *application, uint32_t scale);
    uint32_t (*expose)(uintptr_t context, const struct fleetcore_call *call, const char *application);
    uint32_t (*unexpose)(uintptr_t context, const struct fleetcore_call *call, const char *application);
    uint32_t (*remove)(uintptr_t context, const struct fleetcore_call *call, const char *application);
    uint32_t (*annotate)(uintptr_t context, const struct fleetcore_call *call, const char *application, const char *pod, const char *unit);
    uint32_t (*applications)(uintptr_t context, const struct fleetcore_call *call);
    uint32_t (*check)(uintptr_t context, const struct fleetcore_call *call, const char *application);
    void (*detach)(uintptr_t context);
} fleetcore_cluster;
typedef struct fleetcore_inquiry {
    size_t size;
    const char *name;
    const struct fleetcore_pair *args;
    size_t arg_count;
    uint64_t deployment;
    const char *job_namespace;
    const char *job;
    uint64_t job_version;
    const char *group;
    const struct fleetcore_step_progress *step;
    const struct fleetcore_allocation *const *old_allocations;
    size_t old_count;
    const struct fleetcore_allocation *const *new_allocations;
    size_t new_count;
} fleetcore_inquiry;
typedef struct fleetcore_analyzer {
    size_t size;
    uintptr_t context;
    void (*destroy)(uintptr_t context);
    uint32_t (*analyze)(uintptr_t context, const struct fleetcore_call *call, const struct fleetcore_inquiry *inquiry);
} fleetcore_analyzer;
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
} fleetcore_ports;
typedef struct fleetcore_interest {
    size_t size;
    const char *json;
    const uint32_t *topics;
    size_t topic_count;
    const char *job_namespace;
    const char *job;
    const char *machine;
    bool has_since;
    uint64_t since;
    size_t capacity;
} fleetcore_interest;
typedef struct fleetcore_variable_file {
    size_t size;
    const char *path;
    const char *text;
} fleetcore_variable_file;
typedef struct fleetcore_job_source {
    size_t size;
    const char *path;
    const char *text;
    const char *folder;
    const struct fleetcore_pair *variables;
    size_t variable_count;
    const struct fleetcore_variable_file *variable_files;
    size_t variable_file_count;
    const char *const *environment;
    size_t environment_count;
} fleetcore_job_source;
typedef struct fleetcore_machine_report {
    size_t size;
    const char *machine;
    const struct fleetcore_profile *profile;
    bool closed;
    bool down;
} fleetcore_machine_report;
#ifdef __cplusplus
extern "C" {
#endif
fleetcore_status fleetcore_bootstrap_deploy(const char *kubernetes, const char *request, void (*progress)(uintptr_t context, const char *step, const char *message), uintptr_t context, const struct fleetcore_cancel *cancel, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_bootstrap_find(const char *kubernetes, const char *owner, const struct fleetcore_cancel *cancel, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_bootstrap_destroy(const char *kubernetes, const char *name, const char *owner, uint64_t timeout_ms, const struct fleetcore_cancel *cancel, struct fleetcore_error **error);
fleetcore_status fleetcore_allocation_report(const struct fleetcore_engine *engine, const struct fleetcore_report *reports, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_allocation_replace(const struct fleetcore_engine *engine, uint64_t allocation, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_allocation_get(const struct fleetcore_engine *engine, uint64_t allocation, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_allocation_assignment(const struct fleetcore_engine *engine, uint64_t allocation, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_allocation_list(const struct fleetcore_engine *engine, const struct fleetcore_filter *filter, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_deploy(const struct fleetcore_engine *engine, const char *definition, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_set_spec(const struct fleetcore_engine *engine, const char *name, uint32_t kind, const char *spec, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_update(const struct fleetcore_engine *engine, const char *name, const char *update, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_scale(const struct fleetcore_engine *engine, const char *name, int64_t scale, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_configure(const struct fleetcore_engine *engine, const char *name, const char *changes, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_expose(const struct fleetcore_engine *engine, const char *name, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_unexpose(const struct fleetcore_engine *engine, const char *name, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_set_life(const struct fleetcore_engine *engine, const char *name, uint32_t life, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_remove(const struct fleetcore_engine *engine, const char *name, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_forget_storage(const struct fleetcore_engine *engine, const char *storage, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_get(const struct fleetcore_engine *engine, const char *name, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_list(const struct fleetcore_engine *engine, const struct fleetcore_filter *filter, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_config(const struct fleetcore_engine *engine, const char *name, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_units(const struct fleetcore_engine *engine, const char *name, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_application_storage(const struct fleetcore_engine *engine, const char *name, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_set_health(const struct fleetcore_engine *engine, uint64_t deployment, const uint64_t *healthy, size_t healthy_count, const uint64_t *unhealthy, size_t unhealthy_count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_promote(const struct fleetcore_engine *engine, uint64_t deployment, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_promote_fully(const struct fleetcore_engine *engine, uint64_t deployment, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_promote_groups(const struct fleetcore_engine *engine, uint64_t deployment, const char *const *groups, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_pause(const struct fleetcore_engine *engine, uint64_t deployment, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_resume(const struct fleetcore_engine *engine, uint64_t deployment, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_fail(const struct fleetcore_engine *engine, uint64_t deployment, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_get(const struct fleetcore_engine *engine, uint64_t deployment, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_list(const struct fleetcore_engine *engine, const struct fleetcore_filter *filter, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_wait(const struct fleetcore_engine *engine, uint64_t deployment, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_enable_watcher(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_disable_watcher(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_deployment_watched(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_engine_metrics(const struct fleetcore_engine *engine, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_engine_leadership(const struct fleetcore_engine *engine, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_engine_export(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_engine_set_workers(const struct fleetcore_engine *engine, size_t workers, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_evaluation_take(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_evaluation_try_take(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_evaluation_answer(const struct fleetcore_engine *engine, const struct fleetcore_plan *plan, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_evaluation_release(const struct fleetcore_engine *engine, uint64_t evaluation, uint64_t token, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_evaluation_get(const struct fleetcore_engine *engine, uint64_t evaluation, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_evaluation_list(const struct fleetcore_engine *engine, const struct fleetcore_filter *filter, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_open(const struct fleetcore_engine *engine, bool controller, struct fleetcore_facade **facade, struct fleetcore_error **error);
void fleetcore_facade_free(struct fleetcore_facade *facade);
fleetcore_status fleetcore_facade_watch_applications(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_watch_spec(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *const *tags, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_watch_scale(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *const *tags, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_watch_trust_hash(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *const *tags, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_next(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *watcher, uint64_t number, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_stop_watcher(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *watcher, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_life(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *const *tags, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_scale(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *const *tags, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_config(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *const *tags, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_deployment_mode(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *const *tags, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_provisioning_info(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *const *tags, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_set_operator_status(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *reports, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_clear_resources(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *const *tags, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_update_service(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *reports, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_update_units(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *reports, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_add_units(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *units, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_facade_remove_units(const struct fleetcore_engine *engine, const struct fleetcore_facade *facade, const char *const *tags, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_submit(const struct fleetcore_engine *engine, const struct fleetcore_jobfile *file, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_submit_all(const struct fleetcore_engine *engine, const struct fleetcore_jobfile *const *files, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_dry_run(const struct fleetcore_engine *engine, const struct fleetcore_jobfile *file, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_evaluate(const struct fleetcore_engine *engine, const char *job_namespace, const char *job, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_stop(const struct fleetcore_engine *engine, const char *job_namespace, const char *job, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_purge(const struct fleetcore_engine *engine, const char *job_namespace, const char *job, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_scale(const struct fleetcore_engine *engine, const char *job_namespace, const char *job, const char *group, uint32_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_revert(const struct fleetcore_engine *engine, const char *job_namespace, const char *job, uint64_t version, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_set_stable(const struct fleetcore_engine *engine, const char *job_namespace, const char *job, uint64_t version, bool stable, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_get(const struct fleetcore_engine *engine, const char *job_namespace, const char *job, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_versions(const struct fleetcore_engine *engine, const char *job_namespace, const char *job, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_list(const struct fleetcore_engine *engine, const struct fleetcore_filter *filter, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_job_wait(const struct fleetcore_engine *engine, const char *job_namespace, const char *job, uint64_t version, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_machine_register(const struct fleetcore_engine *engine, const char *machine, const struct fleetcore_profile *profile, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_machine_register_all(const struct fleetcore_engine *engine, const struct fleetcore_registration *machines, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_machine_heartbeat(const struct fleetcore_engine *engine, const char *const *machines, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_machine_set_down(const struct fleetcore_engine *engine, const char *machine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_machine_cordon(const struct fleetcore_engine *engine, const char *machine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_machine_uncordon(const struct fleetcore_engine *engine, const char *machine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_machine_drain(const struct fleetcore_engine *engine, const char *machine, int64_t deadline_ms, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_machine_remove(const struct fleetcore_engine *engine, const char *machine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_machine_get(const struct fleetcore_engine *engine, const char *machine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_machine_list(const struct fleetcore_engine *engine, const struct fleetcore_filter *filter, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_machine_assignments(const struct fleetcore_engine *engine, const char *machine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_pool_set(const struct fleetcore_engine *engine, const struct fleetcore_pool_spec *spec, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_pool_remove(const struct fleetcore_engine *engine, const char *pool, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_pool_get(const struct fleetcore_engine *engine, const char *pool, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_pool_list(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_add(const struct fleetcore_engine *engine, const struct fleetcore_machine_spec *specs, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_remove(const struct fleetcore_engine *engine, const char *const *machines, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_set_keep_instance(const struct fleetcore_engine *engine, const char *machine, bool keep, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_retry(const struct fleetcore_engine *engine, const char *machine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_complete(const struct fleetcore_engine *engine, const char *token, uint32_t outcome, const struct fleetcore_instance *instance, const char *message, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_authenticate(const struct fleetcore_engine *engine, const char *machine, const char *password, const char *nonce, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_set_harvest(const struct fleetcore_engine *engine, uint32_t harvest, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_declare_complete(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_preview_sweep(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_confirm_sweep(const struct fleetcore_engine *engine, const char *const *instances, size_t count, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_resync(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_resume(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_provisioner_status(const struct fleetcore_engine *engine, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_constraints_validate(const char *rules, const char *text, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_constraints_merge(const char *rules, const char *text, const char *fallback, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_constraints_match(const char *types, const char *region, const char *text, struct fleetcore_result **result, struct fleetcore_error **error);
const char *fleetcore_version(void);
uint32_t fleetcore_version_number(void);
fleetcore_status fleetcore_log_to_stderr(uint32_t level, struct fleetcore_error **error);
fleetcore_status fleetcore_engine_open(const char *config, const struct fleetcore_ports *ports, struct fleetcore_engine **engine, struct fleetcore_error **error);
fleetcore_status fleetcore_engine_import(const char *config, const struct fleetcore_ports *ports, const char *state, struct fleetcore_engine **engine, struct fleetcore_error **error);
fleetcore_status fleetcore_engine_shutdown(const struct fleetcore_engine *engine, uint64_t timeout_ms, struct fleetcore_error **error);
void fleetcore_engine_free(struct fleetcore_engine *engine);
fleetcore_status fleetcore_engine_fleet_id(const struct fleetcore_engine *engine, const char **id, struct fleetcore_error **error);
fleetcore_status fleetcore_engine_now(const struct fleetcore_engine *engine, uint64_t *now, struct fleetcore_error **error);
fleetcore_status fleetcore_engine_advance(const struct fleetcore_engine *engine, uint64_t duration_ms, struct fleetcore_error **error);
void fleetcore_error_free(struct fleetcore_error *error);
fleetcore_status fleetcore_subscription_open(const struct fleetcore_engine *engine, const struct fleetcore_interest *interest, const struct fleetcore_wait *wait, struct fleetcore_subscription **subscription, struct fleetcore_error **error);
fleetcore_status fleetcore_subscription_request(const struct fleetcore_engine *engine, const struct fleetcore_interest *interest, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_subscription_next(const struct fleetcore_subscription *subscription, const struct fleetcore_wait *wait, struct fleetcore_event **event, struct fleetcore_error **error);
fleetcore_status fleetcore_subscription_try_next(const struct fleetcore_subscription *subscription, struct fleetcore_event **event, struct fleetcore_error **error);
fleetcore_status fleetcore_subscription_descriptor(const struct fleetcore_subscription *subscription, int *descriptor, struct fleetcore_error **error);
fleetcore_status fleetcore_subscription_close(const struct fleetcore_subscription *subscription, struct fleetcore_error **error);
void fleetcore_subscription_free(struct fleetcore_subscription *subscription);
fleetcore_status fleetcore_event_json(const struct fleetcore_event *event, const char **json, struct fleetcore_error **error);
void fleetcore_event_free(struct fleetcore_event *event);
fleetcore_status fleetcore_engine_changes(const struct fleetcore_engine *engine, uint64_t since, size_t limit, const struct fleetcore_wait *wait, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_jobfile_read(const struct fleetcore_job_source *source, struct fleetcore_jobfile **file, struct fleetcore_error **error);
fleetcore_status fleetcore_jobfile_build(const char *json, struct fleetcore_jobfile **file, struct fleetcore_error **error);
fleetcore_status fleetcore_jobfile_resolved_json(const struct fleetcore_jobfile *file, const char **json, struct fleetcore_error **error);
fleetcore_status fleetcore_jobfile_validate(const struct fleetcore_jobfile *file, const struct fleetcore_job **job, struct fleetcore_error **error);
fleetcore_status fleetcore_jobfile_json(const struct fleetcore_jobfile *file, const char **json, struct fleetcore_error **error);
void fleetcore_jobfile_free(struct fleetcore_jobfile *file);
fleetcore_status fleetcore_constraints_parse(const char *text, struct fleetcore_result **result, struct fleetcore_error **error);
fleetcore_status fleetcore_call_add_verdict(const struct fleetcore_call *call, uint32_t verdict, const char *reason, struct fleetcore_error **error);
fleetcore_status fleetcore_call_add_aws_credentials(const struct fleetcore_call *call, const char *access_key_id, const char *secret_access_key, const char *session_token, uint64_t expires_at, struct fleetcore_error **error);
fleetcore_status fleetcore_completer_complete(const struct fleetcore_completer *completer, const char *token, uint32_t outcome, const struct fleetcore_instance *instance, const char *message, uint64_t delay_ms, struct fleetcore_error **error);
fleetcore_status fleetcore_call_json(const struct fleetcore_call *call, const char **json, struct fleetcore_error **error);
fleetcore_status fleetcore_call_engine(const struct fleetcore_call *call, const struct fleetcore_engine **engine, struct fleetcore_error **error);
fleetcore_status fleetcore_call_timeout(const struct fleetcore_call *call, uint64_t *timeout_ms, struct fleetcore_error **error);
fleetcore_status fleetcore_call_epoch(const struct fleetcore_call *call, uint64_t *epoch, struct fleetcore_error **error);
fleetcore_status fleetcore_call_sleep(const struct fleetcore_call *call, uint64_t duration_ms, struct fleetcore_error **error);
fleetcore_status fleetcore_call_on_cancel(const struct fleetcore_call *call, void (*wake)(uintptr_t context), uintptr_t context, struct fleetcore_error **error);
fleetcore_status fleetcore_call_set_message(const struct fleetcore_call *call, const char *message, struct fleetcore_error **error);
fleetcore_status fleetcore_call_set_status(const struct fleetcore_call *call, const char *message, struct fleetcore_error **error);
fleetcore_status fleetcore_call_add_instance(const struct fleetcore_call *call, const struct fleetcore_instance *instance, struct fleetcore_error **error);
fleetcore_status fleetcore_call_add_zone(const struct fleetcore_call *call, const char *name, bool available, struct fleetcore_error **error);
fleetcore_status fleetcore_call_add_instance_type(const struct fleetcore_call *call, const struct fleetcore_instance_type *instance_type, struct fleetcore_error **error);
fleetcore_status fleetcore_call_add_image(const struct fleetcore_call *call, const struct fleetcore_image *image, struct fleetcore_error **error);
fleetcore_status fleetcore_call_add_agent(const struct fleetcore_call *call, const struct fleetcore_agent *agent, struct fleetcore_error **error);
fleetcore_status fleetcore_call_add_problem(const struct fleetcore_call *call, const char *path, const char *message, struct fleetcore_error **error);
fleetcore_status fleetcore_call_add_batch(const struct fleetcore_call *call, uint64_t epoch, uint64_t number, const uint8_t *bytes, size_t length, struct fleetcore_error **error);
fleetcore_status fleetcore_call_add_application(const struct fleetcore_call *call, const char *name, struct fleetcore_error **error);
fleetcore_status fleetcore_cluster_reporter_report(const struct fleetcore_cluster_reporter *reporter, const char *reports, struct fleetcore_error **error);
fleetcore_status fleetcore_call_add_term(const struct fleetcore_call *call, uint64_t epoch, bool won, const char *leader, struct fleetcore_error **error);
fleetcore_status fleetcore_reporter_report(const struct fleetcore_reporter *reporter, const struct fleetcore_report *reports, size_t count, uint64_t delay_ms, struct fleetcore_error **error);
fleetcore_status fleetcore_reporter_report_machines(const struct fleetcore_reporter *reporter, const struct fleetcore_machine_report *machines, size_t count, struct fleetcore_error **error);
fleetcore_status fleetcore_reporter_report_trouble(const struct fleetcore_reporter *reporter, const char *cause, struct fleetcore_error **error);
fleetcore_status fleetcore_reporter_fleet_id(const struct fleetcore_reporter *reporter, const char **id, struct fleetcore_error **error);
fleetcore_status fleetcore_reporter_is_leading(const struct fleetcore_reporter *reporter, bool *leading, struct fleetcore_error **error);
fleetcore_status fleetcore_reporter_has_ended(const struct fleetcore_reporter *reporter, uint64_t allocation, bool *ended, struct fleetcore_error **error);
fleetcore_status fleetcore_result_take(struct fleetcore_result *result, struct fleetcore_error **error);
fleetcore_status fleetcore_result_wait(struct fleetcore_result *result, const struct fleetcore_wait *wait, struct fleetcore_error **error);
fleetcore_status fleetcore_result_json(const struct fleetcore_result *result, const char **json, struct fleetcore_error **error);
void fleetcore_result_free(struct fleetcore_result *result);
fleetcore_status fleetcore_cancel_new(struct fleetcore_cancel **cancel, struct fleetcore_error **error);
fleetcore_status fleetcore_cancel_fire(const struct fleetcore_cancel *cancel, struct fleetcore_error **error);
void fleetcore_cancel_free(struct fleetcore_cancel *cancel);
#ifdef __cplusplus
}
#endif
#endif
