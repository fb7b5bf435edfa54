/* Following one job to its end. The library decides; this file only answers as an operator would. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "harness.h"

/* How long a job may wait in vain, with nothing else going on. */
static const double PATIENCE_S = 2;
/* The same while a pool may yet add machines. */
static const double POOL_PATIENCE_S = 60;
/* A progress deadline up to this long is worth seeing out, even in vain. */
static const uint64_t SHORT_DEADLINE_MS = 60000;

typedef struct rollout {
    fleet *fleet;
    const char *job_namespace, *job;
    uint64_t version;
    enum promotion promotion;
} rollout;

/* How the allocations of a rollout's job stand. */
typedef struct standing {
    /* Some are starting or stopping; some await their verdict; some of this version have failed. */
    bool moving, unjudged, failed;
    /* Some fit nowhere; some of those that failed have a command that cannot be executed. */
    bool unplaced, unstartable;
    uint32_t live;
    uint64_t version, deployment;
} standing;

static bool is_unstartable(const fleetcore_allocation *allocation) {
    static const char CAUSE[] = "cannot start ";
    for (size_t at = 0; at < allocation->task_count; at++) {
        if (strncmp(allocation->tasks[at]->message, CAUSE, strlen(CAUSE)) == 0) return true;
    }
    return false;
}

static bool look(const rollout *it, standing *now) {
    fleetcore_engine *engine = it->fleet->engine;
    fleetcore_filter filter = {.size = sizeof filter, .job_namespace = it->job_namespace, .job = it->job};
    fleetcore_result *result;
    fleetcore_error *error;
    if (!ok(fleetcore_job_get(engine, filter.job_namespace, filter.job, NULL, &result, &error), &error)) {
        return false;
    }
    const fleetcore_job_summary *job = result->job;
    *now = (standing){.unplaced = job->shortfall_count > 0,
                      .live = job->allocations,
                      .version = job->version,
                      .deployment = job->deployment};
    fleetcore_result_free(result);

    for (bool more = true; more;) {
        if (!ok(fleetcore_allocation_list(engine, &filter, NULL, &result, &error), &error)) return false;
        for (size_t at = 0; at < result->count; at++) {
            const fleetcore_allocation *one = result->allocations[at];
            bool ours = one->job_version == it->version;
            now->moving |= one->status == FLEETCORE_CLIENT_STATUS_PENDING ||
                           (one->status == FLEETCORE_CLIENT_STATUS_RUNNING && !one->live);
            now->unjudged |= ours && one->live && one->deployment && one->health == FLEETCORE_HEALTH_UNSET;
            bool failed = ours && one->status == FLEETCORE_CLIENT_STATUS_FAILED && !one->next;
            now->failed |= failed;
            now->unstartable |= failed && is_unstartable(one);
        }
        more = result->more;
        filter.after = result->next;
        fleetcore_result_free(result);
    }
    return true;
}

/* Runs an operator's command. It is no error if the deployment has ended meanwhile. */
static bool command(fleetcore_status status, fleetcore_error **error) {
    if (status != FLEETCORE_STATUS_CONFLICT) return ok(status, error);
    fleetcore_error_free(*error);
    return true;
}

/* The longest progress deadline among the groups that have unhealthy allocations, or 0. */
static bool find_deadline(const rollout *it, uint64_t deployment, uint64_t *deadline_ms) {
    fleetcore_result *result;
    fleetcore_error *error;
    if (!ok(fleetcore_deployment_get(it->fleet->engine, deployment, NULL, &result, &error), &error)) {
        return false;
    }
    *deadline_ms = 0;
    for (size_t at = 0; !result->deployment->ended_at && at < result->deployment->group_count; at++) {
        const fleetcore_group_progress *group = result->deployment->groups[at];
        if (group->unhealthy > 0 && group->progress_deadline_ms > *deadline_ms) {
            *deadline_ms = group->progress_deadline_ms;
        }
    }
    fleetcore_result_free(result);
    return true;
}

/* Once nothing has moved since `*stuck_since`, says what the deployment waits for, and fails it if
 * that is in vain: no further machine will come, and they all have this computer's commands. */
static bool give_up_if_stuck(const rollout *it, double *stuck_since) {
    standing now;
    double patience_s = it->fleet->has_pool ? POOL_PATIENCE_S : PATIENCE_S;
    if (seconds_now() - *stuck_since < patience_s / 2) return true;
    if (!look(it, &now)) return false;
    if (now.moving || now.unjudged || !now.deployment || now.version != it->version) {
        *stuck_since = seconds_now();
    }
    if (seconds_now() - *stuck_since < patience_s) return true;
    *stuck_since = seconds_now();

    uint64_t deadline_ms;
    if (!find_deadline(it, now.deployment, &deadline_ms)) return false;
    char subject[LINE_BYTES] = "", line[LINE_BYTES] = "";
    append(subject, "harness, about deployment %" PRIu64, now.deployment);
    if (now.unplaced || (now.unstartable && deadline_ms > SHORT_DEADLINE_MS)) {
        say(BAD, "%s: giving up, as %s", subject, now.unplaced ? "no room will come" : "a task cannot start");
        fleetcore_error *error;
        return command(fleetcore_deployment_fail(it->fleet->engine, now.deployment, NULL, NULL, &error),
                       &error);
    }
    if (deadline_ms > 0) {
        append(line, "waiting out its progress_deadline of %gs; Ctrl-C stops", (double)deadline_ms / 1000);
        say_change(PLAIN, subject, line);
    }
    return true;
}

/* Prints events until a pending result has its answer, and calls `watch` meanwhile. On failure it frees the
 * result and gives NULL. */
static fleetcore_result *await_answer(const rollout *it, fleetcore_result *result,
                                      bool (*watch)(const rollout *it, double *stuck_since)) {
    fleetcore_error *error;
    double stuck_since = seconds_now();
    for (;;) {
        /* A pump follows every look at the ticket, so what led to its answer gets printed. */
        bool answered = fleetcore_result_take(result, NULL) != FLEETCORE_STATUS_PENDING;
        if (!events_pump(it->fleet, NULL)) break;
        if (answered && ok(fleetcore_result_take(result, &error), &error)) return result;
        if (answered || !watch(it, &stuck_since)) break;
    }
    fleetcore_result_free(result);
    return NULL;
}

/* Prints events until the version's deployment has ended or needs promotion. NULL on failure. */
static fleetcore_result *await_deployment(const rollout *it) {
    /* The request returns a ticket at once, and its completion wakes the event loop. */
    fleetcore_wait wait = {.size = sizeof wait, .nonblocking = true, .notify = it->fleet->events};
    fleetcore_result *result;
    fleetcore_error *error;
    fleetcore_status status =
        fleetcore_job_wait(it->fleet->engine, it->job_namespace, it->job, it->version, &wait, &result, &error);
    return ok(status, &error) ? await_answer(it, result, give_up_if_stuck) : NULL;
}

/* Reads a line from stdin while events go on. Only one that starts with y agrees. */
static bool ask(fleet *fleet, const char *question, bool *agreed) {
    char first = '\0', byte = '\0';
    bool fine = true, ready;
    show_question(question);
    while (byte != '\n' && (fine = events_pump(fleet, &ready))) {
        if (!ready) continue;
        if (read(STDIN_FILENO, &byte, 1) != 1) break;
        if (!first) first = byte;
    }
    show_question(NULL);
    *agreed = first == 'y' || first == 'Y';
    return fine;
}

static bool decide_promotion(const rollout *it, uint64_t deployment) {
    char question[LINE_BYTES] = "";
    append(question, "Promote version %" PRIu64 " of %s? [y/N] ", it->version, it->job);
    bool agreed = it->promotion == PROMOTE;
    if (!agreed && !ask(it->fleet, question, &agreed)) return false;
    fleetcore_error *error;
    return command((agreed ? fleetcore_deployment_promote
                           : fleetcore_deployment_fail)(it->fleet->engine, deployment, NULL, NULL, &error),
                   &error);
}

/* The verdict on a version that has no deployment, as with `max_parallel = 0`. */
static enum verdict settle(const rollout *it) {
    standing now;
    do {
        if (!look(it, &now) || !events_pump(it->fleet, NULL)) return ABANDONED;
    } while (now.moving);
    return now.failed || now.unplaced ? FAILED : SUCCEEDED;
}

/* REVERTED here means that a revert has begun. */
static enum verdict follow(const rollout *it) {
    for (;;) {
        fleetcore_result *result = await_deployment(it);
        if (!result) return ABANDONED;
        const fleetcore_deployment *deployment = result->deployment;
        uint64_t to_promote = deployment && deployment->needs_promotion ? deployment->id : 0;
        enum verdict verdict = !deployment                                                    ? settle(it)
                               : deployment->status == FLEETCORE_DEPLOYMENT_STATUS_SUCCESSFUL ? SUCCEEDED
                               : deployment->reverted_to >= 0                                 ? REVERTED
                                                                                              : FAILED;
        fleetcore_result_free(result);
        if (!to_promote) return verdict;
        if (!decide_promotion(it, to_promote)) return ABANDONED;
    }
}

bool finishes(const fleetcore_job *job) {
    return job->job_type == FLEETCORE_JOB_TYPE_BATCH || job->job_type == FLEETCORE_JOB_TYPE_SYSBATCH;
}

/* Stops a batch job of which nothing has run since `*stuck_since`, if it waits in vain. */
static bool stop_if_stuck(const rollout *it, double *stuck_since) {
    standing now;
    if (seconds_now() - *stuck_since < PATIENCE_S / 2) return true;
    if (!look(it, &now)) return false;
    if (now.moving || now.live > 0 || !(now.unplaced || now.unstartable)) *stuck_since = seconds_now();
    if (seconds_now() - *stuck_since < PATIENCE_S) return true;
    *stuck_since = seconds_now();
    say(BAD, "harness, about job %s: giving up, as %s", it->job,
        now.unplaced ? "no room will come" : "a task cannot start");
    fleetcore_error *error;
    return ok(fleetcore_job_stop(it->fleet->engine, it->job_namespace, it->job, NULL, NULL, &error), &error);
}

/* Names the allocations that have failed and were not replaced. */
static bool list_failures(const rollout *it) {
    fleetcore_filter filter = {
        .size = sizeof filter, .job_namespace = it->job_namespace, .job = it->job, .status = "failed"};
    for (bool more = true; more;) {
        fleetcore_result *page;
        fleetcore_error *error;
        if (!ok(fleetcore_allocation_list(it->fleet->engine, &filter, NULL, &page, &error), &error)) return false;
        for (size_t at = 0; at < page->count; at++) {
            const fleetcore_allocation *one = page->allocations[at];
            if (one->next || one->job_version != it->version) continue;
            say(BAD, "  %s failed for good on %s: %s", one->name, one->machine, one->message);
        }
        more = page->more;
        filter.after = page->next;
        fleetcore_result_free(page);
    }
    return true;
}

enum verdict finish(fleet *fleet, const char *job_namespace, const char *id) {
    rollout it = {.fleet = fleet, .job_namespace = job_namespace, .job = id};
    fleetcore_wait wait = {.size = sizeof wait, .nonblocking = true, .notify = fleet->events};
    fleetcore_result *result;
    fleetcore_error *error;
    standing now;
    if (!look(&it, &now)) return ABANDONED;
    it.version = now.version;
    if (!ok(fleetcore_job_wait_finished(fleet->engine, job_namespace, id, &wait, &result, &error), &error) ||
        !await_answer(&it, result, stop_if_stuck)) {
        return ABANDONED;
    }
    const fleetcore_job_summary *job = result->job;
    bool succeeded = job->outcome == FLEETCORE_JOB_OUTCOME_SUCCEEDED;
    bool ran_nowhere = job->outcome == FLEETCORE_JOB_OUTCOME_FAILED && job->completed + job->failed == 0;
    say(succeeded ? GOOD : BAD, "job %s: %s, with %" PRIu32 " complete and %" PRIu32 " failed%s", id,
        fleetcore_job_outcome_word(job->outcome), job->completed, job->failed,
        ran_nowhere ? ": no machine ran it to its end" : "");
    fleetcore_result_free(result);
    return succeeded ? SUCCEEDED : list_failures(&it) ? FAILED : ABANDONED;
}

enum verdict roll_out(fleet *fleet, const fleetcore_jobfile *file, enum promotion promotion) {
    const fleetcore_job *job;
    fleetcore_result *result;
    fleetcore_error *error;
    if (!ok(fleetcore_jobfile_validate(file, &job, &error), &error) ||
        !ok(fleetcore_job_submit(fleet->engine, file, NULL, &result, &error), &error)) {
        return ABANDONED;
    }
    rollout it = {fleet, job->job_namespace, job->id, (uint64_t)result->commit->job_version, promotion};
    fleetcore_result_free(result);
    if (finishes(job)) return finish(fleet, job->job_namespace, job->id);

    enum verdict verdict = follow(&it);
    /* A system job's deployment leaves out the machines that have no room. */
    if (verdict == SUCCEEDED && job->job_type == FLEETCORE_JOB_TYPE_SYSTEM) {
        standing now;
        return !look(&it, &now) ? ABANDONED : now.unplaced ? FAILED : SUCCEEDED;
    }
    if (verdict != REVERTED) return verdict;
    /* A revert is a new version with a deployment of its own, which can fail and revert in turn. */
    while (verdict == REVERTED) {
        standing now;
        if (!look(&it, &now)) return ABANDONED;
        it.version = now.version;
        verdict = follow(&it);
    }
    return verdict == SUCCEEDED ? REVERTED : verdict;
}
