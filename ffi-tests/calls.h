// The table of every exported function, and the world that its rows are called in.
#ifndef FFI_TESTS_CALLS_H
#define FFI_TESTS_CALLS_H

#include "host.h"

// An engine with one of everything. The host is its scheduler.
struct world {
    struct host host;
    fleetcore_engine *engine;
    // The job `web` has an active deployment, with one healthy canary on the machine `own`.
    fleetcore_jobfile *file;
    const char *resolved_job;
    uint64_t deployment, allocation;
    // The job `leased` has its evaluation taken, and the job `waiting` has one to take. The jobs
    // `periodic` and `parameterized` have no children yet.
    uint64_t evaluation, token;
    // The machine `launched` has its instance, and SLOW_MACHINE has a pending launch with this token.
    const char *launch_token;
    fleetcore_subscription *subscription;
    fleetcore_event *event;
    fleetcore_result *exported;
    fleetcore_cancel *cancel;
    // It belongs to no engine.
    fleetcore_queue *queue;
    // There is a variable, `shop/db`.
    // The application `shop` was scaled after the facade's watcher `1` began to watch its scale.
    fleetcore_facade *facade;
};

// Its host must have been initialised.
void world_open(struct world *world, bool manual_clock);
void world_free(struct world *world);

// One call of one row.
struct probe {
    struct world *world;
    // Set inside a callback.
    const fleetcore_call *call;
    fleetcore_wait wait;
    bool without_error;
    // Which of the row's faults to commit, counting from 1; or 0 for none.
    int fault;

    // The faults that the row's arguments have offered, and the one that was committed.
    int offered;
    const char *committed;
    fleetcore_error *error;
    struct outputs {
        fleetcore_result *result;
        fleetcore_engine *engine;
        fleetcore_subscription *subscription;
        fleetcore_event *event;
        fleetcore_jobfile *file;
        fleetcore_cancel *cancel;
        fleetcore_facade *facade;
        fleetcore_queue *queue;
        // Those that need no freeing.
        const fleetcore_engine *caller;
        const fleetcore_job *job;
        const char *text;
        uint64_t number;
        int64_t due;
        int descriptor;
        bool answer;
    } out;
};

enum row_kind { ROW_REQUEST, ROW_CALL, ROW_INSIDE, ROW_PLAIN };

struct row {
    const char *function;
    enum row_kind kind;
    // What a call without faults gives in a fresh world, and after shutdown.
    fleetcore_status status, after_shutdown;
    // For ROW_INSIDE, the callback to make the call in.
    const char *callback;
    fleetcore_status (*call)(struct probe *probe);
};

extern const struct row rows[];
extern const size_t row_count;

// Makes the call, checks what holds for every call, and frees what it gave. A pending result is
// waited for. `probe->error` is left for the caller.
fleetcore_status probe_row(const struct row *row, struct probe *probe);

// In test_providers.c: its callback needs an engine on the EC2 broker.
bool the_hosts_credentials_sign_requests(void);
// A listening socket on a free port.
int listen_on_loopback(int *port);

// In test_leadership.c: its callback needs a journal with an election.
bool engines_share_a_journal_of_callbacks(void);

// In test_recovery.c: it needs a file.
bool a_damaged_file_is_refused_and_recovered(void);

// In test_analysis.c: its callback needs an engine with an analyzer.
bool a_failed_analysis_reverts(void);

// In test_queue.c.
bool one_thread_answers_every_call_later(void);
bool only_a_deferred_call_is_finished(void);

// In test_operating.c.
bool a_runner_of_callbacks_is_operated(void);
bool a_runner_of_callbacks_has_its_templates_rendered(void);

// In test_nomad_api.c. A build may lack the feature.
bool nomads_api_is_closed_to_all_but_its_tokens(void);
bool nomads_api_asks_the_hosts_authorizer(void);
bool nomads_api_streams_until_it_is_cancelled(void);

// In test_local.c. This follows the task's output from `cursor`, which it moves on, and expects this text next.
void expect_output(const fleetcore_engine *engine, uint64_t allocation, char cursor[128], const char *text);
bool remove_folder(const char *path);

// In test_executor.c.
bool an_executor_runs_a_job_and_adopts_it(void);
bool an_executor_offers_what_it_measures_and_is_told(void);
bool an_executor_refuses_wrong_settings_and_a_folder_in_use(void);
bool an_executor_takes_only_its_fleets_answers(void);
bool the_wait_for_an_executors_message_ends(void);

// In test_typed.c.
bool a_cluster_needs_no_json(void);

// In test_feed.c.
bool the_simulated_broker_has_faults(void);

// In test_applications.c: these need an engine with a cluster, or a feature that a build may lack.
bool a_cluster_of_callbacks_runs_an_application(void);
bool a_runner_fails_its_engine(void);
bool a_cluster_fails_its_engine(void);
bool a_wrong_listing_of_applications_is_repeated(void);
bool bootstrap_is_checked_and_cancelled(const char *function);

#endif
