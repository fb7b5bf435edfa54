// Launches while a table of the host's fails, and the types that they get.
#include <stdio.h>

#include "host.h"

static atomic_bool is_catalog_down;
static atomic_int starts;
static char first_token[256];

static uint32_t unavailable(const fleetcore_call *call) {
    OK(call_set_message, call, "503");
    return FLEETCORE_OUTCOME_FAILED;
}

static uint32_t give_images(uintptr_t context, const fleetcore_call *call, const fleetcore_wanted *wanted) {
    (void)context;
    if (is_catalog_down) return unavailable(call);
    fleetcore_image image = {.size = sizeof image, .id = "image-1", .arch = wanted->arch};
    OK(call_add_image, call, &image);
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t lose_first_answer(uintptr_t context, const fleetcore_call *call,
                                  const fleetcore_launch *launch) {
    (void)context;
    if (starts == 0) snprintf(first_token, sizeof first_token, "%s", launch->token);
    if (starts++ == 0) return FLEETCORE_OUTCOME_UNKNOWN;
    CHECK(strcmp(launch->token, first_token) == 0);
    fleetcore_instance instance = {.size = sizeof instance, .id = "i-1"};
    OK(call_add_instance, call, &instance);
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t fail_to_list(uintptr_t context, const fleetcore_call *call, const char *fleet,
                             const char *const *ids, size_t count) {
    (void)context, (void)fleet, (void)ids, (void)count;
    return unavailable(call);
}

static uint32_t sell_a_cheap_gpu(uintptr_t context, const fleetcore_call *call) {
    (void)context;
    const char *const gpu[] = {"gpu"};
    fleetcore_instance_type type = {.size = sizeof type, .name = "plain", .memory_mib = 2048, .cost = 2};
    OK(call_add_instance_type, call, &type);
    type.name = "gpu";
    type.cost = 1;
    type.tags = type.required_tags = gpu;
    type.tag_count = type.required_tag_count = 1;
    OK(call_add_instance_type, call, &type);
    return FLEETCORE_OUTCOME_DONE;
}

static void add_machine(const fleetcore_engine *engine, const char *id, const char *constraints) {
    fleetcore_machine_spec spec = {.size = sizeof spec, .id = id, .constraints = constraints};
    OK(provisioner_add, engine, &spec, 1, NULL, NULL);
}

// The caller frees the result.
static fleetcore_result *after_minutes(const fleetcore_engine *engine, uint64_t minutes, const char *machine) {
    fleetcore_result *result;
    OK(engine_advance, engine, minutes * 60000);
    OK(machine_get, engine, machine, NULL, &result);
    return result;
}

TEST(a_machine_waits_out_an_outage_of_the_catalog) {
    struct host host;
    host_init(&host, NULL, NULL);
    host.catalog.images = give_images;
    is_catalog_down = true;
    fleetcore_engine *engine = host_open(&host, MANUAL_CLOCK);
    add_machine(engine, "m", NULL);
    fleetcore_result *result = after_minutes(engine, 180, "m");
    CHECK(strcmp(result->machine->provisioning->message, "waiting for the catalog's images: 503") == 0);
    fleetcore_result_free(result);

    is_catalog_down = false;
    result = after_minutes(engine, 7, "m");
    CHECK(result->machine->provisioning->instance);
    fleetcore_result_free(result);
    host_close(&host, engine);
    host_free(&host);
}

TEST(only_an_idempotent_broker_is_asked_again_while_listings_fail) {
    for (int idempotent = 0; idempotent < 2; idempotent++) {
        struct host host;
        host_init(&host, NULL, NULL);
        host.broker.start = lose_first_answer;
        host.broker.list = fail_to_list;
        host.broker.idempotent = idempotent;
        starts = 0;
        fleetcore_engine *engine = host_open(&host, MANUAL_CLOCK);
        add_machine(engine, "m", NULL);
        fleetcore_result *result = after_minutes(engine, 60, "m");
        CHECK(starts == 1 + idempotent);
        CHECK((result->machine->provisioning->instance != NULL) == idempotent);
        fleetcore_result_free(result);
        host_close(&host, engine);
        host_free(&host);
    }
}

TEST(a_type_with_required_tags_must_be_asked_for) {
    struct host host;
    host_init(&host, NULL, NULL);
    host.broker.instance_types = sell_a_cheap_gpu;
    fleetcore_engine *engine = host_open(&host, MANUAL_CLOCK);
    // Each machine is named after the type that it should get.
    const char *const names[] = {"plain", "gpu"}, *const constraints[] = {NULL, "tags=gpu"};
    for (size_t i = 0; i < COUNT(names); i++) {
        add_machine(engine, names[i], constraints[i]);
        fleetcore_result *result = after_minutes(engine, 1, names[i]);
        const fleetcore_instance *instance = result->machine->provisioning->instance;
        CHECK(instance && strcmp(instance->instance_type, names[i]) == 0);
        fleetcore_result_free(result);
    }
    host_close(&host, engine);
    host_free(&host);
}
