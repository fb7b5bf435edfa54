// Templates, secrets, logs, signals and restarts, with a runner and a vault of the host's.
#include <poll.h>
#include <stddef.h>
#include <stdio.h>

#include "calls.h"

#define TEMPLATED                                                                                      \
    JOB_HCL("web", "service", "update { min_healthy_time = \"0s\" }", "",                              \
            "template {\ndestination = \"local/conf\"\nperms = \"0600\"\ndata = <<END\n"               \
            "{{ with nomadVar \"shop/db\" }}{{ .user }}{{ end }}:"                                     \
            "{{ with secret \"kv/db\" \"version=2\" }}{{ .Data.password }}{{ end }}\nEND\n}\n"         \
            "template {\ndestination = \"local/env\"\nenv = true\ndata = \"AT={{ env \\\"HERE\\\" }}\"\n}")

static const fleetcore_reporter *reporter;
// What the callbacks last did.
static char deed[64];

static fleetcore_engine *open_with(const fleetcore_runner *runner, const fleetcore_vault *vault) {
    fleetcore_ports ports = {.size = sizeof ports, .runner = runner, .vault = vault};
    fleetcore_engine *engine;
    OK(engine_open, MANUAL_CLOCK, &ports, &engine);
    OK(machine_register, engine, "own", &host_profile, NULL, NULL);
    return engine;
}

static uint32_t read_log(uintptr_t context, const fleetcore_call *call, const fleetcore_assignment *it,
                         const fleetcore_log_request *request) {
    (void)context;
    CHECK(it->allocation->id == 1 && SAME(request->task, "server"));
    if (request->stream == FLEETCORE_LOG_STREAM_STDERR) {
        EXPECT(INVALID, "cursor", call_add_log_chunk, call, NULL, 0, NULL);
        EXPECT(INVALID, "data", call_add_log_chunk, call, NULL, 1, "1");
    } else if (!*request->cursor) {
        CHECK(request->has_tail && request->tail == 4 && request->limit == 100);
        OK(call_add_log_chunk, call, (const uint8_t *)"a\0", 2, "2");
        OK(call_add_log_chunk, call, (const uint8_t *)"\xff\n", 2, "4");
    }
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t send_signal(uintptr_t context, const fleetcore_call *call, const fleetcore_assignment *it,
                            const char *task, const char *signal) {
    (void)context, (void)it;
    snprintf(deed, sizeof deed, "%s to '%s'", signal, task);
    OK(call_set_message, call, "the agent is away");
    return SAME(signal, "SIGHUP") ? FLEETCORE_OUTCOME_DONE : FLEETCORE_OUTCOME_FAILED;
}

static uint32_t restart_task(uintptr_t context, const fleetcore_call *call, const fleetcore_assignment *it,
                             const char *task) {
    (void)context, (void)call;
    fleetcore_task_state state = {.size = sizeof state,
                                  .name = task,
                                  .status = FLEETCORE_TASK_STATUS_RUNNING,
                                  .restarts = 1,
                                  .message = "restarted",
                                  .has_exit_code = true,
                                  .exit_code = 143};
    fleetcore_report report = {.size = sizeof report, .allocation = it->allocation->id, .tasks = &state, .task_count = 1};
    OK(reporter_report, reporter, &report, 1, 0);
    return FLEETCORE_OUTCOME_DONE;
}

bool a_runner_of_callbacks_is_operated(void) {
    fleetcore_runner runner = idle_runner(&reporter);
    runner.logs = read_log, runner.signal = send_signal, runner.restart = restart_task;
    fleetcore_engine *engine = open_with(&runner, NULL);
    fleetcore_result *result = NULL;
    submit_job(engine, JOB_TEXT("web", ""));
    OK(engine_advance, engine, 0);

    fleetcore_log_request request = {.size = sizeof request, .has_tail = true, .tail = 4, .limit = 100};
    ASK(allocation_logs, 1, &request);
    CHECK(result->log->length == 4 && memcmp(result->log->data, "a\0\xff\n", 4) == 0 && !result->log->ended);
    request.cursor = result->log->cursor;
    ASK(allocation_logs, 1, &request);
    CHECK(result->log->length == 0 && SAME(result->log->cursor, "4"));
    request = (fleetcore_log_request){.size = sizeof request, .stream = FLEETCORE_LOG_STREAM_STDERR};
    EXPECT(PROVIDER, "a wrong answer", allocation_logs, engine, 1, &request, NULL, NULL);

    ASK(allocation_signal, 1, NULL, "hup");
    CHECK(SAME(deed, "SIGHUP to ''"));
    EXPECT(PROVIDER, "the agent is away", allocation_signal, engine, 1, "server", "SIGUSR1", NULL, NULL);
    EXPECT(NOT_FOUND, "other", allocation_restart, engine, 1, "other", NULL, NULL);
    ASK(allocation_restart, 1, "server");
    OK(engine_advance, engine, 0);
    ASK(allocation_get, 1);
    const fleetcore_task_state *task = result->allocation->tasks[0];
    CHECK(task->restarts == 1 && task->has_exit_code && task->exit_code == 143 && task->started_at > 0);
    CHECK(task->event_count > 0 && SAME(task->events[task->event_count - 1]->message, "restarted"));
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
    return true;
}

TEST(a_runner_from_before_logs_refuses_to_be_operated) {
    fleetcore_runner runner = idle_runner(&reporter);
    runner.logs = read_log, runner.size = offsetof(fleetcore_runner, logs);
    fleetcore_engine *engine = open_with(&runner, NULL);
    submit_job(engine, JOB_TEXT("web", ""));
    OK(engine_advance, engine, 0);
    EXPECT(INVALID, "cannot read logs", allocation_logs, engine, 1, NULL, NULL, NULL);
    EXPECT(INVALID, "cannot send signals", allocation_signal, engine, 1, NULL, "SIGHUP", NULL, NULL);
    EXPECT(INVALID, "cannot restart", allocation_restart, engine, 1, NULL, NULL, NULL);
    fleetcore_engine_free(engine);
}

static uint32_t give_secret(uintptr_t context, const fleetcore_call *call, const fleetcore_secret_request *request) {
    (void)context;
    CHECK(SAME(request->path, "kv/db") && request->argument_count == 1 && SAME(request->arguments[0], "version=2"));
    CHECK(SAME(request->job_namespace, "default") && SAME(request->job, "web") && SAME(request->task, "main"));
    EXPECT(INVALID, "call", call_add_secret, NULL, NULL);
    fleetcore_pair item = {"password", "hunter2"};
    fleetcore_secret secret = {.size = sizeof secret, .items = &item, .item_count = 1};
    OK(call_add_secret, call, &secret);
    return FLEETCORE_OUTCOME_DONE;
}

static void count_destruction(uintptr_t context) { ++*(int *)context; }

// Starts the task once it has its values, and restarts it for a change when its turn has come.
static uint32_t start_rendered(uintptr_t context, const fleetcore_call *call, const fleetcore_assignment *it) {
    (void)context, (void)call;
    static uint32_t restarts;
    fleetcore_pair here = {"HERE", "/srv"};
    fleetcore_render_request request = {
        .size = sizeof request, .task = "main", .environment = &here, .environment_count = 1, .running = *deed};
    fleetcore_result *result;
    OK(reporter_render, reporter, it->allocation->id, &request, &result);
    const fleetcore_rendering *rendering = result->rendering;
    if (rendering->missing_count > 0) {
        CHECK(strstr(rendering->missing[0], "shop/db"));
    } else {
        const fleetcore_rendered_file *file = rendering->files[0];
        CHECK(SAME(file->path, "local/conf") && file->mode == 0600 && file->length == strlen(file->text));
        CHECK(rendering->files[1]->template_index == 1 && SAME(rendering->environment[0].value, "/srv"));
        bool restarts_now = request.running && !SAME(deed, file->text) && it->allocation->may_restart;
        if (!request.running || restarts_now) snprintf(deed, sizeof deed, "%s", file->text);
        fleetcore_task_state state = {.size = sizeof state,
                                      .name = "main",
                                      .status = FLEETCORE_TASK_STATUS_RUNNING,
                                      .restarts = restarts += restarts_now,
                                      .outdated = !SAME(deed, file->text)};
        fleetcore_report report = {.size = sizeof report,
                                   .allocation = it->allocation->id,
                                   .status = FLEETCORE_CLIENT_STATUS_RUNNING,
                                   .tasks = &state,
                                   .task_count = 1};
        OK(reporter_report, reporter, &report, 1, 0);
    }
    fleetcore_result_free(result);
    return FLEETCORE_OUTCOME_PENDING;
}

bool a_runner_of_callbacks_has_its_templates_rendered(void) {
    int destroyed = 0;
    fleetcore_vault vault = {sizeof vault, (uintptr_t)&destroyed, count_destruction, give_secret};
    fleetcore_runner runner = idle_runner(&reporter);
    runner.start = start_rendered;
    fleetcore_engine *engine = open_with(&runner, &vault);
    fleetcore_result *result = NULL;
    submit_job(engine, TEMPLATED);
    OK(engine_advance, engine, 1000);
    CHECK(!*deed);
    ASK(variable_set, NULL, "shop/db", (&(fleetcore_pair){"user", "ann"}), 1);
    OK(engine_advance, engine, 1000);
    CHECK(SAME(deed, "ann:hunter2\n"));
    ASK(variable_set, NULL, "shop/db", (&(fleetcore_pair){"user", "bob"}), 1);
    OK(engine_advance, engine, 10000);
    CHECK(SAME(deed, "bob:hunter2\n"));
    ASK(allocation_get, 1);
    CHECK(result->allocation->tasks[0]->restarts == 1 && !result->allocation->tasks[0]->outdated);
    fleetcore_result_free(result);
    OK(engine_export, engine, NULL, &result);
    CHECK(!strstr(result->text, "hunter2"));
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
    return destroyed == 1;
}

static pthread_t only_thread;
static const fleetcore_call *deferred;

static uint32_t defer_secret(uintptr_t context, const fleetcore_call *call, const fleetcore_secret_request *request) {
    (void)context, (void)request;
    CHECK(pthread_equal(pthread_self(), only_thread));
    OK(call_defer, deferred = call);
    return FLEETCORE_OUTCOME_DONE;
}

TEST(one_thread_renders_with_a_secret_that_it_gives_later) {
    fleetcore_vault vault = {.size = sizeof vault, .secret = defer_secret};
    fleetcore_queue *queue;
    fleetcore_engine *engine;
    fleetcore_result *result;
    only_thread = pthread_self();
    OK(queue_new, &queue);
    fleetcore_ports ports = {.size = sizeof ports, .vault = &vault, .queue = queue};
    OK(engine_open, FEW_THREADS, &ports, &engine);
    OK(machine_register, engine, "own", &host_profile, NULL, NULL);
    OK(variable_set, engine, NULL, "shop/db", (&(fleetcore_pair){"user", "ann"}), 1, NULL, NULL);
    submit_job(engine, TEMPLATED);
    AWAIT(fleetcore_allocation_get(engine, 1, NULL, NULL, NULL) == FLEETCORE_STATUS_OK);

    fleetcore_wait later = {.size = sizeof later, .nonblocking = true};
    fleetcore_render_request request = {.size = sizeof request, .task = "main"};
    struct pollfd watched = {.events = POLLIN};
    OK(queue_descriptor, queue, &watched.fd);
    OK(allocation_render, engine, 1, &request, &later, &result);
    while (fleetcore_result_take(result, NULL) == FLEETCORE_STATUS_PENDING) {
        CHECK(poll(&watched, 1, -1) == 1);
        OK(queue_serve, queue);
        if (!deferred) continue;
        fleetcore_secret secret = {.size = sizeof secret, .json = "{\"password\": 1234}"};
        OK(call_add_secret, deferred, &secret);
        OK(call_finish, deferred, FLEETCORE_OUTCOME_DONE);
        deferred = NULL;
    }
    OK(result_take, result);
    CHECK(SAME(result->rendering->files[0]->text, "ann:1234\n"));
    fleetcore_result_free(result);
    OK(engine_begin_shutdown, engine);
    while (fleetcore_engine_has_shut_down(engine, NULL) == FLEETCORE_STATUS_PENDING) {
        CHECK(poll(&watched, 1, -1) == 1);
        OK(queue_serve, queue);
    }
    fleetcore_engine_free(engine);
    fleetcore_queue_free(queue);
}
