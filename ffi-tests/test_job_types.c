// The types of job, their children, preemption, disconnection and warnings.
#include <stdio.h>

#include "host.h"

#define LIVE(id) (&(fleetcore_filter){.size = sizeof(fleetcore_filter), .job = id, .active = true})

static fleetcore_engine *open_with_machine(const char *config) {
    fleetcore_engine *engine;
    OK(engine_open, config, NULL, &engine);
    OK(machine_register, engine, "m0", &host_profile, NULL, NULL);
    return engine;
}

// Reports on the job's one live allocation.
static void report(const fleetcore_engine *engine, const char *job, fleetcore_client_status status) {
    fleetcore_result *result = NULL;
    ASK(allocation_list, LIVE(job));
    CHECK(result->count == 1);
    fleetcore_report news = {.size = sizeof news, .allocation = result->allocations[0]->id, .status = status};
    OK(allocation_report, engine, &news, 1, NULL, NULL);
    fleetcore_result_free(result);
}

TEST(a_batch_job_fails_is_retried_succeeds_and_is_collected) {
    fleetcore_engine *engine = open_with_machine("{\"manual_clock\": true, \"job_retention_ms\": 60000}");
    fleetcore_result *result;
    submit_job(engine, JOB_HCL("work", "batch", "", "reschedule { attempts = 0 }", ""));
    fleetcore_wait later = {.size = sizeof later, .nonblocking = true};
    OK(job_wait_finished, engine, NULL, "work", &later, &result);
    EXPECT(PENDING, "", result_take, result);
    report(engine, "work", FLEETCORE_CLIENT_STATUS_FAILED);
    OK(result_take, result);
    CHECK(result->job->job_type == FLEETCORE_JOB_TYPE_BATCH && result->job->outcome == FLEETCORE_JOB_OUTCOME_FAILED);
    CHECK(result->job->failed == 1 && result->job->completed == 0 && !*result->job->parent);

    ASK(job_retry, NULL, "work");
    report(engine, "work", FLEETCORE_CLIENT_STATUS_COMPLETE);
    ASK(job_wait_finished, NULL, "work");
    CHECK(result->job->outcome == FLEETCORE_JOB_OUTCOME_SUCCEEDED);
    CHECK(result->job->failed == 0 && result->job->completed == 1);
    OK(engine_advance, engine, 600000);
    EXPECT(NOT_FOUND, "work", job_get, engine, NULL, "work", NULL, NULL);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}

TEST(a_system_job_reaches_a_machine_that_joins) {
    fleetcore_engine *engine = open_with_machine(MANUAL_CLOCK);
    fleetcore_result *result = NULL;
    submit_job(engine, JOB_HCL("daemon", "system", "", "", ""));
    OK(machine_register, engine, "m1", &host_profile, NULL, NULL);
    ASK(allocation_list, LIVE("daemon"));
    CHECK(result->count == 2 && SAME(result->allocations[1]->machine, "m1"));
    ASK(job_versions, NULL, "daemon");
    CHECK(result->versions[0]->job->job_type == FLEETCORE_JOB_TYPE_SYSTEM && !result->versions[0]->job->is_parent);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}

TEST(a_built_job_has_the_policies_of_its_type) {
    fleetcore_jobfile *file;
    const char *json;
    OK(jobfile_build,
       "{\"ID\": \"work\", \"Name\": \"work\", \"Type\": \"batch\", \"TaskGroups\": [{\"Name\": \"app\", "
       "\"Tasks\": [{\"Name\": \"main\", \"Driver\": \"exec\", \"RestartPolicy\": {\"Attempts\": 1}}]}]}",
       &file);
    OK(jobfile_resolved_json, file, &json);
    fleetcore_jobfile *written = read_job(JOB_HCL("work", "batch", "", "", "restart { attempts = 1 }"));
    const char *expected;
    OK(jobfile_resolved_json, written, &expected);
    CHECK(SAME(json, expected));
    fleetcore_jobfile_free(written);
    fleetcore_jobfile_free(file);
}

TEST(a_periodic_job_launches_on_the_clock_and_on_request) {
    const uint64_t second = 1000000000, new_year = 1767225600;
    fleetcore_engine *engine = open_with_machine(MANUAL_CLOCK);
    fleetcore_result *result = NULL;
    submit_job(engine, JOB_HCL("tick", "batch", "periodic { crons = [\"*/10 * * * *\"] }", "", ""));
    ASK(job_versions, NULL, "tick");
    const fleetcore_job *job = result->versions[0]->job;
    CHECK(job->is_parent && job->is_periodic && !job->awaits_dispatch);
    ASK(job_get, NULL, "tick");
    CHECK(result->job->next_launch == (new_year + 600) * second && result->job->children->running == 0);

    OK(engine_advance, engine, 601000);
    ASK(job_get, NULL, "tick/periodic-1767226200");
    CHECK(SAME(result->job->parent, "tick") && result->job->allocations == 1);
    ASK(job_launch, NULL, "tick");
    CHECK(SAME(result->commit->child, "tick/periodic-1767226201"));
    report(engine, result->commit->child, FLEETCORE_CLIENT_STATUS_COMPLETE);
    ASK(job_get, NULL, "tick");
    CHECK(result->job->children->running == 1 && result->job->children->dead == 1);
    EXPECT(CONFLICT, "only its children run", job_wait_finished, engine, NULL, "tick", NULL, NULL);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}

TEST(a_dispatch_brings_its_meta_and_a_binary_payload) {
    static const uint8_t payload[] = {0, 255, 10}, too_long[16385];
    fleetcore_engine *engine = open_with_machine(MANUAL_CLOCK);
    fleetcore_result *result = NULL;
    submit_job(engine, JOB_HCL("encode", "batch", "parameterized {\npayload = \"required\"\nmeta_required = [\"input\"]\n}",
                               "", "dispatch_payload { file = \"in.bin\" }"));
    EXPECT(INVALID, "requires a payload", job_dispatch, engine, NULL, "encode", NULL, NULL, NULL);
    fleetcore_dispatch dispatch = {.size = sizeof dispatch,
                                   .meta = &(fleetcore_pair){"input", "a"},
                                   .meta_count = 1,
                                   .payload = too_long,
                                   .payload_length = sizeof too_long,
                                   .idempotency_token = "once",
                                   .id_prefix = "run",
                                   .priority = 70};
    EXPECT(LIMIT, "16384", job_dispatch, engine, NULL, "encode", &dispatch, NULL, NULL);
    dispatch.payload = payload, dispatch.payload_length = sizeof payload;
    ASK(job_dispatch, NULL, "encode", &dispatch);
    char child[64];
    snprintf(child, sizeof child, "%s", result->commit->child);
    CHECK(strstr(child, "encode/dispatch-run-") == child);
    dispatch.json = "{\"meta\": {\"input\": \"b\"}, \"payload\": \"AQ==\", \"idempotency_token\": \"once\"}";
    ASK(job_dispatch, NULL, "encode", &dispatch);
    CHECK(SAME(result->commit->child, child) && !result->commit->evaluation);

    ASK(machine_assignments, "m0");
    const fleetcore_assignment *it = result->assignments[0];
    CHECK(result->count == 1 && it->dispatched_payload_length == sizeof payload);
    CHECK(memcmp(it->dispatched_payload, payload, sizeof payload) == 0);
    CHECK(SAME(it->tasks[0]->payload_file, "in.bin") && SAME(variable(it->tasks[0], "NOMAD_META_input"), "a"));
    const char *json;
    OK(result_json, result, &json);
    CHECK(strstr(json, "\"dispatched_payload\":\"AP8K\"") && strstr(json, "\"payload_file\":\"in.bin\""));
    ASK(job_versions, NULL, child);
    CHECK(result->versions[0]->job->priority == 70 && !result->versions[0]->job->awaits_dispatch);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}

TEST(the_dry_run_names_what_a_job_would_preempt) {
    fleetcore_jobfile *file = read_job(JOB_HCL("high", "service", "", "", "resources { memory = 8000 }"));
    for (size_t allowed = 0; allowed < 2; allowed++) {
        fleetcore_engine *engine =
            open_with_machine(allowed ? "{\"manual_clock\": true, \"preemption\": {\"service\": true}}" : MANUAL_CLOCK);
        fleetcore_result *result = NULL;
        submit_job(engine, JOB_HCL("low", "batch", "priority = 10", "", ""));
        ASK(job_dry_run, file);
        CHECK(result->dry_run->preempted_count == allowed && result->dry_run->shortfall_count == 1 - allowed);
        if (allowed) {
            uint64_t victim = result->dry_run->preempted[0]->id;
            CHECK(SAME(result->dry_run->preempted[0]->job, "low"));
            ASK(job_submit, file);
            ASK(allocation_get, victim);
            CHECK(result->allocation->desired == FLEETCORE_DESIRED_STATUS_EVICT);
            ASK(allocation_get, result->allocation->preempted_by);
            CHECK(result->allocation->preempted_count == 1 && result->allocation->preempted[0] == victim);
        }
        fleetcore_result_free(result);
        fleetcore_engine_free(engine);
    }
    fleetcore_jobfile_free(file);
}

TEST(a_disconnected_singleton_is_replaced_only_once_it_is_lost) {
    fleetcore_engine *engine = open_with_machine(MANUAL_CLOCK);
    fleetcore_result *result = NULL;
    submit_job(engine, JOB_HCL("one", "service", "", "disconnect {\nlost_after = \"12h\"\nreplace = false\n}", ""));
    report(engine, "one", FLEETCORE_CLIENT_STATUS_RUNNING);
    OK(engine_advance, engine, 60000);
    OK(machine_register, engine, "m1", &host_profile, NULL, NULL);
    ASK(machine_set_down, "m0");
    OK(engine_advance, engine, 11 * 3600000);
    ASK(machine_get, "m0");
    CHECK(result->machine->readiness == FLEETCORE_READINESS_DISCONNECTED);
    ASK(allocation_list, LIVE("one"));
    CHECK(result->count == 1 && result->allocations[0]->status == FLEETCORE_CLIENT_STATUS_UNKNOWN);
    OK(engine_advance, engine, 3600000);
    ASK(allocation_list, LIVE("one"));
    CHECK(result->count == 1 && SAME(result->allocations[0]->machine, "m1"));
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}

TEST(a_submission_and_its_dry_run_warn_of_settings_without_effect) {
    fleetcore_engine *engine = open_with_machine(MANUAL_CLOCK);
    fleetcore_result *result = NULL;
    fleetcore_jobfile *file = read_job(JOB_HCL("web", "service", "all_at_once = true", "update { stagger = \"1s\" }", ""));
    ASK(job_dry_run, file);
    CHECK(strstr(result->dry_run->warnings, "all_at_once has no effect"));
    ASK(job_submit, file);
    CHECK(strstr(strchr(result->commit->warnings, '\n'), "stagger has no effect") && !*result->commit->child);
    ASK(job_stop, NULL, "web");
    CHECK(!*result->commit->warnings);
    fleetcore_jobfile_free(file);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}
