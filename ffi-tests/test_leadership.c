// Several engines on one journal: the host's own, and etcd.
#include <stdio.h>
#include <unistd.h>

#include "calls.h"

// The lease of the host's journal, whose time is that of the bids.
static struct {
    struct host *host;
    char holder[16];
    uint64_t until;
} lease;

static uint32_t campaign(uintptr_t context, const fleetcore_call *call, const fleetcore_bid *bid) {
    (void)context;
    bool is_running = bid->now < lease.until, won = !is_running || bid->epoch == lease.host->epoch;
    if (!is_running) lease.host->epoch++;
    if (won) {
        snprintf(lease.holder, sizeof lease.holder, "%s", bid->name);
        lease.until = bid->now + bid->lease_ms * 1000000;
    }
    EXPECT(INVALID, "call", call_add_term, NULL, 1, true, NULL);
    OK(call_add_term, call, lease.host->epoch, won, won ? NULL : lease.holder);
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t resign(uintptr_t context, const fleetcore_call *call, uint64_t epoch) {
    (void)context, (void)call;
    if (epoch == lease.host->epoch) lease.until = 0;
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t holder(uintptr_t context, const fleetcore_call *call, uint64_t now) {
    (void)context;
    OK(call_add_term, call, lease.host->epoch, false, now < lease.until ? lease.holder : NULL);
    return FLEETCORE_OUTCOME_DONE;
}

static bool knows(const fleetcore_engine *engine, const char *leader, bool leading) {
    fleetcore_result *result;
    OK(engine_leadership, engine, &result);
    bool agrees = strcmp(result->leadership->leader, leader) == 0 && result->leadership->leading == leading;
    fleetcore_result_free(result);
    return agrees;
}

// Whether the engine has the job `web`. If so, its answer must be marked as `stale` says.
static bool has_job(const fleetcore_engine *engine, bool stale) {
    fleetcore_result *result;
    if (fleetcore_job_get(engine, NULL, "web", NULL, &result, NULL) != FLEETCORE_STATUS_OK) return false;
    CHECK(result->stale == stale);
    fleetcore_result_free(result);
    return true;
}

// `a` leads and `b` follows, until `a` has gone. It frees both.
static void hand_over(fleetcore_engine *a, fleetcore_engine *b, bool manual_clock) {
    CHECK(knows(a, "a", true) && knows(b, "a", false));
    submit_job(a, JOB_TEXT("web", ""));
    if (manual_clock) OK(engine_advance, b, 1000);
    AWAIT(has_job(b, true));
    CHECK(has_job(a, false));
    EXPECT(NOT_LEADER, "a leads", job_stop, b, NULL, "web", NULL, NULL);

    fleetcore_subscription *events;
    const uint32_t topic = FLEETCORE_TOPIC_NOTICES;
    fleetcore_interest interest = {.size = sizeof interest, .topics = &topic, .topic_count = 1};
    OK(subscription_open, b, &interest, NULL, &events);
    OK(engine_shutdown, a, 0);
    fleetcore_engine_free(a);
    if (manual_clock) OK(engine_advance, b, 1000);
    for (bool elected = false; !elected;) {
        fleetcore_event *event;
        OK(subscription_next, events, NULL, &event);
        elected = event->notice->kind == FLEETCORE_NOTICE_KIND_ELECTED && !strcmp(event->notice->subject, "b");
        fleetcore_event_free(event);
    }
    CHECK(knows(b, "b", true) && has_job(b, false));
    OK(job_stop, b, NULL, "web", NULL, NULL);
    fleetcore_subscription_free(events);
    OK(engine_shutdown, b, 0);
    fleetcore_engine_free(b);
}

bool engines_share_a_journal_of_callbacks(void) {
    struct host host;
    host_init(lease.host = &host, NULL, NULL);
    fleetcore_journal journal = host.journal;
    journal.destroy = NULL, journal.campaign = campaign, journal.resign = resign;
    fleetcore_ports ports = {.size = sizeof ports, .journal = &journal};
    fleetcore_engine *a, *b;
    host_lend(&host);
    OK(engine_open, "{\"manual_clock\": true, \"leadership\": {\"name\": \"a\"}}", &ports, &a);
    OK(engine_open, "{\"manual_clock\": true, \"leadership\": {\"name\": \"b\"}}", &ports, &b);
    hand_over(a, b, true);
    bool has_two_terms = host.epoch == 2 && lease.until == 0;
    host_free(&host);
    return has_two_terms;
}

TEST(onlookers_leave_the_lead_to_the_controller) {
    struct host host;
    host_init(lease.host = &host, NULL, NULL);
    fleetcore_journal journal = host.journal;
    journal.destroy = NULL, journal.campaign = campaign, journal.resign = resign, journal.holder = holder;
    fleetcore_ports ports = {.size = sizeof ports, .journal = &journal};
    fleetcore_engine *controller, *onlooker;
    host_lend(&host);
    OK(engine_open, "{\"manual_clock\": true, \"runner\": \"simulated\", \"leadership\": {\"name\": \"a\"}}",
       &ports, &controller);
    submit_job(controller, JOB_TEXT("web", ""));
    OK(engine_open, "{\"manual_clock\": true, \"leadership\": {\"follow_only\": true}}", &ports, &onlooker);
    CHECK(knows(onlooker, "a", false));
    fleetcore_engine_free(controller);
    OK(engine_advance, onlooker, 20000);
    CHECK(knows(onlooker, "", false) && host.epoch == 1);

    fleetcore_result *result;
    OK(engine_leadership, onlooker, &result);
    CHECK(result->leadership->lack_count == 1 && strcmp(result->leadership->lacks[0], "runner") == 0);
    fleetcore_result_free(result);
    fleetcore_engine_free(onlooker);
    host_free(&host);
}

// What the runner has met: `s` for a stop, and `L` or `-` for whether it led as it was attached or detached.
static char met[16];

static void note_runner(void *host, const char *callback, const fleetcore_call *call) {
    (void)call;
    if (!strcmp(callback, "runner.stop")) strcat(met, "s");
    if (strcmp(callback, "runner.attach") && strcmp(callback, "runner.detach")) return;
    bool leading;
    OK(reporter_is_leading, ((struct host *)host)->reporter, &leading);
    strcat(met, leading ? "L" : "-");
}

static bool has_ended(const struct host *host, uint64_t allocation) {
    bool ended;
    OK(reporter_has_ended, host->reporter, allocation, &ended);
    return ended;
}

TEST(a_runner_knows_when_it_is_deposed_and_a_late_start_is_undone) {
    struct host host;
    host_init(lease.host = &host, note_runner, &host);
    host.journal.campaign = campaign, host.journal.resign = resign;
    fleetcore_engine *engine = host_open(&host, MANUAL_CLOCK);
    start_rollout(engine);
    finish_rollout(engine);
    CHECK(!has_ended(&host, 1));
    OK(job_stop, engine, NULL, "web", NULL, NULL);
    OK(engine_advance, engine, 0);
    CHECK(has_ended(&host, 1) && !has_ended(&host, 999));

    lease.until = 0;
    OK(engine_advance, engine, 10000);
    fleetcore_report late = {.size = sizeof late, .allocation = 1, .status = FLEETCORE_CLIENT_STATUS_RUNNING};
    OK(reporter_report, host.reporter, &late, 1, 0);
    OK(engine_advance, engine, 0);
    host_close(&host, engine);
    CHECK(strcmp(met, "Ls-LsL") == 0);
    host_free(&host);
}

TEST(engines_share_etcd) {
    const char *url = getenv("FLEETCORE_TEST_ETCD");
    fleetcore_engine *engines[2];
    for (int at = 0; at < 2; at++) {
        char config[512];
        snprintf(config, sizeof config,
                 "{\"journal\": \"etcd\", \"leadership\": {\"name\": \"%c\", \"lease_ms\": 900000}, \"etcd\": "
                 "{\"endpoints\": [\"%s\"], \"prefix\": \"/c/%d\", \"request_timeout_ms\": 60000}}",
                 'a' + at, url ? url : "", (int)getpid());
        fleetcore_error *error = NULL;
        fleetcore_status status = url ? fleetcore_engine_open(config, NULL, &engines[at], &error) : 0;
        if (!url || status == FLEETCORE_STATUS_DISABLED) {
            CHECK(!getenv("CI"));
            printf("skipped etcd: build with FEATURES=default, and run under tests/peers/with-etcd\n");
            fleetcore_error_free(error);
            return;
        }
        test_expect(__FILE__, __LINE__, "engine_open", FLEETCORE_STATUS_OK, "", status, error);
    }
    hand_over(engines[0], engines[1], false);
}
