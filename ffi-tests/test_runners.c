// A runner that brings its own machines, and what a runner is given.
#include "host.h"

static const fleetcore_reporter *reporter;

TEST(a_runner_brings_its_own_machines) {
    fleetcore_runner runner = idle_runner(&reporter);
    fleetcore_ports ports = {.size = sizeof ports, .runner = &runner};
    fleetcore_engine *engine;
    OK(engine_open, "{\"manual_clock\": true, \"fleet_id\": \"shop\"}", &ports, &engine);
    const char *fleet;
    OK(reporter_fleet_id, reporter, &fleet);
    CHECK(strcmp(fleet, "shop") == 0);

    fleetcore_profile profile = {.size = sizeof profile};
    fleetcore_machine_report machines[] = {{sizeof *machines, "a", &profile, .closed = true},
                                           {sizeof *machines, "b", &profile, .down = true}};
    for (size_t count = 2; count > 0; count--) {
        fleetcore_result *page;
        OK(reporter_report_machines, reporter, machines, count);
        OK(engine_advance, engine, 0);
        OK(machine_list, engine, NULL, NULL, &page);
        CHECK(page->count == count && !page->machines[0]->eligible);
        CHECK(page->machines[count - 1]->readiness == (count == 2 ? FLEETCORE_READINESS_DOWN : FLEETCORE_READINESS_READY));
        fleetcore_result_free(page);
    }
    fleetcore_engine_free(engine);
}

static void expect_readiness(fleetcore_engine *engine, fleetcore_readiness readiness, const char *gauge) {
    fleetcore_result *result;
    OK(engine_advance, engine, 0);
    OK(machine_get, engine, "a", NULL, &result);
    CHECK(result->machine->readiness == readiness);
    fleetcore_result_free(result);
    OK(engine_metrics, engine, &result);
    CHECK(strstr(result->text, gauge));
    fleetcore_result_free(result);
}

TEST(machines_that_fall_silent_together_are_suspected_until_the_host_confirms) {
    fleetcore_runner runner = idle_runner(&reporter);
    fleetcore_ports ports = {.size = sizeof ports, .runner = &runner};
    fleetcore_engine *engine;
    OK(engine_open, "{\"manual_clock\": true}", &ports, &engine);
    fleetcore_profile profile = {.size = sizeof profile};
    fleetcore_machine_report machines[] = {{sizeof *machines, "a", &profile, .down = false},
                                           {sizeof *machines, "b", &profile, .down = false},
                                           {sizeof *machines, "c", &profile, .down = false}};
    OK(reporter_report_machines, reporter, machines, COUNT(machines));
    expect_readiness(engine, FLEETCORE_READINESS_READY, "\nfleetcore_suspected_machines 0\n");

    machines[0].down = true;
    machines[1].late = machines[2].late = 1;
    OK(reporter_report_machines, reporter, machines, COUNT(machines));
    expect_readiness(engine, FLEETCORE_READINESS_SUSPECTED, "\nfleetcore_suspected_machines 3\n");
    OK(machine_set_suspected_down, engine, NULL, NULL);
    expect_readiness(engine, FLEETCORE_READINESS_DOWN, "\nfleetcore_suspected_machines 0\n");
    fleetcore_engine_free(engine);
}

TEST(assignments_have_interpolated_checks_and_what_is_stopping) {
    const char *text = "job \"shop\" {\n group \"app\" {\n"
                       "  network {\n port \"http\" {}\n }\n"
                       "  service {\n name = \"front\"\n port = \"http\"\n"
                       "   check {\n type = \"http\"\n path = \"/${NOMAD_TASK_NAME}\"\n body = \"${node.unique.id}\"\n"
                       "    protocol = \"https\"\n interval = \"5s\"\n timeout = \"1s\"\n"
                       "    header {\n X-Job = [\"${NOMAD_JOB_NAME}\", \"b\"]\n }\n }\n }\n"
                       "  task \"server\" {\n driver = \"exec\"\n }\n }\n}\n";
    const char *drivers[] = {"exec"};
    fleetcore_profile profile = {.size = sizeof profile, .drivers = drivers, .driver_count = 1,
                                 .cpu_mhz = 1000, .memory_mib = 1024, .disk_mib = 1024};
    fleetcore_engine *engine;
    fleetcore_jobfile *file;
    fleetcore_result *result;
    OK(engine_open, "{\"manual_clock\": true}", NULL, &engine);
    OK(machine_register, engine, "m1", &profile, NULL, NULL);
    OK(jobfile_read, (&(fleetcore_job_source){.size = sizeof(fleetcore_job_source), .text = text}), &file);
    OK(job_submit, engine, file, NULL, NULL);
    OK(engine_advance, engine, 0);
    OK(machine_assignments, engine, "m1", NULL, &result);
    CHECK(result->count == 1 && result->assignments[0]->check_count == 1);
    const fleetcore_check *check = result->assignments[0]->checks[0];
    CHECK(strcmp(check->port, "http") == 0 && strcmp(check->path, "/server") == 0 && strcmp(check->body, "m1") == 0);
    CHECK(strcmp(check->protocol, "https") == 0 && check->interval_ms == 5000 && check->header_count == 2);
    CHECK(strcmp(check->headers[0].value, "shop") == 0 && strcmp(check->headers[1].value, "b") == 0);
    uint64_t id = result->assignments[0]->allocation->id;
    CHECK(result->stopping_count == 0);
    fleetcore_result_free(result);

    OK(job_stop, engine, NULL, "shop", NULL, NULL);
    OK(engine_advance, engine, 0);
    OK(machine_assignments, engine, "m1", NULL, &result);
    CHECK(result->count == 0 && result->stopping_count == 1 && result->stopping[0] == id);
    fleetcore_result_free(result);
    fleetcore_jobfile_free(file);
    fleetcore_engine_free(engine);
}
