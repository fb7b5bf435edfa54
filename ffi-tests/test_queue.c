// A host with one thread, which takes every callback from a queue.
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "calls.h"

// Adds to a deferred call what its callback left out.
typedef void late_answer(const fleetcore_call *call, const void *argument);

struct loop {
    struct host host;
    pthread_t thread;
    fleetcore_queue *queue;
    fleetcore_engine *engine;
    struct deferred {
        const fleetcore_call *call;
        late_answer *answer;
        const void *argument;
    } deferred[64];
    size_t waiting, finished;
};

static const fleetcore_wait later = {.size = sizeof later, .nonblocking = true};

static void defer(void *argument, const char *callback, const fleetcore_call *call) {
    struct loop *loop = argument;
    if (!pthread_equal(pthread_self(), loop->thread)) FAIL("%s ran on another thread", callback);
    if (!call) return;
    if (strcmp(callback, "runner.check") == 0) {
        EXPECT(REENTRANT, "at once", call_defer, call);
        return;
    }
    OK(call_defer, call);
    EXPECT(CONFLICT, "already", call_defer, call);
    CHECK(loop->waiting < COUNT(loop->deferred));
    loop->deferred[loop->waiting++] = (struct deferred){.call = call};
}

static void finish_deferred(struct loop *loop) {
    for (; loop->waiting; loop->finished++) {
        struct deferred *it = &loop->deferred[--loop->waiting];
        if (it->answer) it->answer(it->call, it->argument);
        OK(call_finish, it->call, FLEETCORE_OUTCOME_DONE);
    }
}

// Finishes the calls of the turn before, and sleeps on nothing but the queue's descriptor.
static void turn(struct loop *loop) {
    finish_deferred(loop);
    struct pollfd watched = {.events = POLLIN};
    OK(queue_descriptor, loop->queue, &watched.fd);
    CHECK(poll(&watched, 1, -1) == 1);
    OK(queue_serve, loop->queue);
}

static void begin(struct loop *loop, const char *config) {
    loop->thread = pthread_self();
    OK(queue_new, &loop->queue);
    loop->host.ports.queue = loop->queue;
    OK(engine_begin_open, config, host_lend(&loop->host), NULL, &loop->engine);
}

static void await_opening(struct loop *loop) {
    while (fleetcore_engine_has_opened(loop->engine, NULL) == FLEETCORE_STATUS_PENDING) turn(loop);
}

static fleetcore_result *answer(struct loop *loop, fleetcore_result *result) {
    while (fleetcore_result_take(result, NULL) == FLEETCORE_STATUS_PENDING) turn(loop);
    OK(result_take, result);
    return result;
}

static void end(struct loop *loop) {
    OK(engine_begin_shutdown, loop->engine);
    while (fleetcore_engine_has_shut_down(loop->engine, NULL) == FLEETCORE_STATUS_PENDING) turn(loop);
    CHECK(host_is_released(&loop->host) && loop->waiting == 0);
    fleetcore_engine_free(loop->engine);
    fleetcore_queue_free(loop->queue);
}

static void await_rollout(struct loop *loop, uint64_t version) {
    fleetcore_result *result;
    OK(job_wait, loop->engine, NULL, "web", version, &later, &result);
    CHECK(answer(loop, result)->deployment->status == FLEETCORE_DEPLOYMENT_STATUS_SUCCESSFUL);
    fleetcore_result_free(result);
}

bool one_thread_answers_every_call_later(void) {
    struct loop loop = {0};
    host_init(&loop.host, defer, &loop);
    begin(&loop, FEW_THREADS);
    EXPECT(PENDING, "", engine_has_opened, loop.engine);
    EXPECT(CONFLICT, "not opened", machine_list, loop.engine, NULL, &later, NULL);
    await_opening(&loop);
    OK(engine_has_opened, loop.engine);
    EXPECT(REENTRANT, "do not block", machine_list, loop.engine, NULL, NULL, NULL);
    EXPECT(REENTRANT, "may not block", engine_shutdown, loop.engine, 0);

    fleetcore_machine_spec spec = {.size = sizeof spec, .id = "launched"};
    fleetcore_jobfile *file = read_job(JOB_TEXT("web", ""));
    fleetcore_result *added, *submitted;
    OK(provisioner_add, loop.engine, &spec, 1, &later, &added);
    OK(job_submit, loop.engine, file, &later, &submitted);
    fleetcore_result_free(answer(&loop, added));
    fleetcore_result_free(answer(&loop, submitted));
    fleetcore_jobfile_free(file);
    await_rollout(&loop, 0);
    end(&loop);

    // This one has a journal to read.
    begin(&loop, FEW_THREADS);
    await_opening(&loop);
    await_rollout(&loop, 0);
    end(&loop);
    host_free(&loop.host);
    return loop.finished > loop.host.batch_count;
}

static void expect_refusals(void *argument, const char *callback, const fleetcore_call *call) {
    if (strcmp(callback, "broker.start") != 0) return;
    EXPECT(INVALID, "call", call_defer, NULL);
    EXPECT(INVALID, "call", call_finish, NULL, FLEETCORE_OUTCOME_DONE);
    EXPECT(REENTRANT, "at once", call_defer, call);
    EXPECT(CONFLICT, "not deferred", call_finish, call, FLEETCORE_OUTCOME_DONE);
    *(bool *)argument = true;
}

bool only_a_deferred_call_is_finished(void) {
    struct host host;
    bool visited = false;
    host_init(&host, expect_refusals, &visited);
    fleetcore_engine *engine = host_open(&host, MANUAL_CLOCK);
    start_rollout(engine);
    int64_t due;
    OK(engine_next_timer, engine, &due);
    CHECK(due == 0 && !visited);
    finish_rollout(engine);
    OK(engine_next_timer, engine, &due);
    host_close(&host, engine);
    host_free(&host);
    return visited && due > 0;
}

TEST(an_opening_that_fails_later_has_released_the_host) {
    struct loop loop = {0};
    host_init(&loop.host, defer, &loop);
    begin(&loop, "{\"workers\": 1000000}");
    await_opening(&loop);
    EXPECT(LIMIT, "workers", engine_has_opened, loop.engine);
    EXPECT(LIMIT, "workers", machine_list, loop.engine, NULL, &later, NULL);
    CHECK(host_is_released(&loop.host));
    fleetcore_engine_free(loop.engine);
    fleetcore_queue_free(loop.queue);
}

TEST(an_engine_whose_queue_is_freed_still_ends) {
    struct loop loop = {0};
    host_init(&loop.host, NULL, NULL);
    begin(&loop, FEW_THREADS);
    await_opening(&loop);
    fleetcore_machine_spec spec = {.size = sizeof spec, .id = "launched"};
    fleetcore_result *added;
    OK(provisioner_add, loop.engine, &spec, 1, &later, &added);
    fleetcore_queue_free(loop.queue);
    CHECK(fleetcore_result_wait(added, NULL, NULL) != FLEETCORE_STATUS_OK);
    fleetcore_result_free(added);
    host_close(&loop.host, loop.engine);
    host_free(&loop.host);
}

TEST(an_engine_that_is_still_opening_is_shut_down) {
    struct loop loop = {0};
    host_init(&loop.host, defer, &loop);
    begin(&loop, FEW_THREADS);
    end(&loop);
    host_free(&loop.host);
}

struct held {
    pthread_t thread;
    const fleetcore_call *call;
};

static void give_up(uintptr_t context) {
    struct held *held = (struct held *)context;
    CHECK(pthread_equal(pthread_self(), held->thread));
    OK(call_finish, held->call, FLEETCORE_OUTCOME_UNKNOWN);
    held->call = NULL;
}

static void hold_the_start(void *argument, const char *callback, const fleetcore_call *call) {
    if (strcmp(callback, "broker.start") != 0) return;
    OK(call_defer, ((struct held *)argument)->call = call);
    OK(call_on_cancel, call, give_up, (uintptr_t)argument);
}

TEST(the_cancellation_of_a_deferred_call_comes_through_the_queue) {
    struct loop loop = {0};
    struct held held = {pthread_self(), NULL};
    host_init(&loop.host, hold_the_start, &held);
    begin(&loop, FEW_THREADS);
    await_opening(&loop);
    fleetcore_machine_spec spec = {.size = sizeof spec, .id = "launched"};
    OK(provisioner_add, loop.engine, &spec, 1, &later, NULL);
    while (!held.call) turn(&loop);
    end(&loop);
    CHECK(!held.call);
    host_free(&loop.host);
}

// Defers a call of a table whose context is the loop. What the callback returns then counts for nothing.
static uint32_t answer_later(uintptr_t context, const fleetcore_call *call, late_answer *add, const void *argument) {
    struct loop *loop = (struct loop *)context;
    defer(loop, "a callback", call);
    loop->deferred[loop->waiting - 1] = (struct deferred){call, add, argument};
    return FLEETCORE_OUTCOME_UNKNOWN;
}

// Sends a request and serves the queue until it has succeeded.
#define REQUEST(loop, function, ...)                                 \
    do {                                                             \
        fleetcore_result *result_;                                   \
        OK(function, (loop)->engine, __VA_ARGS__, &later, &result_); \
        fleetcore_result_free(answer(loop, result_));                \
    } while (0)

static int verdicts;

static void pass(const fleetcore_call *call, const void *inquiry) {
    CHECK(strcmp(((const fleetcore_inquiry *)inquiry)->name, "errors") == 0);
    OK(call_add_verdict, call, FLEETCORE_VERDICT_PASS, NULL);
    verdicts++;
}

static uint32_t analyze(uintptr_t context, const fleetcore_call *call, const fleetcore_inquiry *inquiry) {
    return answer_later(context, call, pass, inquiry);
}

#define ANALYZED_JOB(release)                                                           \
    "job \"web\" {\n group \"app\" {\n update {\n health_check = \"task_states\"\n"     \
    " min_healthy_time = \"0s\"\n step { percent = 100 }\n"                             \
    " step {\n analysis \"errors\" { interval = \"1ms\" }\n }\n }\n"                    \
    " task \"server\" {\n driver = \"exec\"\n env { RELEASE = \"" release "\" }\n }\n }\n}"

TEST(an_analyzer_answers_later) {
    struct loop loop = {0};
    host_init(&loop.host, defer, &loop);
    fleetcore_analyzer analyzer = {sizeof analyzer, (uintptr_t)&loop, NULL, analyze};
    loop.host.ports.analyzer = &analyzer;
    begin(&loop, FEW_THREADS);
    await_opening(&loop);
    REQUEST(&loop, machine_register, "own", &host_profile);
    const char *releases[] = {ANALYZED_JOB("0"), ANALYZED_JOB("1")};
    for (uint64_t version = 0; version < COUNT(releases); version++) {
        fleetcore_jobfile *file = read_job(releases[version]);
        REQUEST(&loop, job_submit, file);
        fleetcore_jobfile_free(file);
        await_rollout(&loop, version);
    }
    CHECK(verdicts == 1);
    end(&loop);
    host_free(&loop.host);
}

static const fleetcore_cluster_reporter *cluster_reporter;
static bool is_removed;

static uint32_t attach(uintptr_t context, const fleetcore_call *call, const char *owner,
                       const fleetcore_cluster_reporter *reporter) {
    CHECK(*owner);
    OK(cluster_reporter_report_in_step, cluster_reporter = reporter);
    return answer_later(context, call, NULL, NULL);
}

static void observe(const fleetcore_call *call, const void *application) {
    const fleetcore_workload *it;
    OK(call_workload, call, &it);
    fleetcore_observed_status active = {.size = sizeof active, .value = FLEETCORE_STATUS_VALUE_ACTIVE};
    fleetcore_observed_pod pod = {.size = sizeof pod, .provider_id = "pod"};
    fleetcore_observation seen = {.size = sizeof seen,
                                  .application = application,
                                  .incarnation = it->incarnation,
                                  .workload_id = "w",
                                  .has_scale = true,
                                  .scale = it->scale,
                                  .status = &active,
                                  .pods = &pod,
                                  .pod_count = it->scale};
    OK(cluster_reporter_observe, cluster_reporter, &seen);
}

static uint32_t ensure(uintptr_t context, const fleetcore_call *call, const char *application, uint32_t scale) {
    CHECK(scale <= 1);
    return answer_later(context, call, observe, application);
}

static uint32_t leave_as_is(uintptr_t context, const fleetcore_call *call, const char *application) {
    return answer_later(context, call, NULL, application);
}

static void note_removal(const fleetcore_call *call, const void *application) {
    is_removed = call && strcmp(application, "shop") == 0;
}

static uint32_t remove_objects(uintptr_t context, const fleetcore_call *call, const char *application) {
    return answer_later(context, call, note_removal, application);
}

static uint32_t annotate(uintptr_t context, const fleetcore_call *call, const char *application, const char *pod,
                         const char *unit) {
    CHECK(*pod && *unit);
    return leave_as_is(context, call, application);
}

static uint32_t list_none(uintptr_t context, const fleetcore_call *call) {
    return answer_later(context, call, NULL, NULL);
}

TEST(a_cluster_answers_later) {
    struct loop loop = {0};
    host_init(&loop.host, defer, &loop);
    fleetcore_cluster cluster = {.size = sizeof cluster,
                                 .context = (uintptr_t)&loop,
                                 .attach = attach,
                                 .ensure = ensure,
                                 .expose = leave_as_is,
                                 .unexpose = leave_as_is,
                                 .remove = remove_objects,
                                 .annotate = annotate,
                                 .applications = list_none};
    loop.host.ports.cluster = &cluster;
    begin(&loop, FEW_THREADS);
    await_opening(&loop);
    REQUEST(&loop, application_deploy, "{\"name\": \"shop\", \"spec\": {\"pod\": \"version: 3\"}}");
    REQUEST(&loop, application_wait_applied, "shop");
    REQUEST(&loop, application_remove, "shop");
    while (!is_removed) {
        turn(&loop);
        finish_deferred(&loop);
    }
    end(&loop);
    host_free(&loop.host);
}

static int resignations;

static void elect(const fleetcore_call *call, const void *host) {
    OK(call_add_term, call, ((struct host *)host)->epoch = 1, true, NULL);
}

static uint32_t campaign(uintptr_t context, const fleetcore_call *call, const fleetcore_bid *bid) {
    CHECK(strcmp(bid->name, "a") == 0);
    return answer_later(context, call, elect, (const void *)context);
}

static void count_resignation(const fleetcore_call *call, const void *argument) { resignations += call && !argument; }

static uint32_t resign(uintptr_t context, const fleetcore_call *call, uint64_t epoch) {
    CHECK(epoch == 1);
    return answer_later(context, call, count_resignation, NULL);
}

TEST(an_election_answers_later) {
    struct loop loop = {0};
    host_init(&loop.host, defer, &loop);
    // The journal's context is the host, which the loop begins with.
    loop.host.journal.campaign = campaign, loop.host.journal.resign = resign;
    begin(&loop, "{\"leadership\": {\"name\": \"a\"}}");
    await_opening(&loop);
    REQUEST(&loop, machine_register, "own", &host_profile);
    fleetcore_result *result;
    OK(engine_leadership, loop.engine, &result);
    CHECK(result->leadership->leading && strcmp(result->leadership->leader, "a") == 0);
    fleetcore_result_free(result);
    end(&loop);
    CHECK(resignations == 1);
    host_free(&loop.host);
}

static void add_keys(const fleetcore_call *call, const void *id) {
    OK(call_add_aws_credentials, call, id, "secret", NULL, 0);
}

static uint32_t give_keys(uintptr_t context, const fleetcore_call *call) {
    return answer_later(context, call, add_keys, "AKIDLATER");
}

TEST(aws_credentials_are_given_later) {
    struct loop loop = {.thread = pthread_self()};
    int port, listener = listen_on_loopback(&port);
    char text[4096];
    snprintf(text, sizeof text,
             "{\"broker\": \"ec2\", \"ec2\": {\"region\": \"us-east-1\", \"credentials\": \"callback\", "
             "\"endpoint\": \"http://127.0.0.1:%d\", \"images\": {\"amd64\": \"ami-1\"}}}",
             port);
    OK(queue_new, &loop.queue);
    fleetcore_credential_provider provider = {sizeof provider, (uintptr_t)&loop, NULL, give_keys};
    fleetcore_ports ports = {.size = sizeof ports, .credentials = &provider, .queue = loop.queue};
    OK(engine_begin_open, text, &ports, NULL, &loop.engine);
    await_opening(&loop);
    if (fleetcore_engine_has_opened(loop.engine, NULL) == FLEETCORE_STATUS_DISABLED && !getenv("CI")) {
        printf("skipped the EC2 broker: build with FEATURES=default\n");
    } else {
        REQUEST(&loop, provisioner_add, (&(fleetcore_machine_spec){sizeof(fleetcore_machine_spec), .id = "m"}), 1);
        while (!loop.waiting && !loop.finished) turn(&loop);
        finish_deferred(&loop);
        FILE *request = fdopen(accept(listener, NULL, NULL), "r");
        do CHECK(fgets(text, sizeof text, request) && *text != '\r');
        while (!strstr(text, "Credential=AKIDLATER/"));
        fclose(request);
    }
    close(listener);
    fleetcore_queue_free(loop.queue);
    fleetcore_engine_free(loop.engine);
}
