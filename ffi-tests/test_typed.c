// Applications and jobs, for a host without a JSON parser.
#include "calls.h"

struct cluster {
    const fleetcore_cluster_reporter *reporter;
    int ensured;
};

static uint32_t attach(uintptr_t context, const fleetcore_call *call, const char *owner,
                       const fleetcore_cluster_reporter *reporter) {
    const fleetcore_workload *workload;
    const char *fleet;
    EXPECT(INVALID, "no workload", call_workload, call, &workload);
    EXPECT(INVALID, "reporter", cluster_reporter_fleet_id, NULL, &fleet);
    EXPECT(INVALID, "reporter", cluster_reporter_report_in_step, NULL);
    EXPECT(INVALID, "observation", cluster_reporter_observe, reporter, NULL);
    OK(cluster_reporter_fleet_id, reporter, &fleet);
    CHECK(SAME(fleet, "ours") && owner);
    OK(cluster_reporter_report_in_step, reporter);
    ((struct cluster *)context)->reporter = reporter;
    return FLEETCORE_OUTCOME_DONE;
}

// Its one pod is marked as unit 7 already.
static uint32_t ensure(uintptr_t context, const fleetcore_call *call, const char *application, uint32_t scale) {
    struct cluster *cluster = (struct cluster *)context;
    const fleetcore_workload *it;
    OK(call_workload, call, &it);
    CHECK(SAME(it->application, application) && it->scale == scale && SAME(it->info->spec, "version: 3"));
    CHECK(it->info->spec_kind == FLEETCORE_SPEC_KIND_POD && it->info->filesystem_count == 1);
    CHECK(it->config_count == 1 && SAME(it->config[0]->key, "colour") && SAME(it->config[0]->value, "red"));

    fleetcore_observed_status running = {.size = sizeof running, .value = FLEETCORE_STATUS_VALUE_RUNNING},
                              active = {.size = sizeof active, .value = FLEETCORE_STATUS_VALUE_ACTIVE};
    fleetcore_observed_volume volume = {.size = sizeof volume, .provider_id = "disk", .size_mib = 512};
    fleetcore_observed_filesystem filesystem = {.size = sizeof filesystem,
                                                .store = it->info->filesystems[0]->store,
                                                .provider_id = "claim",
                                                .size_mib = it->info->filesystems[0]->size_mib,
                                                .volume = &volume};
    fleetcore_observed_pod pod = {.size = sizeof pod,
                                  .provider_id = "pod",
                                  .address = "10.0.0.1",
                                  .status = &running,
                                  .unit = "shop/7",
                                  .filesystems = &filesystem,
                                  .filesystem_count = 1};
    fleetcore_observation seen = {.size = sizeof seen,
                                  .application = application,
                                  .incarnation = it->incarnation,
                                  .workload_id = "w",
                                  .has_scale = true,
                                  .scale = scale,
                                  .status = &active,
                                  .pods = &pod,
                                  .pod_count = 1};
    OK(cluster_reporter_observe, cluster->reporter, &seen);
    cluster->ensured++;
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t check_config(uintptr_t context, const fleetcore_call *call, const char *application) {
    const fleetcore_workload *it;
    OK(call_workload, call, &it);
    CHECK(context && SAME(it->application, application));
    if (!SAME(it->config[0]->value, "red")) OK(call_add_problem, call, it->config[0]->key, "must be red");
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t unused(uintptr_t context, const fleetcore_call *call, const char *application) {
    (void)context, (void)call;
    FAIL("nothing more should happen to %s", application);
}

static uint32_t annotate(uintptr_t context, const fleetcore_call *call, const char *application, const char *pod,
                         const char *unit) {
    (void)pod, (void)unit;
    return unused(context, call, application);
}

static uint32_t list_none(uintptr_t context, const fleetcore_call *call) {
    (void)context, (void)call;
    return FLEETCORE_OUTCOME_DONE;
}

#define SHOP                                                                                        \
    "{\"name\": \"shop\", \"spec\": {\"pod\": \"version: 3\"}, \"config\": {\"colour\": \"red\"}, " \
    "\"storage\": {\"data\": {\"pool\": \"kubernetes\", \"size_mib\": 256}}}"

static void expect_status(const fleetcore_engine *engine, const char *words) {
    fleetcore_result *result;
    OK(engine_advance, engine, 0);
    OK(application_get, engine, "shop", NULL, &result);
    const char *message = result->application->status->message;
    CHECK(*words ? strstr(message, words) != NULL : !*message);
    fleetcore_result_free(result);
}

bool a_cluster_needs_no_json(void) {
    struct cluster cluster = {0};
    fleetcore_cluster table = {.size = sizeof table,
                               .context = (uintptr_t)&cluster,
                               .attach = attach,
                               .ensure = ensure,
                               .expose = unused,
                               .unexpose = unused,
                               .remove = unused,
                               .annotate = annotate,
                               .applications = list_none,
                               .check_config = check_config};
    fleetcore_ports ports = {.size = sizeof ports, .cluster = &table};
    fleetcore_engine *engine;
    fleetcore_result *result;
    OK(engine_open, "{\"manual_clock\": true, \"fleet_id\": \"ours\", \"on_error\": \"stop\"}", &ports, &engine);
    OK(application_deploy, engine, SHOP, NULL, NULL);
    EXPECT(DOCUMENT, "colour: must be red", application_configure, engine, "shop", "{\"colour\": \"blue\"}", NULL, NULL);

    OK(application_wait_applied, engine, "shop", (&(fleetcore_wait){sizeof(fleetcore_wait), .nonblocking = true}), &result);
    EXPECT(PENDING, "", result_take, result);
    OK(engine_advance, engine, 0);
    OK(result_take, result);
    CHECK(result->application->status->value == FLEETCORE_STATUS_VALUE_ACTIVE);
    fleetcore_result_free(result);
    OK(application_storage, engine, "shop", NULL, &result);
    CHECK(SAME(result->storage[0]->owner, "shop/7") && result->storage[0]->filesystem->size_mib == 256);
    CHECK(result->storage[0]->volume->size_mib == 512);
    fleetcore_result_free(result);

    OK(cluster_reporter_report_trouble, cluster.reporter, "no route");
    expect_status(engine, "no route");
    OK(cluster_reporter_report_in_step, cluster.reporter);
    expect_status(engine, "");

    int before = cluster.ensured;
    OK(cluster_reporter_report_watch_closed, cluster.reporter);
    OK(engine_advance, engine, 60000);
    CHECK(cluster.ensured == before);
    OK(engine_resume, engine, NULL, NULL);
    OK(engine_advance, engine, 0);
    fleetcore_engine_free(engine);
    return cluster.ensured == before + 1;
}

// Makes a bulk call, in place of the last one.
#define BULK(function, ...)        \
    fleetcore_result_free(result); \
    OK(facade_##function, engine, facade, __VA_ARGS__, NULL, &result)

TEST(the_facades_answers_are_typed_and_a_bad_item_fails_alone) {
    fleetcore_engine *engine;
    fleetcore_facade *facade;
    fleetcore_result *result = NULL;
    OK(engine_open, MANUAL_CLOCK, NULL, &engine);
    OK(application_deploy, engine, SHOP, NULL, NULL);
    OK(facade_open, engine, true, &facade);
    const char *tags[] = {"application-absent", "application-shop"};
    BULK(scale, tags, 2);
    CHECK(SAME(result->items[0]->error->code, "not found") && !result->items[1]->error && result->items[1]->number == 1);
    BULK(life, ((const char *[]){NULL, "application-shop", "caf\xe9"}), 3);
    CHECK(strstr(result->items[0]->error->message, "null") && strstr(result->items[2]->error->message, "UTF-8"));
    CHECK(SAME(fleetcore_life_word(result->items[1]->life), "alive"));
    BULK(deployment_mode, tags, 2);
    CHECK(result->items[1]->mode == FLEETCORE_DEPLOYMENT_MODE_WORKLOAD);
    BULK(config, tags, 2);
    CHECK(result->items[1]->config_count == 1 && SAME(result->items[1]->config[0]->value, "red"));
    BULK(provisioning_info, tags, 2);
    CHECK(SAME(result->items[1]->info->spec, "version: 3") && result->items[1]->info->filesystems[0]->size_mib == 256);
    BULK(watch_scale, tags, 2);
    CHECK(SAME(result->items[1]->text, "1"));
    BULK(add_units, "[7, {\"tag\": \"application-shop\", \"provider_id\": \"pod\", \"number\": 3}]");
    CHECK(result->items[0]->error && SAME(result->items[1]->text, "unit-shop-3"));

    BULK(set_operator_status,
         "[{\"tag\": \"application-shop\", \"status\": {\"value\": \"error\", \"message\": \"broken\"}},"
         " {\"tag\": \"unit-shop-0\", \"status\": {\"value\": \"\"}},"
         " {\"tag\": \"application-shop\", \"status\": {\"value\": \"splendid\"}}]");
    CHECK(result->count == 3 && !result->items[0]->error && strstr(result->items[2]->error->message, "splendid"));
    CHECK(SAME(result->items[1]->error->message, "\"unit-shop-0\" is not a valid application tag"));
    expect_status(engine, "broken");

    BULK(update_units, "[{\"tag\": \"application-shop\", \"pods\": [{\"provider_id\": \"pod\", \"ports\": null}]},"
                       " {\"tag\": \"application-shop\", \"scale\": 5, \"pods\": [{\"provider_id\": \"pod\"}]}]");
    CHECK(strstr(result->items[0]->error->message, "[0].pods[0].ports") && result->items[1]->scale_error);
    CHECK(result->items[1]->unit_count == 1 && SAME(result->items[1]->units[0].value, "unit-shop-3"));
    fleetcore_result_free(result);
    fleetcore_facade_free(facade);
    fleetcore_engine_free(engine);
}

static uint32_t refuse(uintptr_t context, const fleetcore_call *call, const fleetcore_job *job) {
    CHECK(context && SAME(job->meta[0].value, "hello"));
    OK(call_add_problem, call, "TaskGroups[0].Tasks[0].Driver", "is not installed");
    return FLEETCORE_OUTCOME_DONE;
}

TEST(a_runners_refusal_names_the_line_of_a_job_with_a_virtual_file) {
    fleetcore_pair motd = {"motd.txt", "hello"};
    fleetcore_job_source source = {.size = sizeof source,
                                   .path = "web.hcl",
                                   .text = "job \"web\" {\n  meta { motd = file(\"motd.txt\") }\n  group \"app\" {\n"
                                           "    task \"server\" {\n      driver = \"exec\"\n    }\n  }\n}\n",
                                   .files = &motd,
                                   .file_count = 1};
    fleetcore_jobfile *file;
    OK(jobfile_read, &source, &file);
    const fleetcore_reporter *reporter;
    fleetcore_runner runner = idle_runner(&reporter);
    runner.check = refuse;
    fleetcore_ports ports = {.size = sizeof ports, .runner = &runner};
    fleetcore_engine *engine;
    OK(engine_open, MANUAL_CLOCK, &ports, &engine);
    EXPECT(DOCUMENT, "web.hcl:5:", job_submit, engine, file, NULL, NULL);
    EXPECT(DOCUMENT, "web.hcl:5:", job_submit_if, engine, file, 0, NULL, NULL);
    fleetcore_engine_free(engine);
    fleetcore_jobfile_free(file);
}

TEST(a_jobs_payload_is_typed) {
    fleetcore_jobfile *file = read_job("{\"ID\": \"web\", \"Payload\": \"anything\", \"TaskGroups\": [{\"Name\": \"app\"}]}");
    const fleetcore_job *job;
    OK(jobfile_validate, file, &job);
    CHECK(SAME(job->payload, "anything"));
    fleetcore_jobfile_free(file);
}
