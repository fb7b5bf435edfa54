// A controller that has machines and an agent of its own, and uses the scheduling core from one
// thread. It has no callbacks, and once it is set up, no call blocks but `poll`.
#include <errno.h>
#include <poll.h>

#include "example.h"

static const char JOB[] =
    "job \"shop\" {\n"
    "  group \"web\" {\n"
    "    count = 3\n"
    "    update { min_healthy_time = \"0s\" }\n"
    "    network {\n"
    "      port \"http\" {}\n"
    "    }\n"
    "    task \"server\" {\n"
    "      driver = \"microvm\"\n"
    "      config { image = \"shop-1.img\" }\n"
    "    }\n"
    "  }\n"
    "}\n";

// A request under way is a pending result, and its ticket is its place here.
enum { MOST_REQUESTS = 32 };
static fleetcore_result *requests[MOST_REQUESTS];
static fleetcore_engine *engine;
static fleetcore_subscription *events;

// With so few requests the engine's queue has room. A busier host would keep a request that got
// FLEETCORE_STATUS_BUSY, and send it again after the next completion.
#define SEND(function, ...)                                                                 \
    do {                                                                                    \
        fleetcore_wait wait = {.size = sizeof wait, .nonblocking = true, .notify = events}; \
        while (wait.ticket < MOST_REQUESTS && requests[wait.ticket]) wait.ticket++;         \
        EXPECT(wait.ticket < MOST_REQUESTS);                                                \
        MUST(function, engine, __VA_ARGS__, &wait, &requests[wait.ticket]);                 \
    } while (0)

// This is where a real controller would tell its agent, and hear back later.
static void run(const fleetcore_assignment *assignment) {
    const fleetcore_allocation *allocation = assignment->allocation;
    const fleetcore_task *task = assignment->tasks[0];
    printf("%s: boot %s as a %s on %s, port %u\n", allocation->name, task->config[0]->value, task->driver,
           allocation->machine, (unsigned)allocation->ports[0]->value);
    fleetcore_report report = {
        .size = sizeof report, .allocation = allocation->id, .status = FLEETCORE_CLIENT_STATUS_RUNNING};
    SEND(allocation_report, &report, 1);
}

// Returns whether the rollout is over.
static bool handle(const fleetcore_event *event) {
    if (event->kind == FLEETCORE_EVENT_KIND_COMPLETED) {
        fleetcore_result *result = requests[event->ticket];
        requests[event->ticket] = NULL;
        MUST(result_take, result);
        if (result->assignment) run(result->assignment);
        fleetcore_result_free(result);
    } else if (event->allocation && event->allocation->status == FLEETCORE_CLIENT_STATUS_PENDING) {
        SEND(allocation_assignment, event->allocation->id);
    } else if (event->allocation && event->allocation->status == FLEETCORE_CLIENT_STATUS_FAILED) {
        fprintf(stderr, "%s failed: %s\n", event->allocation->name, event->allocation->message);
        exit(1);
    } else if (event->evaluation && event->evaluation->shortfall_count > 0) {
        const fleetcore_shortfall *shortfall = event->evaluation->shortfalls[0];
        fprintf(stderr, "cannot place group %s:\n", shortfall->group);
        for (size_t i = 0; i < shortfall->reason_count; i++) fprintf(stderr, "  %s\n", shortfall->reasons[i]);
        exit(1);
    } else if (event->deployment && event->deployment->ended_at) {
        puts(event->deployment->description);
        EXPECT(event->deployment->groups[0]->healthy == 3);
        return true;
    }
    return false;
}

int main(void) {
    fleetcore_job_source source = {.size = sizeof source, .text = JOB};
    fleetcore_jobfile *job;
    struct pollfd watched = {.events = POLLIN};
    MUST(jobfile_read, &source, &job);
    MUST(engine_open, NULL, NULL, &engine);
    MUST(subscription_open, engine, NULL, NULL, &events);
    MUST(subscription_descriptor, events, &watched.fd);

    const char *driver = "microvm";
    fleetcore_profile profile = {.size = sizeof profile,
                                 .drivers = &driver,
                                 .driver_count = 1,
                                 .cpu_mhz = 4000,
                                 .memory_mib = 8192,
                                 .disk_mib = 100000};
    SEND(machine_register, "rack1-07", &profile);
    SEND(machine_register, "rack2-11", &profile);
    SEND(job_submit, job);

    // The controller's other descriptors would be in this `poll` too.
    for (bool is_over = false; !is_over;) {
        EXPECT(poll(&watched, 1, -1) == 1 || errno == EINTR);
        fleetcore_event *event;
        MUST(subscription_try_next, events, &event);
        is_over = event && handle(event);
        fleetcore_event_free(event);
    }

    for (int i = 0; i < MOST_REQUESTS; i++) fleetcore_result_free(requests[i]);
    fleetcore_jobfile_free(job);
    fleetcore_subscription_free(events);
    fleetcore_engine_free(engine);
    return 0;
}
