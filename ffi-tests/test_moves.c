// A job's rebalance and a pool's consolidation.
#include "host.h"

TEST(a_rebalance_makes_the_moves_of_its_dry_run) {
    fleetcore_engine *engine;
    fleetcore_result *result = NULL;
    OK(engine_open, "{\"manual_clock\": true, \"runner\": \"simulated\"}", NULL, &engine);
    ASK(machine_register, "a", &host_profile);
    submit_job(engine, JOB_HCL("web", "service", "", "count = 2\nspread { attribute = \"${node.unique.name}\" }", ""));
    OK(engine_advance, engine, 60000);
    ASK(machine_register, "b", &host_profile);
    ASK(job_get, NULL, "web");
    CHECK(!result->job->rebalance);

    ASK(job_dry_run_rebalance, NULL, "web");
    CHECK(result->rebalance_dry_run->move_count == 1 && result->rebalance_dry_run->note_count == 0);
    const fleetcore_move *move = result->rebalance_dry_run->moves[0];
    CHECK(SAME(move->job, "web") && SAME(move->from, "a") && SAME(move->to, "b") && !move->stops_first);
    uint64_t moved = move->allocation;

    ASK(job_rebalance, NULL, "web");
    ASK(job_get, NULL, "web");
    CHECK(result->job->rebalance->status == FLEETCORE_REBALANCE_STATUS_RUNNING);
    OK(engine_advance, engine, 60000);
    ASK(job_wait_rebalanced, NULL, "web");
    CHECK(result->rebalance->status == FLEETCORE_REBALANCE_STATUS_SUCCESSFUL && result->rebalance->moves_begun == 1);
    ASK(allocation_list, (&(fleetcore_filter){sizeof(fleetcore_filter), .machine = "b"}));
    CHECK(result->count == 1 && result->allocations[0]->previous == moved);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}

TEST(a_pool_consolidates_onto_a_cheaper_machine) {
    fleetcore_engine *engine;
    fleetcore_result *result = NULL;
    OK(engine_open,
       "{\"manual_clock\": true, \"runner\": \"simulated\", \"broker\": \"simulated\", \"simulated\": {\"instance_types\": ["
       "{\"name\": \"small\", \"cores\": 1, \"memory_mib\": 2048, \"cost\": 10}, "
       "{\"name\": \"large\", \"cores\": 8, \"memory_mib\": 16384, \"cost\": 30}]}}",
       NULL, &engine);
    fleetcore_pool_spec spec = {.size = sizeof spec};
    ASK(pool_set, &spec);
    submit_job(engine, JOB_HCL("web", "service", "", "count = 12", "resources { memory = 1000 }"));
    OK(engine_advance, engine, 60000);
    ASK(job_scale, NULL, "web", "app", 1);
    OK(engine_advance, engine, 3600000);

    ASK(pool_dry_run_consolidation, "default");
    const fleetcore_consolidation_dry_run *plan = result->consolidation_dry_run;
    CHECK(plan->cost == 30 && plan->cost_after == 10 && plan->remove_count == 1 && plan->add_count == 1);
    CHECK(SAME(plan->add[0]->instance_type, "small") && plan->move_count == 1);
    CHECK(SAME(plan->moves[0]->from, plan->remove[0]) && SAME(plan->moves[0]->to, plan->add[0]->id));

    spec.consolidate = true;
    ASK(pool_set, &spec);
    OK(engine_advance, engine, 3600000);
    ASK(pool_get, "default");
    CHECK(result->pool->consolidate && result->pool->machines == 1);
    ASK(pool_dry_run_consolidation, "default");
    CHECK(result->consolidation_dry_run->cost == 10);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
}
