// A host that supplies every table, and fails the test if a callback comes when none may.
#ifndef FFI_TESTS_HOST_H
#define FFI_TESTS_HOST_H

#include <pthread.h>
#include <stdatomic.h>

#include "test.h"

enum port { BROKER, RUNNER, JOURNAL, CATALOG, LOGGER, PORT_COUNT };

// Runs inside each callback, which is named like "broker.start". Some have no `call`.
typedef void host_hook(void *argument, const char *callback, const fleetcore_call *call);

struct host {
    fleetcore_ports ports;
    fleetcore_broker broker;
    fleetcore_runner runner;
    fleetcore_journal journal;
    fleetcore_catalog catalog;
    fleetcore_logger logger;

    host_hook *hook;
    void *argument;
    const fleetcore_reporter *reporter;
    const fleetcore_completer *completer;
    atomic_int running[PORT_COUNT], destroyed[PORT_COUNT];

    // Guards the rest: the broker's instances and the journal, which outlast an engine.
    pthread_mutex_t lock;
    struct instance *instances;
    struct batch *batches;
    uint64_t epoch, batch_count;
};

// The broker leaves the launch of this machine pending.
#define SLOW_MACHINE "slow"
#define MANUAL_CLOCK "{\"manual_clock\": true}"
#define FEW_THREADS "{\"workers\": 4, \"scoring_threads\": 1}"

// A job of one allocation, healthy once it runs. `update` adds members to its update block.
#define JOB_TEXT(id, update)                                                                       \
    "{\"ID\": \"" id "\", \"TaskGroups\": [{\"Name\": \"app\", \"Count\": 1, \"Update\": {" update \
    "\"HealthCheck\": \"task_states\", \"MinHealthyTime\": 0}, "                                   \
    "\"Tasks\": [{\"Name\": \"server\", \"Driver\": \"exec\"}]}]}"

// A job of any type, with further lines in the job, its group and its task.
#define JOB_HCL(id, type, job, group, task)                                        \
    "job \"" id "\" {\ntype = \"" type "\"\n" job "\ngroup \"app\" {\n" group "\n" \
    "task \"main\" {\ndriver = \"exec\"\n" task "\n}\n}\n}\n"

// A job that runs a script.
#define SHELL_JOB(id, group, task, script)                                                           \
    "job \"" id "\" {\nupdate { min_healthy_time = \"0s\" }\ngroup \"app\" {\n" group "\n"           \
    "task \"main\" {\ndriver = \"raw_exec\"\n" task "\nconfig {\ncommand = \"/bin/sh\"\n"            \
    "args = [\"-c\", \"" script "\"]\n}\n}\n}\n}\n"

extern const fleetcore_profile host_profile;

void host_init(struct host *host, host_hook *hook, void *argument);
// The tables, for one engine.
const fleetcore_ports *host_lend(struct host *host);
fleetcore_engine *host_open(struct host *host, const char *config);
// Whether every table has been destroyed.
bool host_is_released(struct host *host);
// Shuts the engine down, checks that this released the host, and frees it.
void host_close(struct host *host, fleetcore_engine *engine);
void host_free(struct host *host);

// A runner whose calls succeed at once, and that leaves its reporter in `*reporter`.
fleetcore_runner idle_runner(const fleetcore_reporter **reporter);

fleetcore_jobfile *read_job(const char *text);
void submit_job(const fleetcore_engine *engine, const char *text);
// Provisions a machine and submits the job `web`, which between them need most callbacks.
void start_rollout(const fleetcore_engine *engine);
// Waits until that job is deployed, on either clock.
void finish_rollout(const fleetcore_engine *engine);
// The value of a variable in a task's environment; empty if it has none.
const char *variable(const fleetcore_task *task, const char *name);
size_t thread_count(void);
size_t descriptor_count(void);

#endif
