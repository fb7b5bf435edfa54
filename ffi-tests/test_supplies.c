// The devices, volumes and host networks that machines offer.
#include <stddef.h>

#include "host.h"

static const fleetcore_device gpus = {.size = sizeof gpus,
                                      .name = "nvidia/gpu/A100",
                                      .ids = (const char *const[]){"a", "b"},
                                      .id_count = 2,
                                      .attributes = &(const fleetcore_pair){"memory", "40 GiB"},
                                      .attribute_count = 1};
static const fleetcore_device *const devices[] = {&gpus};

// An engine with the machine `plain`, and `special`, which has this profile.
static fleetcore_engine *open_with(const fleetcore_profile *profile) {
    fleetcore_engine *engine;
    OK(engine_open, MANUAL_CLOCK, NULL, &engine);
    OK(machine_register, engine, "plain", &host_profile, NULL, NULL);
    OK(machine_register, engine, "special", profile, NULL, NULL);
    return engine;
}

static bool are_the_gpus(const fleetcore_device *const *all, size_t count) {
    return count == 1 && SAME(all[0]->name, gpus.name) && all[0]->id_count == 2 && all[0]->attribute_count == 1 &&
           SAME(all[0]->attributes[0].value, "40 GiB");
}

TEST(devices_are_given_whole_or_shared_and_named_in_the_environment) {
    fleetcore_profile profile = host_profile;
    profile.devices = devices, profile.device_count = 1;
    fleetcore_engine *engine = open_with(&profile);
    fleetcore_result *result = NULL;
    submit_job(engine, JOB_HCL("whole", "batch", "", "", "resources {\ndevice \"nvidia/gpu\" {}\n}"));
    submit_job(engine, JOB_HCL("part", "batch", "", "", "resources {\ndevice \"gpu\" { share = 250 }\n}"));
    ASK(machine_assignments, "special");
    CHECK(result->count == 2);
    const fleetcore_assignment *whole = result->assignments[0], *part = result->assignments[1];
    CHECK(are_the_gpus(whole->profile->devices, whole->profile->device_count));
    CHECK(whole->allocation->device_count == 1 && SAME(whole->allocation->devices[0]->id, "a"));
    CHECK(whole->allocation->devices[0]->share == 1000 && part->allocation->devices[0]->share == 250);
    CHECK(SAME(variable(part->tasks[0], "NVIDIA_VISIBLE_DEVICES"), "b"));
    CHECK(!part->dispatched_payload && !*part->tasks[0]->payload_file);

    // A profile that the library gave can be given back, and a program of before devices offers none.
    profile = *whole->profile;
    OK(machine_register, engine, "copy", &profile, NULL, NULL);
    profile.size = offsetof(fleetcore_profile, devices);
    OK(machine_register, engine, "older", &profile, NULL, NULL);
    ASK(machine_get, "copy");
    CHECK(are_the_gpus(result->machine->profile->devices, result->machine->profile->device_count));
    ASK(machine_get, "older");
    CHECK(result->machine->profile->device_count == 0);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}

TEST(a_group_goes_where_it_can_write_its_volume) {
    fleetcore_host_volume volume = {.size = sizeof volume, .name = "disk", .path = "/srv", .read_only = true};
    fleetcore_profile profile = host_profile;
    profile.volumes = (const fleetcore_host_volume *[]){&volume}, profile.volume_count = 1;
    fleetcore_engine *engine = open_with(&profile);
    fleetcore_result *result = NULL;
    submit_job(engine, JOB_HCL("db", "service", "", "volume \"data\" {\ntype = \"host\"\nsource = \"disk\"\n}", ""));
    ASK(job_get, NULL, "db");
    CHECK(result->job->allocations == 0 && result->job->shortfall_count == 1);
    volume.read_only = false;
    OK(machine_register, engine, "special", &profile, NULL, NULL);
    ASK(machine_assignments, "special");
    CHECK(result->count == 1 && result->assignments[0]->profile->volume_count == 1);
    const fleetcore_host_volume *offered = result->assignments[0]->profile->volumes[0];
    CHECK(SAME(offered->name, "disk") && SAME(offered->path, "/srv") && !offered->read_only);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}

TEST(each_host_network_has_static_ports_of_its_own) {
    fleetcore_profile profile = host_profile;
    profile.address = "192.0.2.1";
    profile.host_networks = &(fleetcore_pair){"public", "198.51.100.1"}, profile.host_network_count = 1;
    fleetcore_engine *engine = open_with(&profile);
    fleetcore_result *result = NULL;
    submit_job(engine, JOB_HCL("outer", "system", "",
                               "network {\nport \"dns\" {\nstatic = 53\nhost_network = \"public\"\n}\n}", ""));
    submit_job(engine, JOB_HCL("inner", "system", "", "network {\nport \"dns\" { static = 53 }\n}", ""));
    ASK(machine_assignments, "special");
    CHECK(result->count == 2 && SAME(result->assignments[0]->profile->host_networks[0].key, "public"));
    CHECK(SAME(variable(result->assignments[0]->tasks[0], "NOMAD_ADDR_dns"), "198.51.100.1:53"));
    CHECK(SAME(result->assignments[1]->allocation->ports[0]->address, "192.0.2.1"));
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}

static uint32_t offer_types(uintptr_t context, const fleetcore_call *call) {
    (void)context;
    fleetcore_instance_type type = {.size = sizeof type, .name = "plain", .cores = 4, .memory_mib = 8192, .cost = 1};
    OK(call_add_instance_type, call, &type);
    type.name = "gpu", type.cost = 9, type.devices = devices, type.device_count = 1;
    OK(call_add_instance_type, call, &type);
    return FLEETCORE_OUTCOME_DONE;
}

static int launches;

static uint32_t start_with_gpus(uintptr_t context, const fleetcore_call *call, const fleetcore_launch *launch) {
    (void)context, (void)call;
    CHECK(are_the_gpus(launch->instance_type->devices, launch->instance_type->device_count));
    launches++;
    return FLEETCORE_OUTCOME_PENDING;
}

TEST(a_pool_takes_the_type_that_has_the_devices) {
    struct host host;
    host_init(&host, NULL, NULL);
    host.broker.instance_types = offer_types, host.broker.start = start_with_gpus;
    fleetcore_engine *engine = host_open(&host, MANUAL_CLOCK);
    fleetcore_result *result = NULL;
    fleetcore_pool_spec spec = {.size = sizeof spec};
    ASK(pool_set, &spec);
    submit_job(engine, JOB_HCL("train", "batch", "", "", "resources {\ndevice \"gpu\" { count = 2 }\n}"));
    OK(engine_advance, engine, 30000);
    CHECK(launches == 1);

    spec.name = "other", spec.devices = devices, spec.device_count = 1;
    ASK(pool_set, &spec);
    ASK(pool_get, "other");
    CHECK(are_the_gpus(result->pool->devices, result->pool->device_count));
    fleetcore_result_free(result);
    host_close(&host, engine);
    host_free(&host);
}
