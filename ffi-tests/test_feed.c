// A host that keeps its own records of machines and jobs, and tries them on the simulated broker.
#include "calls.h"

static size_t count_machines(const fleetcore_engine *engine, fleetcore_filter filter) {
    fleetcore_result *result;
    filter.size = sizeof filter;
    OK(engine_advance, engine, 0);
    OK(machine_list, engine, &filter, NULL, &result);
    size_t count = result->count;
    fleetcore_result_free(result);
    return count;
}

TEST(a_feed_of_machines_is_repeated_and_a_bad_one_fails_alone) {
    struct host host;
    host_init(&host, NULL, NULL);
    fleetcore_engine *engine = host_open(&host, MANUAL_CLOCK);
    fleetcore_pair row = {"row", "7"};
    fleetcore_machine_spec specs[] = {{.size = sizeof *specs, .id = "bad", .constraints = "cores=many"},
                                      {.size = sizeof *specs, .id = "vaulted", .labels = &row, .label_count = 1}};
    fleetcore_result *result;
    for (int round = 0; round < 2; round++) {
        OK(provisioner_ensure, engine, specs, 2, NULL, &result);
        CHECK(strstr(result->items[0]->error->message, "cores") && result->items[1]->yes == (round == 0));
        fleetcore_result_free(result);
    }
    const char *group = "fronts", *ids[] = {"absent", "vaulted"};
    fleetcore_correction correction = {.size = sizeof correction, .has_groups = true, .groups = &group, .group_count = 1};
    OK(provisioner_correct, engine, "vaulted", &correction, NULL, NULL);
    CHECK(count_machines(engine, (fleetcore_filter){.group = group, .labels = &row, .label_count = 1}) == 1);
    CHECK(count_machines(engine, (fleetcore_filter){.provisioning = "error"}) == 0);
    OK(provisioner_authenticate, engine, "vaulted", "open-sesame", "once", NULL, &result);
    CHECK(result->yes);
    fleetcore_result_free(result);

    OK(provisioner_set_modification, engine, "vaulted", FLEETCORE_MODIFICATION_STATUS_APPLIED, NULL, NULL, NULL);
    OK(machine_get, engine, "vaulted", NULL, &result);
    CHECK(result->machine->provisioning->modification == FLEETCORE_MODIFICATION_STATUS_APPLIED);
    CHECK(result->machine->label_count == 1 && strcmp(result->machine->labels[0].value, "7") == 0);
    fleetcore_result_free(result);

    submit_job(engine, JOB_TEXT("web", ""));
    finish_rollout(engine);
    OK(allocation_list, engine, NULL, NULL, &result);
    CHECK(result->allocations[0]->serving);
    fleetcore_result_free(result);
    OK(job_get, engine, NULL, "web", NULL, &result);
    OK(job_scale_if, engine, NULL, "web", "app", 0, result->job->modify_index, NULL, NULL);
    EXPECT(STALE, "got version 1", job_scale_if, engine, NULL, "web", "app", 2, result->job->modify_index, NULL, NULL);
    fleetcore_result_free(result);

    OK(provisioner_ensure_removed, engine, ids, 2, NULL, &result);
    CHECK(!result->items[0]->error && !result->items[0]->yes && result->items[1]->yes);
    fleetcore_result_free(result);
    CHECK(count_machines(engine, (fleetcore_filter){0}) == 0 && !host.instances);
    host_close(&host, engine);
    host_free(&host);
}

static void expect_instances(const fleetcore_engine *engine, size_t count, const char *zone) {
    fleetcore_result *result;
    OK(simulated_instances, engine, &result);
    CHECK(result->count == count);
    for (size_t i = 0; i < count; i++) CHECK(strcmp(result->instances[i]->zone, zone) == 0);
    fleetcore_result_free(result);
}

static void add(const fleetcore_engine *engine, const char *id) {
    OK(provisioner_add, engine, (&(fleetcore_machine_spec){sizeof(fleetcore_machine_spec), .id = id}), 1, NULL, NULL);
    OK(engine_advance, engine, 0);
}

static void expect_message(const fleetcore_engine *engine, const char *id, const char *words) {
    fleetcore_result *result;
    OK(machine_get, engine, id, NULL, &result);
    const char *message = result->machine->provisioning->message;
    if (!strstr(message, words)) FAIL("\"%s\" lacks %s", message, words);
    fleetcore_result_free(result);
}

bool the_simulated_broker_has_faults(void) {
    fleetcore_engine *engine;
    OK(engine_open, MANUAL_CLOCK, NULL, &engine);
    EXPECT(DISABLED, "simulated", simulated_restock, engine);
    fleetcore_engine_free(engine);
    OK(engine_open, "{\"manual_clock\": true, \"broker\": \"simulated\"}", NULL, &engine);
    EXPECT(INVALID, "outcome", simulated_fail_start, engine, FLEETCORE_OUTCOME_DONE, "fine");

    OK(simulated_set_zone, engine, "az1", false);
    OK(simulated_run_out, engine, "az2", NULL);
    add(engine, "first");
    expect_instances(engine, 1, "az3");
    OK(simulated_fail_start, engine, FLEETCORE_OUTCOME_REJECTED, "over quota");
    add(engine, "refused");
    expect_message(engine, "refused", "over quota");

    const char *id = "i-9";
    fleetcore_instance instance = {.size = sizeof instance, .id = id, .zone = "az3"};
    OK(simulated_insert, engine, &instance);
    fleetcore_machine_spec spec = {.size = sizeof spec, .id = "old", .instance = &instance};
    OK(provisioner_add, engine, &spec, 1, NULL, NULL);
    OK(engine_advance, engine, 3600000);
    OK(simulated_hide, engine, &id, 1);
    OK(engine_advance, engine, 3600000);
    fleetcore_result *result;
    OK(machine_get, engine, "old", NULL, &result);
    CHECK(result->machine->provisioning->instance_status == FLEETCORE_INSTANCE_STATUS_MISSING);
    fleetcore_result_free(result);
    expect_instances(engine, 2, "az3");
    OK(simulated_destroy, engine, id);
    expect_instances(engine, 1, "az3");

    OK(simulated_restock, engine);
    OK(simulated_lose_reply, engine);
    uint32_t topic = FLEETCORE_TOPIC_NOTICES;
    fleetcore_subscription *notices;
    OK(subscription_open, engine, (&(fleetcore_interest){sizeof(fleetcore_interest), .topics = &topic, .topic_count = 1}),
       NULL, &notices);
    add(engine, "doubted");
    for (bool is_doubted = false; !is_doubted;) {
        fleetcore_event *event;
        OK(subscription_try_next, notices, &event);
        CHECK(event);
        is_doubted = strstr(event->notice->message, "machine doubted is unknown");
        fleetcore_event_free(event);
    }
    fleetcore_subscription_free(notices);
    OK(simulated_instances, engine, &result);
    bool is_restocked = result->count == 2 && strcmp(result->instances[1]->zone, "az2") == 0;
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
    return is_restocked;
}

TEST(a_scale_outside_the_scaling_block_is_refused) {
    fleetcore_engine *engine;
    OK(engine_open, "{\"manual_clock\": true, \"runner\": \"simulated\"}", NULL, &engine);
    OK(machine_register, engine, "a", &host_profile, NULL, NULL);
    submit_job(engine, "job \"web\" {\n group \"app\" {\n scaling {\n min = 2\n max = 3\n }\n"
                       " task \"server\" { driver = \"exec\" }\n }\n}");
    OK(engine_advance, engine, 60000);
    fleetcore_result *result;
    OK(job_get, engine, NULL, "web", NULL, &result);
    CHECK(result->job->allocations == 2);
    fleetcore_result_free(result);
    EXPECT(DOCUMENT, "scaling max 3", job_scale, engine, NULL, "web", "app", 4, NULL, NULL);
    OK(job_scale, engine, NULL, "web", "app", 3, NULL, NULL);
    fleetcore_engine_free(engine);
}
