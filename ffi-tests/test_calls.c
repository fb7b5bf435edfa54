// One test for each row of calls.def: its faults, the correct call, and the call after shutdown.
#include "calls.h"

static void expect(const struct row *row, struct probe *probe, fleetcore_status expected, const char *when) {
    fleetcore_status status = probe_row(row, probe);
    test_expect(row->function, 0, when, expected, "", status, probe->error);
}

static void commit_each_fault(const struct row *row, struct probe probe) {
    for (probe.fault = 1; probe.fault == 1 || probe.fault <= probe.offered; probe.fault++) {
        probe.without_error = false;
        fleetcore_status status = probe_row(row, &probe);
        if (!probe.committed) FAIL("%s has no argument that offers a fault", row->function);
        fleetcore_status expected =
            SAME(probe.committed, "a count past the limit") ? FLEETCORE_STATUS_LIMIT : FLEETCORE_STATUS_INVALID;
        test_expect(row->function, 0, probe.committed, expected, "", status, probe.error);
        probe.without_error = true;
        CHECK(probe_row(row, &probe) == status);
    }
}

static void check_state_is_as_exported(const struct world *world) {
    fleetcore_result *now;
    OK(engine_export, world->engine, NULL, &now);
    CHECK(strcmp(now->text, world->exported->text) == 0);
    fleetcore_result_free(now);
}

static void shut_down_and_drain(const struct world *world) {
    OK(engine_shutdown, world->engine, 0);
    for (fleetcore_event *event; !fleetcore_subscription_try_next(world->subscription, &event, NULL);) {
        CHECK(event);
        fleetcore_event_free(event);
    }
}

static void test_in_a_world(const struct row *row, bool nonblocking) {
    struct world world;
    host_init(&world.host, NULL, NULL);
    world_open(&world, true);
    struct probe probe = {.world = &world, .wait.nonblocking = nonblocking};
    commit_each_fault(row, probe);
    check_state_is_as_exported(&world);
    expect(row, &probe, row->status, nonblocking ? "the non-blocking call" : "the correct call");
    shut_down_and_drain(&world);
    expect(row, &probe, row->after_shutdown, "the call after shutdown");
    world_free(&world);
}

struct visit {
    const struct row *row;
    struct world world;
    bool happened;
};

static void visit_callback(void *argument, const char *callback, const fleetcore_call *call) {
    struct visit *visit = argument;
    if (visit->happened || strcmp(callback, visit->row->callback) != 0) return;
    visit->happened = true;
    struct probe probe = {.world = &visit->world, .call = call};
    commit_each_fault(visit->row, probe);
    expect(visit->row, &probe, visit->row->status, "the correct call");
}

// The faults spoil the callback's answer, so any step may fail once it has been visited.
static void test_in_a_callback(const struct row *row) {
    struct visit visit = {.row = row};
    struct host *host = &visit.world.host;
    host_init(host, visit_callback, &visit);
    fleetcore_jobfile *file = read_job(JOB_TEXT("web", ""));
    fleetcore_machine_spec spec = {.size = sizeof spec, .id = "launched"};
    // Only a second engine has a journal to read.
    for (int engines = 0; engines < 2 && !visit.happened; engines++) {
        fleetcore_engine *engine;
        if (fleetcore_engine_open(MANUAL_CLOCK, host_lend(host), &engine, NULL)) break;
        fleetcore_provisioner_add(engine, &spec, 1, NULL, NULL, NULL);
        fleetcore_job_submit(engine, file, NULL, NULL, NULL);
        OK(engine_advance, engine, 1000);
        host_close(host, engine);
    }
    CHECK(visit.happened && host_is_released(host));
    fleetcore_jobfile_free(file);
    host_free(host);
}

static void test_row(const void *argument) {
    const struct row *row = argument;
    if (row->kind == ROW_PLAIN) expect(row, &(struct probe){0}, row->status, "the call");
    if (row->kind == ROW_INSIDE) test_in_a_callback(row);
    if (row->kind == ROW_CALL || row->kind == ROW_REQUEST) test_in_a_world(row, false);
    if (row->kind == ROW_REQUEST) test_in_a_world(row, true);
}

__attribute__((constructor)) static void add_rows(void) {
    for (size_t i = 0; i < row_count; i++) test_add(rows[i].function, test_row, &rows[i]);
}

// The table's world has no scheduler of the engine's, which this needs.
TEST(a_dry_run_says_what_fits_nowhere) {
    fleetcore_engine *engine;
    fleetcore_result *result;
    fleetcore_jobfile *file = read_job(JOB_TEXT("web", ""));
    OK(engine_open, MANUAL_CLOCK, NULL, &engine);
    OK(job_dry_run, engine, file, NULL, &result);
    fleetcore_engine_free(engine);
    fleetcore_jobfile_free(file);
    CHECK(result->dry_run->shortfall_count == 1 && strcmp(result->dry_run->shortfalls[0]->group, "app") == 0);
    fleetcore_result_free(result);
}

TEST(every_function_of_the_header_is_called) {
    static const char *const declared[] = {
#include "functions.inc"
    };
    for (size_t i = 0; i < COUNT(declared); i++) {
        size_t row = 0;
        while (row < row_count && strcmp(rows[row].function, declared[i]) != 0) row++;
        if (row == row_count) FAIL("%s is never called: give it a row in ffi-tests/calls.def", declared[i]);
    }
    CHECK(COUNT(declared) == row_count);
}
