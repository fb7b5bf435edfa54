// An executor and its engine in one process, with real tasks.
#include <stdio.h>

#include "calls.h"

#define EXECUTORS "{\"executors\": {}}"

// Carries one message and its answer. An agent has a network between these calls.
static fleetcore_status carry(const fleetcore_executor *executor, const fleetcore_engine *engine) {
    fleetcore_wait at_once = {.size = sizeof at_once, .nonblocking = true};
    fleetcore_result *message = NULL, *answer = NULL;
    fleetcore_status status = fleetcore_executor_next_message(executor, NULL, &message, NULL);
    if (!status) status = fleetcore_machine_exchange(engine, "m1", message->bytes, message->count, &at_once, &answer, NULL);
    if (!status) status = fleetcore_result_wait(answer, NULL, NULL);
    if (!status) status = fleetcore_executor_receive(executor, answer->bytes, answer->count, NULL);
    fleetcore_result_free(message);
    fleetcore_result_free(answer);
    return status;
}

struct agent {
    char data[32];
    fleetcore_executor *executor;
    const fleetcore_engine *engine;
    pthread_t thread;
};

static void *serve(void *argument) {
    struct agent *agent = argument;
    fleetcore_status status;
    while ((status = carry(agent->executor, agent->engine)) == FLEETCORE_STATUS_OK) continue;
    CHECK(status == FLEETCORE_STATUS_SHUT_DOWN);
    return NULL;
}

static void agent_open(struct agent *agent, const char *settings) {
    if (!*agent->data) CHECK(mkdtemp(strcpy(agent->data, "/tmp/fleetcore-test-XXXXXX")));
    OK(executor_open, agent->data, settings, &agent->executor);
    if (agent->engine) CHECK(pthread_create(&agent->thread, NULL, serve, agent) == 0);
}

static void agent_close(struct agent *agent) {
    OK(executor_close, agent->executor);
    if (agent->engine) pthread_join(agent->thread, NULL);
    fleetcore_executor_free(agent->executor);
}

bool an_executor_runs_a_job_and_adopts_it(void) {
    fleetcore_engine *engine;
    fleetcore_result *result = NULL;
    OK(engine_open, EXECUTORS, NULL, &engine);
    struct agent agent = {.engine = engine};
    agent_open(&agent, NULL);
    submit_job(engine, SHELL_JOB("web", "", "", "trap 'echo hup' HUP; echo up; for i in $(seq 1200); do sleep 0.1; done"));
    ASK(job_wait, NULL, "web", 0);
    CHECK(result->deployment->status == FLEETCORE_DEPLOYMENT_STATUS_SUCCESSFUL);
    ASK(allocation_list, NULL);
    CHECK(result->count == 1 && SAME(result->allocations[0]->machine, "m1"));
    uint64_t web = result->allocations[0]->id;
    char cursor[128] = "";
    expect_output(engine, web, cursor, "up\n");

    // A task that was started again would say `up` first.
    agent_close(&agent);
    agent_open(&agent, NULL);
    AWAIT(fleetcore_allocation_signal(engine, web, "main", "SIGHUP", NULL, NULL, NULL) == FLEETCORE_STATUS_OK);
    expect_output(engine, web, cursor, "hup\n");

    OK(executor_stop_all, agent.executor, NULL);
    agent_close(&agent);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
    return remove_folder(agent.data);
}

bool an_executor_offers_what_it_measures_and_is_told(void) {
    struct agent agent = {0};
    fleetcore_result *result;
    agent_open(&agent, "{\"profile\": {\"datacenter\": \"east\", \"drivers\": [\"raw_exec\"]}}");
    OK(executor_profile, agent.executor, &result);
    EXPECT(INVALID, "result is null", executor_profile, agent.executor, NULL);
    agent_close(&agent);
    const fleetcore_profile *profile = result->profile;
    CHECK(SAME(profile->datacenter, "east") && profile->driver_count == 1 && profile->cpu_mhz > 0 && profile->memory_mib > 0);
    fleetcore_result_free(result);
    return remove_folder(agent.data);
}

bool an_executor_refuses_wrong_settings_and_a_folder_in_use(void) {
    struct agent agent = {0};
    fleetcore_executor *second;
    agent_open(&agent, NULL);
    CHECK(fleetcore_executor_open(agent.data, NULL, &second, NULL) != FLEETCORE_STATUS_OK);
    agent_close(&agent);
    EXPECT(INVALID, "settings: trsut: unknown field", executor_open, agent.data, "{\"trsut\": {}}", &second);
    EXPECT(INVALID, "data is null", executor_open, NULL, NULL, &second);
    EXPECT(INVALID, "executor is null", executor_open, agent.data, NULL, NULL);
    return remove_folder(agent.data);
}

bool an_executor_takes_only_its_fleets_answers(void) {
    struct agent agent = {0};
    fleetcore_engine *own, *other;
    OK(engine_open, EXECUTORS, NULL, &own);
    OK(engine_open, EXECUTORS, NULL, &other);
    agent_open(&agent, NULL);
    EXPECT(INVALID, "", executor_receive, agent.executor, (const uint8_t *)"<html>", 6);
    EXPECT(INVALID, "answer is null", executor_receive, agent.executor, NULL, 1);
    EXPECT(INVALID, "", machine_exchange, own, "m1", (const uint8_t *)"<html>", 6, NULL, NULL);
    CHECK(carry(agent.executor, own) == FLEETCORE_STATUS_OK);
    CHECK(carry(agent.executor, other) == FLEETCORE_STATUS_CONFLICT);
    agent_close(&agent);
    fleetcore_engine_free(own);
    fleetcore_engine_free(other);
    return remove_folder(agent.data);
}

// Passes over the messages that are due, and gives how the wait for another ended.
static fleetcore_status drain(const fleetcore_executor *executor, fleetcore_wait wait) {
    fleetcore_result *message;
    fleetcore_status status;
    wait.size = sizeof wait;
    while (!(status = fleetcore_executor_next_message(executor, &wait, &message, NULL))) fleetcore_result_free(message);
    return status;
}

bool the_wait_for_an_executors_message_ends(void) {
    struct agent agent = {0};
    fleetcore_cancel *cancel;
    agent_open(&agent, NULL);
    OK(cancel_new, &cancel);
    OK(cancel_fire, cancel);
    CHECK(drain(agent.executor, (fleetcore_wait){.timeout_ms = 1}) == FLEETCORE_STATUS_TIMED_OUT);
    CHECK(drain(agent.executor, (fleetcore_wait){.cancel = cancel}) == FLEETCORE_STATUS_CANCELLED);
    CHECK(drain(agent.executor, (fleetcore_wait){.nonblocking = true}) == FLEETCORE_STATUS_INVALID);
    OK(executor_close, agent.executor);
    CHECK(drain(agent.executor, (fleetcore_wait){0}) == FLEETCORE_STATUS_SHUT_DOWN);
    agent_close(&agent);
    fleetcore_cancel_free(cancel);
    return remove_folder(agent.data);
}
