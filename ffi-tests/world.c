#include "calls.h"

#define SETTINGS "\"scheduler\": false, \"heartbeat_ttl_ms\": 3600000, \"workers\": 4, \"scoring_threads\": 1"

#define PARENT_TEXT(id, block)                                                                   \
    "{\"ID\": \"" id "\", \"Type\": \"batch\", " block ", \"TaskGroups\": [{\"Name\": \"app\", " \
    "\"Tasks\": [{\"Name\": \"main\", \"Driver\": \"exec\"}]}]}"

// Takes the next evaluation of this job, and holds any other.
static void take(struct world *world, const char *job) {
    for (bool found = false; !found;) {
        fleetcore_result *result;
        OK(evaluation_take, world->engine, NULL, &result);
        found = strcmp(result->lease->evaluation->job, job) == 0;
        world->evaluation = result->lease->evaluation->id;
        world->token = result->lease->token;
        fleetcore_result_free(result);
    }
}

static void place_canary(struct world *world) {
    OK(job_submit, world->engine, world->file, NULL, NULL);
    take(world, "web");
    fleetcore_planned_group group = {sizeof group, "app", .desired_total = 1, .desired_canaries = 1};
    fleetcore_placement canary = {sizeof canary, "app", .machine = "own", .canary = true};
    fleetcore_plan plan = {.size = sizeof plan,
                           .evaluation = world->evaluation,
                           .token = world->token,
                           .groups = &group,
                           .group_count = 1,
                           .place = &canary,
                           .place_count = 1};
    fleetcore_result *result;
    OK(evaluation_answer, world->engine, &plan, NULL, &result);
    world->deployment = result->planned->deployment;
    world->allocation = result->planned->allocations[0];
    fleetcore_result_free(result);
}

static void deploy_shop(struct world *world) {
    const char *tag = "application-shop";
    OK(application_deploy, world->engine, "{\"name\": \"shop\", \"config\": {\"external-hostname\": \"shop.test\"}}",
       NULL, NULL);
    OK(facade_open, world->engine, true, &world->facade);
    OK(facade_watch_scale, world->engine, world->facade, &tag, 1, NULL, NULL);
    OK(application_scale, world->engine, "shop", 2, NULL, NULL);
}

void world_open(struct world *world, bool manual_clock) {
    const fleetcore_engine *engine = world->engine =
        host_open(&world->host, manual_clock ? "{\"manual_clock\": true, " SETTINGS "}" : "{" SETTINGS "}");
    OK(subscription_open, engine, NULL, NULL, &world->subscription);
    OK(cancel_new, &world->cancel);
    OK(queue_new, &world->queue);
    world->file = read_job(JOB_TEXT("web", "\"Canary\": 1, "));
    OK(jobfile_resolved_json, world->file, &world->resolved_job);
    world->launch_token = "slow-token";

    OK(machine_register, engine, "own", &host_profile, NULL, NULL);
    fleetcore_machine_spec specs[] = {
        {.size = sizeof *specs, .id = "launched"},
        {.size = sizeof *specs, .id = SLOW_MACHINE, .token = world->launch_token, .zone = "east"},
    };
    OK(provisioner_add, engine, specs, COUNT(specs), NULL, NULL);
    OK(pool_set, engine, (&(fleetcore_pool_spec){sizeof(fleetcore_pool_spec), .name = "spare"}), NULL, NULL);
    place_canary(world);
    if (manual_clock) OK(engine_advance, engine, 0);
    OK(deployment_wait, engine, world->deployment, NULL, NULL);

    submit_job(engine, JOB_TEXT("leased", ""));
    take(world, "leased");
    submit_job(engine, JOB_TEXT("waiting", ""));
    submit_job(engine, JOB_TEXT("waiting", "\"MaxParallel\": 2, "));
    submit_job(engine, PARENT_TEXT("periodic", "\"Periodic\": {\"Spec\": \"@yearly\"}"));
    submit_job(engine, PARENT_TEXT("parameterized", "\"ParameterizedJob\": {\"Payload\": \"optional\"}"));
    deploy_shop(world);
    OK(variable_set, engine, NULL, "shop/db", (&(fleetcore_pair){"user", "shop"}), 1, NULL, NULL);
    OK(subscription_next, world->subscription, NULL, &world->event);
    OK(engine_export, engine, NULL, &world->exported);
}

// The engine goes first, since all the rest may outlive it.
void world_free(struct world *world) {
    host_close(&world->host, world->engine);
    fleetcore_subscription_free(world->subscription);
    fleetcore_event_free(world->event);
    fleetcore_result_free(world->exported);
    fleetcore_cancel_free(world->cancel);
    fleetcore_queue_free(world->queue);
    fleetcore_jobfile_free(world->file);
    fleetcore_facade_free(world->facade);
    host_free(&world->host);
}
