// While the journal takes no writes.
#include <stdio.h>

#include "host.h"

static fleetcore_journal real;
static bool is_full;

static uint32_t append(uintptr_t context, const fleetcore_call *call, uint64_t epoch, uint64_t number,
                       const uint8_t *bytes, size_t length) {
    return is_full ? FLEETCORE_OUTCOME_REJECTED : real.append(context, call, epoch, number, bytes, length);
}

static fleetcore_engine *open_deployed(struct host *host) {
    host_init(host, NULL, NULL);
    real = host->journal;
    host->journal.append = append;
    fleetcore_engine *engine = host_open(host, "{\"manual_clock\": true, \"workers\": 4}");
    start_rollout(engine);
    finish_rollout(engine);
    return engine;
}

TEST(settings_stay_as_they_were_when_their_turn_is_refused) {
    struct host host;
    fleetcore_engine *engine = open_deployed(&host);
    is_full = true;
    // The report waits for the journal, so each turn has something to write.
    fleetcore_report report = {.size = sizeof report, .allocation = 1, .message = "waiting"};
    OK(reporter_report, host.reporter, &report, 1, 0);
    EXPECT(JOURNAL, "", provisioner_set_harvest, engine, FLEETCORE_HARVEST_NONE, NULL, NULL);
    EXPECT(JOURNAL, "", engine_set_workers, engine, 3, NULL, NULL);
    EXPECT(JOURNAL, "", deployment_disable_watcher, engine, NULL, NULL);
    is_full = false;
    OK(engine_advance, engine, 1000);

    fleetcore_result *result;
    OK(provisioner_status, engine, NULL, &result);
    CHECK(result->provisioner->harvest == FLEETCORE_HARVEST_DESTROYED);
    fleetcore_result_free(result);
    OK(engine_metrics, engine, &result);
    CHECK(strstr(result->text, "\nfleetcore_workers 4\n"));
    fleetcore_result_free(result);
    OK(deployment_watched, engine, NULL, NULL);
    host_close(&host, engine);
    host_free(&host);
}

TEST(reports_are_merged_and_not_lost_while_the_journal_refuses) {
    enum { ROUNDS = 3000 };
    struct host host;
    fleetcore_engine *engine = open_deployed(&host);
    fleetcore_result *result;
    OK(allocation_list, engine, NULL, NULL, &result);
    char message[16];
    fleetcore_report report = {.size = sizeof report, .allocation = result->allocations[0]->id, .message = message};
    uint64_t before = result->index;
    fleetcore_result_free(result);

    is_full = true;
    for (int round = 1; round <= ROUNDS; round++) {
        snprintf(message, sizeof message, "%d", round);
        OK(reporter_report, host.reporter, &report, 1, 0);
    }
    OK(engine_advance, engine, 2000);
    is_full = false;
    OK(engine_advance, engine, 2000);
    // Each report that is left is a write with an index of its own.
    OK(allocation_get, engine, report.allocation, NULL, &result);
    CHECK(strcmp(result->allocation->message, message) == 0);
    CHECK(result->allocation->modify_index - before < ROUNDS / 2);
    fleetcore_result_free(result);
    host_close(&host, engine);
    host_free(&host);
}
