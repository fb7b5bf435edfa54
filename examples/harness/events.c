/* The event loop, and a line for each event. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "harness.h"

enum { BAR_WIDTH = 12 };
/* How much of a failed task's output is shown, and how long the runner has to give it. */
enum { LOG_LINES = 10, LOG_BYTES = 4096, LOG_PATIENCE_MS = 2000 };

static void print_machine(const fleetcore_machine *machine) {
    const fleetcore_provisioning *provisioning = machine->provisioning;
    char subject[LINE_BYTES] = "", line[LINE_BYTES] = "";
    enum tone tone = PLAIN;
    append(subject, "machine %s", machine->id);
    if (machine->life != FLEETCORE_LIFE_ALIVE) {
        append(line, "stopping");
    } else if (machine->readiness == FLEETCORE_READINESS_READY) {
        tone = GOOD;
        append(line, "ready");
    } else if (machine->readiness == FLEETCORE_READINESS_DOWN ||
               machine->readiness == FLEETCORE_READINESS_DISCONNECTED) {
        tone = BAD;
        append(line, "%s", fleetcore_readiness_word(machine->readiness));
    } else if (provisioning && provisioning->status == FLEETCORE_MACHINE_STATUS_ERROR) {
        tone = BAD;
        append(line, "failed: %s", provisioning->message);
    } else {
        append(line, provisioning && *provisioning->zone ? "starting" : "wanted");
    }
    if (provisioning && *provisioning->zone) append(line, " in %s", provisioning->zone);
    say_change(tone, subject, line);
}

static void print_pool(const fleetcore_pool *pool) {
    char subject[LINE_BYTES] = "", line[LINE_BYTES] = "";
    append(subject, "pool %s", pool->name);
    append(line, "%" PRIu32 " of at most %" PRIu32 " machines", pool->machines, pool->maximum);
    for (size_t at = 0; at < pool->problem_count; at++) append(line, "; %s", pool->problems[at]);
    say_change(pool->problem_count > 0 ? BAD : PLAIN, subject, line);
}

static void print_job(const fleetcore_job_summary *job) {
    char subject[LINE_BYTES] = "", line[LINE_BYTES] = "";
    append(subject, "job %s", job->id);
    append(line, "version %" PRIu64 "%s", job->version, job->stopped ? " stops it" : "");
    if (job->job_type != FLEETCORE_JOB_TYPE_SERVICE && !job->stopped) {
        append(line, ", a %s job", fleetcore_job_type_word(job->job_type));
    }
    say_change(PLAIN, subject, line);

    for (size_t at = 0; at < job->shortfall_count; at++) {
        const fleetcore_shortfall *shortfall = job->shortfalls[at];
        *subject = *line = '\0';
        append(subject, "job %s version %" PRIu64 " group %s", job->id, shortfall->job_version,
               shortfall->group);
        append(line, "cannot place %" PRIu32, shortfall->unplaced);
        for (size_t reason = 0; reason < shortfall->reason_count; reason++) {
            append(line, "%s %s", reason == 0 ? ":" : ";", shortfall->reasons[reason]);
        }
        say_change(BAD, subject, line);
    }
}

/* Says what holds a group back: its step or wave, another group, or a lack of room. */
static void print_stage(const fleetcore_deployment *deployment, const fleetcore_group_progress *group) {
    char subject[LINE_BYTES] = "", line[LINE_BYTES] = "";
    if (!*group->description || deployment->ended_at) return;
    append(subject, "deployment %" PRIu64 " group %s stage", deployment->id, group->name);
    append(line, "%s", group->description);
    if (group->step) append(line, ", with %" PRIu32 "%% of the traffic", group->step->traffic_percent);
    say_change(*group->shortfall ? BAD : PLAIN, subject, line);
}

static void print_deployment(const fleetcore_deployment *deployment) {
    char subject[LINE_BYTES] = "", status[LINE_BYTES] = "";
    append(subject, "deployment %" PRIu64 " of %s version %" PRIu64, deployment->id, deployment->job,
           deployment->job_version);
    enum tone tone = deployment->status == FLEETCORE_DEPLOYMENT_STATUS_SUCCESSFUL ? GOOD
                     : deployment->status == FLEETCORE_DEPLOYMENT_STATUS_FAILED   ? BAD
                                                                                  : PLAIN;
    say_change(tone, subject, deployment->description);

    for (size_t at = 0; at < deployment->group_count; at++) {
        const fleetcore_group_progress *group = deployment->groups[at];
        char name[LINE_BYTES] = "", line[LINE_BYTES] = "";
        append(name, "deployment %" PRIu64 " group %s", deployment->id, group->name);
        append(line, "%" PRIu32 "/%" PRIu32 " healthy", group->healthy, group->desired_total);
        if (group->unhealthy > 0) append(line, ", %" PRIu32 " unhealthy", group->unhealthy);
        if (group->promoted) append(line, ", promoted");
        if (group->healthy + group->unhealthy > 0) say_change(PLAIN, name, line);
        print_stage(deployment, group);

        append(status, "%s [", group->name);
        for (uint64_t cell = 0; cell < BAR_WIDTH; cell++) {
            uint64_t reach = cell * group->desired_total / BAR_WIDTH;
            append(status, reach < group->healthy ? "#" : reach < group->placed ? "-" : " ");
        }
        append(status, "] %s  ", line);
    }
    show_status(SLOT_DEPLOYMENT, deployment->ended_at ? "" : status);
}

/* What is wrong with an allocation that is still trying, or NULL. */
static const char *trouble(const fleetcore_allocation *allocation) {
    for (size_t at = 0; at < allocation->task_count; at++) {
        const fleetcore_task_state *task = allocation->tasks[at];
        bool is_running = task->status == FLEETCORE_TASK_STATUS_RUNNING;
        bool is_trying = task->restarts > 0 || task->status == FLEETCORE_TASK_STATUS_PENDING;
        if (is_trying && !is_running && *task->message) return task->message;
    }
    for (size_t at = 0; at < allocation->check_count; at++) {
        const fleetcore_check_state *check = allocation->checks[at];
        if (check->status == FLEETCORE_CHECK_STATUS_FAILING) return check->message;
    }
    return NULL;
}

static void print_allocation(const fleetcore_allocation *allocation) {
    char subject[LINE_BYTES] = "", line[LINE_BYTES] = "";
    enum tone tone = PLAIN;
    append(subject, "  %s #%" PRIu64, allocation->name, allocation->id);
    append(line, "version %" PRIu64 "%s ", allocation->job_version,
           allocation->placed_as_canary ? " canary" : "");
    if (allocation->status == FLEETCORE_CLIENT_STATUS_FAILED ||
        allocation->status == FLEETCORE_CLIENT_STATUS_LOST) {
        tone = BAD;
        append(line, "%s", allocation->status == FLEETCORE_CLIENT_STATUS_LOST ? "lost" : "failed");
    } else if (allocation->status == FLEETCORE_CLIENT_STATUS_UNKNOWN) {
        tone = BAD;
        append(line, "out of contact");
    } else if (allocation->status == FLEETCORE_CLIENT_STATUS_COMPLETE &&
               allocation->desired == FLEETCORE_DESIRED_STATUS_RUN) {
        append(line, "complete");
    } else if (!allocation->live) {
        append(line, allocation->status == FLEETCORE_CLIENT_STATUS_COMPLETE ? "stopped" : "stopping");
        if (allocation->health == FLEETCORE_HEALTH_UNHEALTHY) append(line, ", unhealthy");
        if (allocation->preempted_by) append(line, ", evicted for #%" PRIu64, allocation->preempted_by);
    } else if (allocation->health == FLEETCORE_HEALTH_UNHEALTHY) {
        tone = BAD;
        append(line, "unhealthy");
    } else if (allocation->health == FLEETCORE_HEALTH_HEALTHY) {
        tone = GOOD;
        append(line, "healthy");
    } else if (allocation->status == FLEETCORE_CLIENT_STATUS_PENDING) {
        append(line, "placed on %s", allocation->machine);
        for (size_t at = 0; at < allocation->port_count; at++) {
            const fleetcore_port *port = allocation->ports[at];
            append(line, ", %s at %s:%" PRIu16, port->label, port->address, port->value);
        }
        for (size_t at = 0; at < allocation->device_count; at++) {
            const fleetcore_assigned_device *device = allocation->devices[at];
            append(line, ", with %s %s", device->name, device->id);
            if (device->share < 1000) append(line, " (%" PRIu32 "/1000)", device->share);
        }
    } else {
        append(line, "running");
    }
    if ((tone == BAD || allocation->health == FLEETCORE_HEALTH_UNHEALTHY) && *allocation->message) {
        append(line, ": %s", allocation->message);
    } else if (allocation->live && trouble(allocation)) {
        append(line, ": %s", trouble(allocation));
    }
    say_change(tone, subject, line);
}

static void print_log(const fleet *fleet, uint64_t allocation, const char *task, fleetcore_log_stream stream) {
    fleetcore_log_request request = {
        .size = sizeof request, .task = task, .stream = stream, .has_tail = true, .tail = LOG_BYTES};
    fleetcore_wait wait = {.size = sizeof wait, .timeout_ms = LOG_PATIENCE_MS};
    fleetcore_result *result;
    /* A task that never started has no log, and its failure has been explained. */
    if (fleetcore_allocation_logs(fleet->engine, allocation, &request, &wait, &result, NULL)) return;
    const char *text = (const char *)result->log->data;
    size_t length = result->log->length, start = length;
    for (int lines = 0; start > 0; start--) {
        if (start < length && text[start - 1] == '\n' && ++lines == LOG_LINES) break;
    }
    for (size_t end; start < length; start = end + 1) {
        for (end = start; end < length && text[end] != '\n';) end++;
        int width = (int)(end - start) - (end > start && text[end - 1] == '\r');
        say(PLAIN, "    %s #%" PRIu64 " %s| %.*s", task, allocation, fleetcore_log_stream_word(stream), width,
            text + start);
    }
    fleetcore_result_free(result);
}

/* Shows once how the output of each task ends that has failed, or has exited badly and waits to restart. */
static void print_logs(const fleet *fleet, const fleetcore_allocation *allocation) {
    for (size_t at = 0; at < allocation->task_count; at++) {
        const fleetcore_task_state *task = allocation->tasks[at];
        bool is_retried = task->status == FLEETCORE_TASK_STATUS_PENDING && task->exit_code != 0 && allocation->live;
        char subject[LINE_BYTES] = "";
        append(subject, "log of #%" PRIu64 " %s", allocation->id, task->name);
        if ((task->status == FLEETCORE_TASK_STATUS_FAILED || is_retried) &&
            is_change(subject, fleetcore_task_status_word(task->status))) {
            print_log(fleet, allocation->id, task->name, FLEETCORE_LOG_STREAM_STDOUT);
            print_log(fleet, allocation->id, task->name, FLEETCORE_LOG_STREAM_STDERR);
        }
    }
}

static void print_event(fleet *fleet, const fleetcore_event *event) {
    switch (event->kind) {
    case FLEETCORE_EVENT_KIND_MACHINE:
        print_machine(event->machine);
        break;
    case FLEETCORE_EVENT_KIND_POOL:
        print_pool(event->pool);
        break;
    case FLEETCORE_EVENT_KIND_JOB:
        print_job(event->job);
        break;
    case FLEETCORE_EVENT_KIND_DEPLOYMENT:
        print_deployment(event->deployment);
        break;
    case FLEETCORE_EVENT_KIND_ALLOCATION:
        print_allocation(event->allocation);
        print_logs(fleet, event->allocation);
        break;
    case FLEETCORE_EVENT_KIND_REMOVED:
        if (event->removed->kind == FLEETCORE_EVENT_KIND_MACHINE) {
            say(PLAIN, "machine %s: removed", event->removed->name);
        }
        break;
    case FLEETCORE_EVENT_KIND_NOTICE:
        if (event->notice->kind != FLEETCORE_NOTICE_KIND_PROCESSED_MACHINES) {
            bool is_news = event->notice->kind == FLEETCORE_NOTICE_KIND_ELECTED ||
                           event->notice->kind == FLEETCORE_NOTICE_KIND_FOLLOWING;
            say(is_news ? PLAIN : BAD, "%s: %s", event->notice->subject, event->notice->message);
        }
        break;
    default: /* Later versions of the library may add kinds. */
        break;
    }
    if (fleet->on_event) fleet->on_event(event, fleet->context);
}

/* Whether an event is about something that an earlier run saw to its end. */
static bool is_history(const fleetcore_event *event) {
    return event->removed || (event->job && event->job->stopped) ||
           (event->deployment && event->deployment->ended_at) ||
           (event->allocation && !event->allocation->live);
}

/* Prints the present state of what changed after the index `*since`, and moves that on. */
static bool catch_up(fleet *fleet, uint64_t *since) {
    bool from_start = *since == 0;
    for (bool more = true; more;) {
        fleetcore_result *page;
        fleetcore_error *error;
        if (!ok(fleetcore_engine_changes(fleet->engine, *since, 0, NULL, &page, &error), &error))
            return false;
        for (size_t at = 0; at < page->count; at++) {
            if (!from_start || !is_history(page->events[at])) print_event(fleet, page->events[at]);
        }
        *since = page->next;
        more = page->more;
        fleetcore_result_free(page);
    }
    return true;
}

bool events_start(fleet *fleet) {
    fleetcore_interest interest = {.size = sizeof interest, .has_since = true};
    fleetcore_error *error;
    return catch_up(fleet, &interest.since) &&
           ok(fleetcore_subscription_open(fleet->engine, &interest, NULL, &fleet->events, &error), &error);
}

static bool drain(fleet *fleet) {
    for (;;) {
        fleetcore_event *event;
        fleetcore_error *error;
        if (!ok(fleetcore_subscription_try_next(fleet->events, &event, &error), &error)) return false;
        if (!event) return true;
        uint64_t since = event->since;
        bool lagged = event->kind == FLEETCORE_EVENT_KIND_LAGGED;
        print_event(fleet, event);
        fleetcore_event_free(event);
        if (lagged && !catch_up(fleet, &since)) return false;
    }
}

bool events_pump(fleet *fleet, bool *input_ready) {
    struct pollfd watched[] = {
        {.events = POLLIN},
        {.fd = fleet->stopping ? -1 : signals_descriptor(), .events = POLLIN},
        {.fd = input_ready ? STDIN_FILENO : -1, .events = POLLIN},
    };
    fleetcore_error *error;
    if (!ok(fleetcore_subscription_descriptor(fleet->events, &watched[0].fd, &error), &error)) return false;
    if (poll(watched, 3, TICK_MS) < 0 && errno != EINTR)
        return complain("harness: poll: %s", strerror(errno));
    if (input_ready) *input_ready = watched[2].revents != 0;
    if (!drain(fleet) || (interrupted() && !fleet->stopping)) return false;
    if (fleet->on_tick && !fleet->stopping) fleet->on_tick(fleet->context);
    return true;
}
