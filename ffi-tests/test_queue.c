// A host with one thread, which takes every callback from a queue.
#include <poll.h>

#include "calls.h"

struct loop {
    struct host host;
    pthread_t thread;
    fleetcore_queue *queue;
    fleetcore_engine *engine;
    const fleetcore_call *deferred[64];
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
    loop->deferred[loop->waiting++] = call;
}

// Finishes the calls of the turn before, and sleeps on nothing but the queue's descriptor.
static void turn(struct loop *loop) {
    for (; loop->waiting; loop->finished++) OK(call_finish, loop->deferred[--loop->waiting], FLEETCORE_OUTCOME_DONE);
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

static void await_rollout(struct loop *loop) {
    fleetcore_result *result;
    OK(job_wait, loop->engine, NULL, "web", 0, &later, &result);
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
    await_rollout(&loop);
    end(&loop);

    // This one has a journal to read.
    begin(&loop, FEW_THREADS);
    await_opening(&loop);
    await_rollout(&loop);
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
