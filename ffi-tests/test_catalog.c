// Services and variables.
#include "host.h"

static fleetcore_subscription *subscribe(const fleetcore_engine *engine, uint32_t topic) {
    fleetcore_interest interest = {.size = sizeof interest, .topics = &topic, .topic_count = 1};
    fleetcore_subscription *events;
    OK(subscription_open, engine, &interest, NULL, &events);
    return events;
}

// The last of the events that are waiting.
static fleetcore_event *latest(const fleetcore_subscription *events) {
    for (fleetcore_event *last = NULL, *next;; last = next) {
        OK(subscription_try_next, events, &next);
        CHECK(last || next);
        if (!next) return last;
        fleetcore_event_free(last);
    }
}

TEST(a_variable_is_set_on_a_condition_and_only_a_get_has_its_items) {
    fleetcore_engine *engine;
    fleetcore_result *result = NULL;
    OK(engine_open, MANUAL_CLOCK, NULL, &engine);
    fleetcore_subscription *events = subscribe(engine, FLEETCORE_TOPIC_VARIABLES);
    const fleetcore_pair items[] = {{"password", "hunter2"}, {"user", "shop"}};
    ASK(variable_set_if, NULL, "shop/db", items, 2, 0);
    uint64_t index = result->commit->index;
    EXPECT(STALE, "shop/db", variable_set_if, engine, NULL, "shop/db", items, 1, 0, NULL, NULL);
    ASK(variable_get, "default", "shop/db");
    CHECK(result->variable->modify_index == index && result->variable->item_count == 2);
    CHECK(SAME(result->variable->items[0].value, "hunter2") && result->variable->created_at > 0);
    EXPECT(NOT_FOUND, "shop/db", variable_get, engine, "other", "shop/db", NULL, NULL);

    fleetcore_event *event = latest(events);
    const char *json;
    OK(event_json, event, &json);
    CHECK(event->kind == FLEETCORE_EVENT_KIND_VARIABLE && SAME(event->variable->path, "shop/db"));
    CHECK(event->variable->item_count == 0 && !strstr(json, "hunter2"));
    fleetcore_event_free(event);

    ASK(variable_set, "other", "shop/api", items, 1);
    fleetcore_name_filter filter = {.size = sizeof filter, .prefix = "shop/", .limit = 1};
    ASK(variable_list, &filter);
    CHECK(result->count == 1 && result->more && result->variables[0]->item_count == 0);
    filter.after = result->next_name;
    ASK(variable_list, &filter);
    CHECK(result->count == 1 && SAME(result->variables[0]->job_namespace, "other"));

    ASK(variable_remove_if, NULL, "shop/db", index);
    event = latest(events);
    CHECK(event->removed->kind == FLEETCORE_EVENT_KIND_VARIABLE && SAME(event->removed->name, "shop/db"));
    fleetcore_event_free(event);
    ASK(variable_remove, "other", "shop/api");
    ASK(variable_list, NULL);
    CHECK(result->count == 0 && !result->more);
    fleetcore_result_free(result);
    fleetcore_subscription_free(events);
    fleetcore_engine_free(engine);
}

TEST(a_service_is_interpolated_for_the_runner_and_listed_while_it_runs) {
    fleetcore_engine *engine;
    fleetcore_result *result = NULL;
    fleetcore_profile profile = host_profile;
    profile.address = "192.0.2.1";
    OK(engine_open, MANUAL_CLOCK, NULL, &engine);
    OK(machine_register, engine, "own", &profile, NULL, NULL);
    fleetcore_subscription *events = subscribe(engine, FLEETCORE_TOPIC_SERVICES);
    submit_job(engine, JOB_HCL("shop", "service", "",
                               "network {\nport \"http\" { static = 8080 }\n}\n"
                               "service {\nname = \"${NOMAD_JOB_NAME}-web\"\nport = \"http\"\ntags = [\"blue\"]\n"
                               "check {\ntype = \"tcp\"\ninterval = \"5s\"\ntimeout = \"1s\"\n}\n}",
                               ""));
    ASK(machine_assignments, "own");
    const fleetcore_assignment *it = result->assignments[0];
    CHECK(it->service_count == 1 && SAME(it->services[0]->name, "shop-web"));
    CHECK(SAME(it->checks[0]->address, "192.0.2.1") && it->checks[0]->port_number == 8080);

    uint64_t allocation = it->allocation->id;
    fleetcore_check_state check = {sizeof check, it->checks[0]->name, FLEETCORE_CHECK_STATUS_FAILING, "refused"};
    fleetcore_report report = {.size = sizeof report,
                               .allocation = allocation,
                               .status = FLEETCORE_CLIENT_STATUS_RUNNING,
                               .checks = &check,
                               .check_count = 1};
    ASK(allocation_report, &report, 1);
    fleetcore_service_instance_filter filter = {.size = sizeof filter, .tag = "blue"};
    ASK(service_instances, NULL, "shop-web", &filter);
    CHECK(result->count == 1 && !result->more);
    const fleetcore_service_instance *instance = result->service_instances[0];
    CHECK(SAME(instance->address, "192.0.2.1") && instance->port == 8080 && instance->allocation == allocation);
    CHECK(instance->status == FLEETCORE_CHECK_STATUS_FAILING && SAME(instance->checks[0]->message, "refused"));
    filter.tag = "green";
    ASK(service_instances, NULL, "shop-web", &filter);
    CHECK(result->count == 0);
    ASK(service_list, NULL);
    CHECK(result->count == 1 && SAME(result->services[0]->name, "shop-web") && SAME(result->services[0]->tags[0], "blue"));

    fleetcore_event *came = latest(events);
    CHECK(came->kind == FLEETCORE_EVENT_KIND_SERVICE && came->service->port == 8080);
    ASK(job_stop, NULL, "shop");
    fleetcore_event *went = latest(events);
    CHECK(went->removed->kind == FLEETCORE_EVENT_KIND_SERVICE && SAME(went->removed->name, came->service->id));
    CHECK(SAME(went->removed->service, "shop-web") && went->removed->id == allocation);
    fleetcore_event_free(came);
    fleetcore_event_free(went);
    fleetcore_result_free(result);
    fleetcore_subscription_free(events);
    fleetcore_engine_free(engine);
}
