// What a runner has that is in no record, and a runner that cannot go on.
#include "host.h"

static const fleetcore_reporter *reporter;
static int stops;

static uint32_t stop_stray(uintptr_t context, const fleetcore_call *call, const fleetcore_stray *stray) {
    (void)context, (void)call;
    CHECK(stray->allocation == 1 && stray->created_at == 99 && strcmp(stray->name, "vm-7") == 0);
    return ++stops == 1 ? FLEETCORE_OUTCOME_PENDING : FLEETCORE_OUTCOME_DONE;
}

static fleetcore_engine *open_with(size_t table_size) {
    fleetcore_runner runner = idle_runner(&reporter);
    runner.size = table_size;
    runner.stop_stray = stop_stray;
    fleetcore_ports ports = {.size = sizeof ports, .runner = &runner};
    fleetcore_engine *engine;
    OK(engine_open, "{\"manual_clock\": true, \"fleet_id\": \"shop\"}", &ports, &engine);
    return engine;
}

static size_t strays_after_a_minute(const fleetcore_engine *engine, bool complete) {
    fleetcore_result *result;
    OK(engine_advance, engine, 60000);
    OK(engine_strays, engine, NULL, &result);
    size_t count = result->strays->allocation_count;
    CHECK(result->strays->complete == complete && result->strays->application_count == 0);
    CHECK(count == 0 || strcmp(result->strays->allocations[0]->name, "vm-7") == 0);
    fleetcore_result_free(result);
    return count;
}

TEST(a_stray_is_stopped_once_the_store_is_complete_if_the_table_can) {
    for (int can = 0; can < 2; can++) {
        fleetcore_engine *engine = open_with(can ? sizeof(fleetcore_runner) : offsetof(fleetcore_runner, stop_stray));
        fleetcore_stray stray = {.size = sizeof stray, .allocation = 1, .created_at = 99, .name = "vm-7"};
        OK(reporter_report_strays, reporter, &stray, 1);
        CHECK(strays_after_a_minute(engine, false) == 1 && stops == 0);
        OK(provisioner_declare_complete, engine, NULL, NULL);
        CHECK(strays_after_a_minute(engine, true) == (can ? 0 : 1) && stops == 2 * can);
        fleetcore_engine_free(engine);
    }
}

bool a_runner_fails_its_engine(void) {
    fleetcore_engine *engine = open_with(sizeof(fleetcore_runner));
    EXPECT(INVALID, "reporter", reporter_report_failure, NULL, "the watch is dead");
    OK(reporter_report_failure, reporter, "the watch is dead");
    fleetcore_engine_advance(engine, 0, NULL);
    EXPECT(FAILED, "the watch is dead", engine_strays, engine, NULL, NULL);
    fleetcore_engine_free(engine);
    return true;
}
