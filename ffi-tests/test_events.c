// Who hears of what.
#include "host.h"

TEST(a_subscription_for_one_machine_hears_only_of_its_removed_allocations) {
    fleetcore_engine *engine;
    OK(engine_open, MANUAL_CLOCK, NULL, &engine);
    OK(machine_register, engine, "a", &host_profile, NULL, NULL);
    submit_job(engine, JOB_TEXT("first", ""));
    OK(machine_cordon, engine, "a", NULL, NULL);
    OK(machine_register, engine, "b", &host_profile, NULL, NULL);
    submit_job(engine, JOB_TEXT("second", ""));

    fleetcore_subscription *subscription;
    fleetcore_interest interest = {.size = sizeof interest, .machine = "b"};
    OK(subscription_open, engine, &interest, NULL, &subscription);
    OK(job_purge, engine, NULL, "first", NULL, NULL);
    OK(job_purge, engine, NULL, "second", NULL, NULL);
    OK(engine_advance, engine, 0);
    int removals = 0;
    for (fleetcore_event *event;; fleetcore_event_free(event)) {
        OK(subscription_try_next, subscription, &event);
        if (!event) break;
        if (!event->removed || event->removed->kind != FLEETCORE_EVENT_KIND_ALLOCATION) continue;
        CHECK(event->removed->id == 2);
        removals++;
    }
    CHECK(removals == 1);
    fleetcore_subscription_free(subscription);
    fleetcore_engine_free(engine);
}
