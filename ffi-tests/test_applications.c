// Applications on a cluster of the host's callbacks, the facade, and bootstrap.
#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

#include "calls.h"

// A cluster whose pods run at once. Its engine is on the manual clock, so it needs no lock.
struct cluster {
    const fleetcore_cluster_reporter *reporter;
    int generation, listings, annotated, exposed, removed, detached, destroyed;
};

static uint32_t attach(uintptr_t context, const fleetcore_call *call, const char *owner,
                       const fleetcore_cluster_reporter *reporter) {
    const fleetcore_engine *engine;
    EXPECT(REENTRANT, "attach", call_engine, call, &engine);
    CHECK(strstr(owner, "\"fleet\":\"ours\""));
    EXPECT(INVALID, "reporter", cluster_reporter_report, NULL, "[]");
    EXPECT(INVALID, "reports", cluster_reporter_report, reporter, NULL);
    EXPECT(INVALID, "poods", cluster_reporter_report, reporter, "[{\"application\": {\"poods\": []}}]");
    OK(cluster_reporter_report, reporter, "[\"in_step\"]");
    ((struct cluster *)context)->reporter = reporter;
    return FLEETCORE_OUTCOME_DONE;
}

static void expect_json(const fleetcore_call *call, const char *part) {
    const char *json;
    OK(call_json, call, &json);
    if (!strstr(json, part)) FAIL("%s lacks %s", json, part);
}

static uint32_t ensure(uintptr_t context, const fleetcore_call *call, const char *application, uint32_t scale) {
    struct cluster *cluster = (struct cluster *)context;
    expect_json(call, "\"pod\":\"version: 3\"");
    char *text;
    size_t length;
    FILE *report = open_memstream(&text, &length);
    fprintf(report,
            "[{\"application\": {\"application\": \"%s\", \"workload_id\": \"w\", \"scale\": %u, \"generation\": %d, "
            "\"status\": {\"value\": \"active\"}, \"service\": {\"provider_id\": \"s\", \"addresses\": [\"10.1.0.1\"]}, "
            "\"pods\": [",
            application, scale, ++cluster->generation);
    for (uint32_t pod = 0; pod < scale; pod++) {
        fprintf(report,
                "%s{\"provider_id\": \"pod-%u\", \"address\": \"10.0.0.%u\", \"ports\": [\"80/TCP\"], \"stateful\": true, "
                "\"status\": {\"value\": \"running\"}, \"filesystems\": [{\"store\": \"data\", \"provider_id\": "
                "\"claim-%u\", \"size_mib\": 256, \"volume\": {\"provider_id\": \"disk-%u\", \"size_mib\": 256}}]}",
                pod ? ", " : "", pod, pod, pod, pod);
    }
    fputs("]}}]", report);
    fclose(report);
    OK(cluster_reporter_report, cluster->reporter, text);
    free(text);
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t expose(uintptr_t context, const fleetcore_call *call, const char *application) {
    expect_json(call, "\"external-hostname\":\"shop.test\"");
    ((struct cluster *)context)->exposed = strcmp(application, "shop") == 0;
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t unexpose(uintptr_t context, const fleetcore_call *call, const char *application) {
    expect_json(call, application);
    ((struct cluster *)context)->exposed = false;
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t remove_objects(uintptr_t context, const fleetcore_call *call, const char *application) {
    struct cluster *cluster = (struct cluster *)context;
    expect_json(call, application);
    char text[100];
    snprintf(text, sizeof text, "[{\"application\": {\"application\": \"%s\"}}]", application);
    OK(cluster_reporter_report, cluster->reporter, text);
    cluster->removed += strcmp(application, "orphan") == 0;
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t annotate(uintptr_t context, const fleetcore_call *call, const char *application, const char *pod,
                         const char *unit) {
    expect_json(call, pod);
    CHECK(strcmp(application, "shop") == 0 && strncmp(unit, "shop/", 5) == 0 && unit[5] == pod[4]);
    ((struct cluster *)context)->annotated |= 1 << (unit[5] - '0');
    return FLEETCORE_OUTCOME_DONE;
}

// A refused item spoils the first answer.
static uint32_t list_applications(uintptr_t context, const fleetcore_call *call) {
    EXPECT(INVALID, "call", call_add_application, NULL, "orphan");
    if (((struct cluster *)context)->listings++ == 0) {
        EXPECT(INVALID, "name is null", call_add_application, call, NULL);
        EXPECT(INVALID, "UTF-8", call_add_application, call, "\xff");
    }
    OK(call_add_application, call, "orphan");
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t check_spec(uintptr_t context, const fleetcore_call *call, const char *application) {
    const char *json;
    CHECK(context && *application);
    OK(call_json, call, &json);
    if (strstr(json, "\"raw\"")) OK(call_add_problem, call, "kind", "only pod specs run here");
    return FLEETCORE_OUTCOME_DONE;
}

static void detach(uintptr_t context) { ((struct cluster *)context)->detached++; }
static void destroy(uintptr_t context) { ((struct cluster *)context)->destroyed++; }

static fleetcore_cluster table_of(struct cluster *cluster) {
    return (fleetcore_cluster){sizeof(fleetcore_cluster), (uintptr_t)cluster, destroy, attach, ensure, expose, unexpose,
                               remove_objects, annotate, list_applications, check_spec, detach, NULL};
}

static fleetcore_engine *open_on(struct cluster *cluster) {
    fleetcore_cluster table = table_of(cluster);
    fleetcore_ports ports = {.size = sizeof ports, .cluster = &table};
    fleetcore_engine *engine;
    OK(engine_open, "{\"manual_clock\": true, \"fleet_id\": \"ours\"}", &ports, &engine);
    return engine;
}

static void expect_pods(const fleetcore_engine *engine, size_t count) {
    fleetcore_result *units, *storage, *shop;
    OK(engine_advance, engine, 5000);
    OK(application_units, engine, "shop", NULL, &units);
    CHECK(units->count == count);
    const fleetcore_unit *last = units->units[count - 1];
    CHECK(last->container_status->value == FLEETCORE_STATUS_VALUE_RUNNING && last->life == FLEETCORE_LIFE_ALIVE);
    CHECK((size_t)(last->address[7] - '0') == count - 1 && strcmp(last->ports[0], "80/TCP") == 0);
    OK(application_storage, engine, "shop", NULL, &storage);
    const fleetcore_storage *data = storage->storage[count - 1];
    CHECK(strcmp(data->owner, last->name) == 0 && data->filesystem->size_mib == 256 && data->volume->size_mib == 256);
    OK(application_get, engine, "shop", NULL, &shop);
    CHECK(shop->application->scale == count && shop->application->status->value == FLEETCORE_STATUS_VALUE_ACTIVE);
    CHECK(strcmp(shop->application->service->addresses[0], "10.1.0.1") == 0);
    fleetcore_result_free(units);
    fleetcore_result_free(storage);
    fleetcore_result_free(shop);
}

static void expect_events_of_a_whole_life(const fleetcore_subscription *events) {
    int applications = 0, units = 0, storage = 0, removed_units = 0, cleared = 0;
    for (fleetcore_event *event;; fleetcore_event_free(event)) {
        OK(subscription_try_next, events, &event);
        if (!event) break;
        applications += event->kind == FLEETCORE_EVENT_KIND_APPLICATION && strcmp(event->application->name, "shop") == 0;
        units += event->kind == FLEETCORE_EVENT_KIND_UNIT && strcmp(event->unit->name, "shop/2") == 0;
        storage += event->kind == FLEETCORE_EVENT_KIND_STORAGE && strcmp(event->storage->name, "data/2") == 0;
        removed_units += event->removed && event->removed->kind == FLEETCORE_EVENT_KIND_UNIT;
        cleared += event->notice && event->notice->kind == FLEETCORE_NOTICE_KIND_RESOURCES_CLEARED &&
                   strcmp(event->notice->subject, "shop") == 0;
    }
    CHECK(applications > 0 && units > 0 && storage > 0 && removed_units == 3 && cleared == 1);
}

bool a_cluster_of_callbacks_runs_an_application(void) {
    struct cluster cluster = {0};
    fleetcore_engine *engine = open_on(&cluster);
    fleetcore_subscription *events;
    OK(subscription_open, engine, NULL, NULL, &events);
    OK(application_deploy, engine, "{\"name\": \"shop\", \"storage\": {\"data\": {\"pool\": \"kubernetes\"}}}", NULL, NULL);
    EXPECT(DOCUMENT, "only pod specs", application_set_spec, engine, "shop", FLEETCORE_SPEC_KIND_RAW, "{}", NULL, NULL);
    OK(application_set_spec, engine, "shop", FLEETCORE_SPEC_KIND_POD, "version: 3", NULL, NULL);
    expect_pods(engine, 1);

    OK(application_configure, engine, "shop", "{\"external-hostname\": \"shop.test\"}", NULL, NULL);
    OK(application_expose, engine, "shop", NULL, NULL);
    OK(application_scale, engine, "shop", 3, NULL, NULL);
    expect_pods(engine, 3);
    CHECK(cluster.annotated == 7 && cluster.exposed);

    OK(application_unexpose, engine, "shop", NULL, NULL);
    OK(application_scale, engine, "shop", 1, NULL, NULL);
    expect_pods(engine, 1);
    CHECK(!cluster.exposed);

    OK(application_remove, engine, "shop", NULL, NULL);
    OK(engine_advance, engine, 5000);
    expect_events_of_a_whole_life(events);
    fleetcore_subscription_free(events);
    fleetcore_engine_free(engine);
    return cluster.detached == 1 && cluster.destroyed == 1;
}

bool a_wrong_listing_of_applications_is_repeated(void) {
    struct cluster cluster = {0};
    fleetcore_engine *engine = open_on(&cluster);
    OK(provisioner_declare_complete, engine, NULL, NULL);
    OK(engine_advance, engine, 0);
    CHECK(cluster.listings == 1 && cluster.removed == 0);
    OK(engine_advance, engine, 5000);
    fleetcore_engine_free(engine);
    return cluster.listings == 2 && cluster.removed == 1;
}

bool a_cluster_fails_its_engine(void) {
    struct cluster cluster = {0};
    fleetcore_engine *engine = open_on(&cluster);
    EXPECT(INVALID, "reporter", cluster_reporter_report_failure, NULL, "the watch is dead");
    OK(cluster_reporter_report_failure, cluster.reporter, "the watch is dead");
    fleetcore_engine_advance(engine, 0, NULL);
    EXPECT(FAILED, "the watch is dead", engine_strays, engine, NULL, NULL);
    fleetcore_engine_free(engine);
    return true;
}

TEST(the_manuals_application_is_deployed) {
    struct cluster cluster = {0};
    fleetcore_engine *engine = open_on(&cluster);
    fleetcore_result *result = NULL;
    fleetcore_error *error = NULL;
    const char *yaml = "version: 3";

    const char *shop = "{\"name\": \"shop\", \"storage\": {\"data\": {\"pool\": \"kubernetes\"}}}";
    int failed = fleetcore_application_deploy(engine, shop, NULL, NULL, &error) ||
                 fleetcore_application_set_spec(engine, "shop", FLEETCORE_SPEC_KIND_POD, yaml, NULL, NULL, &error) ||
                 fleetcore_application_get(engine, "shop", NULL, &result, &error);

    if (failed) FAIL("%s", error->message);
    CHECK(result->application->scale == 1);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}

TEST(a_cluster_that_lacks_a_callback_is_refused_and_destroyed) {
    struct cluster cluster = {0};
    fleetcore_cluster table = table_of(&cluster);
    fleetcore_ports ports = {.size = sizeof ports, .cluster = &table};
    fleetcore_engine *engine;
    table.ensure = NULL;
    EXPECT(INVALID, "fleetcore_cluster.ensure", engine_open, NULL, &ports, &engine);
    CHECK(cluster.destroyed == 1 && cluster.detached == 0);
}

TEST(the_facade_answers_each_item_and_only_a_controller) {
    struct world world;
    host_init(&world.host, NULL, NULL);
    world_open(&world, true);
    fleetcore_facade *facade;
    EXPECT(DENIED, "permission denied", facade_open, world.engine, false, &facade);

    fleetcore_result *result;
    const char *tags[] = {"application-shop", "application-absent"}, *json;
    OK(facade_scale, world.engine, world.facade, tags, COUNT(tags), NULL, &result);
    OK(result_json, result, &json);
    CHECK(result->count == 2 && strstr(json, "[{\"result\":2},{\"error\":") && strstr(json, "\"code\":\"not found\""));
    fleetcore_result_free(result);
    OK(facade_watch_applications, world.engine, world.facade, NULL, &result);
    CHECK(strcmp(result->text, "2") == 0 && result->count == 1 && strcmp(result->texts[0], "shop") == 0);
    fleetcore_result_free(result);

    fleetcore_engine *other;
    OK(engine_open, MANUAL_CLOCK, NULL, &other);
    EXPECT(INVALID, "another engine", facade_life, other, world.facade, tags, 1, NULL, NULL);
    fleetcore_engine_free(other);
    world_free(&world);
}

// The `kubernetes` section for a port on loopback.
#define KUBERNETES_AT                                                                                     \
    "{\"access\": {\"kubeconfig_text\": \"{current-context: c, contexts: [{name: c, context: {cluster: c, " \
    "user: u}}], users: [{name: u, user: {token: t}}], clusters: [{name: c, cluster: {server: "           \
    "'https://127.0.0.1:%d'}}]}\"}}"

TEST(a_bad_pod_spec_is_refused_with_its_path_and_line) {
    int port, silent = listen_on_loopback(&port);
    char config[512];
    snprintf(config, sizeof config, "{\"cluster\": \"kubernetes\", \"kubernetes\": " KUBERNETES_AT "}", port);
    fleetcore_engine *engine;
    fleetcore_status opened = fleetcore_engine_open(config, NULL, &engine, NULL);
    if (opened == FLEETCORE_STATUS_DISABLED && !getenv("CI")) {
        printf("skipped pod specs: build with FEATURES=default\n");
        close(silent);
        return;
    }
    CHECK(opened == FLEETCORE_STATUS_OK);
    OK(application_deploy, engine, "{\"name\": \"shop\"}", NULL, NULL);
    const char *spec = "version: 3\ncontainers:\n  - image: web\n    colour: red\n    name: Web_1\n"
                       "    volumeConfig: [{name: v, mountPath: /v, emptyDir: {sizeLimit: lots}}]\n";
    const char *paths[] = {"containers[0].colour", "containers[0].name", "containers[0].volumeConfig[0].emptyDir.sizeLimit"};
    fleetcore_error *error = NULL;
    CHECK(fleetcore_application_set_spec(engine, "shop", FLEETCORE_SPEC_KIND_POD, spec, NULL, NULL, &error) ==
          FLEETCORE_STATUS_DOCUMENT);
    CHECK(error->problem_count == COUNT(paths));
    for (size_t i = 0; i < COUNT(paths); i++)
        CHECK(strcmp(error->problems[i]->path, paths[i]) == 0 && error->problems[i]->line == 4 + i);
    fleetcore_error_free(error);
    fleetcore_engine_free(engine);
    close(silent);
}

#define OWNER "{\"fleet\": \"ours\", \"controller\": \"main\"}"
#define CONTROLLER                                                                                  \
    "{\"name\": \"main\", \"owner\": " OWNER ", \"storage_class\": \"standard\", \"payload\": {"    \
    "\"api_port\": 80, \"data_directory\": \"/data\", \"containers\": [{\"name\": \"api\", \"image\": \"api:1\"}]}}"

static void expect_bootstrap(const char *function, const char *kubernetes, const char *document,
                             const fleetcore_cancel *cancel, fleetcore_status expected, const char *words) {
    fleetcore_error *error = NULL;
    fleetcore_status status =
        strcmp(function, "deploy") == 0 ? fleetcore_bootstrap_deploy(kubernetes, document, NULL, 0, cancel, NULL, &error)
        : strcmp(function, "find") == 0 ? fleetcore_bootstrap_find(kubernetes, document, cancel, NULL, &error)
                                        : fleetcore_bootstrap_destroy(kubernetes, "main", document, 0, cancel, &error);
    test_expect(__FILE__, __LINE__, function, expected, words, status, error);
}

// A server that never answers, and cancels the call that connects to it.
struct listener {
    int socket, peer;
    fleetcore_cancel *cancel;
};

static void *cancel_on_contact(void *argument) {
    struct listener *listener = argument;
    listener->peer = accept(listener->socket, NULL, NULL);
    OK(cancel_fire, listener->cancel);
    return NULL;
}

bool bootstrap_is_checked_and_cancelled(const char *function) {
    const char *document = strcmp(function, "deploy") == 0 ? CONTROLLER : OWNER;
    fleetcore_engine *engine;
    if (fleetcore_engine_open("{\"cluster\": \"kubernetes\"}", NULL, &engine, NULL) == FLEETCORE_STATUS_DISABLED) {
        expect_bootstrap(function, "{}", document, NULL, FLEETCORE_STATUS_DISABLED, "`kubernetes` feature");
        printf("skipped bootstrap: build with FEATURES=default\n");
        return !getenv("CI");
    }
    int port;
    struct listener listener = {.socket = listen_on_loopback(&port)};
    char kubernetes[512];
    snprintf(kubernetes, sizeof kubernetes, KUBERNETES_AT, port);
    expect_bootstrap(function, NULL, document, NULL, FLEETCORE_STATUS_INVALID, "kubernetes is null");
    expect_bootstrap(function, "{}", document, NULL, FLEETCORE_STATUS_INVALID, "access");
    expect_bootstrap(function, kubernetes, NULL, NULL, FLEETCORE_STATUS_INVALID, "is null");
    expect_bootstrap(function, kubernetes, "\xff", NULL, FLEETCORE_STATUS_INVALID, "UTF-8");
    expect_bootstrap(function, kubernetes, "{\"flet\": 1}", NULL, FLEETCORE_STATUS_INVALID, "flet");

    pthread_t thread;
    OK(cancel_new, &listener.cancel);
    CHECK(pthread_create(&thread, NULL, cancel_on_contact, &listener) == 0);
    expect_bootstrap(function, kubernetes, document, listener.cancel, FLEETCORE_STATUS_CANCELLED, "");
    pthread_join(thread, NULL);
    close(listener.peer);
    close(listener.socket);
    fleetcore_cancel_free(listener.cancel);
    return true;
}
