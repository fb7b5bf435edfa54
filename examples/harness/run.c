/* The command `check`, and `run`: check every file, roll each out in turn, and clean up. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

/* One byte more than the library takes, so that it refuses a longer file. */
enum { PAYLOAD_BYTES = 16385 };

typedef struct step {
    fleetcore_jobfile *file;
    const fleetcore_job *job;
    /* For a parameterized job. */
    fleetcore_dispatch dispatch;
    /* Whether a run that was killed had got past it. */
    bool passed;
} step;

bool check(const options *options) {
    /* The local provider needs a root in its configuration, which a check does not touch. */
    char root[] = "unused";
    char *config = fleet_configuration(&(fleet){.runner = options->runner, .root = root}, NULL);
    bool fine = config != NULL;
    for (size_t at = 0; config && at < options->path_count; at++) {
        fleetcore_job_source source = options->source;
        fleetcore_jobfile *file = NULL;
        fleetcore_result *result = NULL;
        fleetcore_error *error;
        source.path = options->paths[at];
        bool accepted = ok(fleetcore_jobfile_read(&source, &file, &error), &error) &&
                        ok(fleetcore_jobfile_check(file, config, &result, &error), &error);
        if (result) warn(result->text);
        printf("%s: %s\n", source.path, accepted ? "accepted" : "refused");
        fine &= accepted;
        fleetcore_result_free(result);
        fleetcore_jobfile_free(file);
    }
    free(config);
    return fine;
}

/* Sets the variables of the command line in a job's namespace, each in one write with all its items. */
static bool put_variables(const fleet *fleet, const options *options, const fleetcore_job *job) {
    bool fine = true;
    for (size_t at = 0; fine && at < options->put_count; at++) {
        const char *path = options->puts[at].path;
        fleetcore_pair items[options->put_count];
        size_t count = 0;
        for (size_t other = 0; other < options->put_count; other++) {
            if (strcmp(options->puts[other].path, path) == 0) items[count++] = options->puts[other].item;
        }
        fleetcore_error *error;
        fine = ok(fleetcore_variable_set(fleet->engine, job->job_namespace, path, items, count, NULL, NULL, &error),
                  &error);
    }
    return fine;
}

/* Reads every file, and has an empty engine say whether it would take the job, so that a store is
 * not even opened for bad input. It reports on all the files. */
static bool check_files(const options *options, step *steps) {
    fleet scratch = {.runner = options->runner};
    bool opened = fleet_open(&scratch, NULL), fine = opened;
    for (size_t at = 0; opened && at < options->path_count; at++) {
        fleetcore_job_source source = options->source;
        fleetcore_error *error;
        fleetcore_result *result = NULL;
        source.path = options->paths[at];
        fine &= ok(fleetcore_jobfile_read(&source, &steps[at].file, &error), &error) &&
                ok(fleetcore_jobfile_validate(steps[at].file, &steps[at].job, &error), &error) &&
                ok(fleetcore_job_dry_run(scratch.engine, steps[at].file, NULL, &result, &error), &error);
        if (result) warn(result->dry_run->warnings);
        fleetcore_result_free(result);
    }
    fine = fine && put_variables(&scratch, options, steps[0].job);
    return fleet_close(&scratch) && fine;
}

/* Gives each parameterized job the meta and the payload of the command line. */
static bool prepare_dispatches(const options *options, step *steps) {
    static uint8_t payload[PAYLOAD_BYTES];
    fleetcore_dispatch dispatch = {
        .size = sizeof dispatch, .meta = options->meta, .meta_count = options->meta_count, .payload = payload};
    if (options->payload) {
        FILE *file = fopen(options->payload, "rb");
        if (file) dispatch.payload_length = fread(payload, 1, sizeof payload, file);
        bool fine = (file && !ferror(file)) || complain("%s: %s", options->payload, strerror(errno));
        if (file) fclose(file);
        if (!fine) return false;
    }
    bool is_unused = options->payload || options->meta_count > 0;
    for (size_t at = 0; at < options->path_count; at++) {
        steps[at].dispatch = dispatch;
        is_unused &= !steps[at].job->awaits_dispatch;
    }
    return !is_unused || complain("harness: --meta and --payload need a parameterized job");
}

/* Puts the id of a child in place of its parent's, and frees the result that has it. */
static void descend(char *id, const char *child, fleetcore_result *result) {
    snprintf(id, LINE_BYTES, "%s", child);
    fleetcore_result_free(result);
}

/* The token has a run that carries on find the child of the one that was killed. */
static bool dispatch_child(fleet *fleet, const step *step, int64_t version, char *id) {
    char token[LINE_BYTES] = "";
    append(token, "harness, version %" PRId64, version);
    fleetcore_dispatch dispatch = step->dispatch;
    dispatch.idempotency_token = token;
    fleetcore_result *result;
    fleetcore_error *error;
    say(PLAIN, "job %s is parameterized: dispatching it once", id);
    if (!ok(fleetcore_job_dispatch(fleet->engine, step->job->job_namespace, id, &dispatch, NULL, &result, &error),
            &error)) {
        return false;
    }
    descend(id, result->commit->child, result);
    return true;
}

/* Takes a child that is under way, or else launches one. Then it ends the schedule. */
static bool launch_child(fleet *fleet, const char *job_namespace, char *id) {
    char parent[LINE_BYTES] = "", prefix[LINE_BYTES] = "";
    append(parent, "%s", id);
    append(prefix, "%s/", id);
    fleetcore_filter filter = {
        .size = sizeof filter, .job_namespace = job_namespace, .prefix = prefix, .active = true};
    fleetcore_result *result;
    fleetcore_error *error;
    say(PLAIN, "job %s is periodic: running it once now, in place of its schedule", id);
    if (!ok(fleetcore_job_list(fleet->engine, &filter, NULL, &result, &error), &error)) return false;
    bool has_child = result->count > 0;
    descend(id, has_child ? result->jobs[0]->id : parent, result);
    /* A launch without an evaluation has found an earlier file's child, of the same second. */
    while (!has_child) {
        if (!events_pump(fleet, NULL) ||
            !ok(fleetcore_job_launch(fleet->engine, job_namespace, parent, NULL, &result, &error), &error)) {
            return false;
        }
        has_child = result->commit->evaluation != 0;
        descend(id, result->commit->child, result);
    }
    return ok(fleetcore_job_stop(fleet->engine, job_namespace, parent, NULL, NULL, &error), &error);
}

/* A parent runs nothing itself, so it is judged by one child. A job may have both blocks. */
static enum verdict run_one_child(fleet *fleet, const step *step) {
    const fleetcore_job *job = step->job;
    fleetcore_result *result;
    fleetcore_error *error;
    if (!ok(fleetcore_job_submit(fleet->engine, step->file, NULL, &result, &error), &error)) return ABANDONED;
    int64_t version = result->commit->job_version;
    fleetcore_result_free(result);
    char id[LINE_BYTES] = "";
    append(id, "%s", job->id);
    if (job->awaits_dispatch && !dispatch_child(fleet, step, version, id)) return FAILED;
    if (job->is_periodic && !launch_child(fleet, job->job_namespace, id)) return FAILED;
    return finish(fleet, job->job_namespace, id);
}

static bool same_job(const fleetcore_job *a, const fleetcore_job *b) {
    return strcmp(a->id, b->id) == 0 && strcmp(a->job_namespace, b->job_namespace) == 0;
}

/* A job that is running already carries on from the first file that describes it as it is.
 * Submitting the files before that one would roll it back. */
static bool skip_passed(fleet *fleet, step *steps, size_t count) {
    for (size_t current = count; current-- > 0;) {
        fleetcore_result *result;
        fleetcore_error *error;
        if (!ok(fleetcore_job_dry_run(fleet->engine, steps[current].file, NULL, &result, &error), &error)) {
            return false;
        }
        for (size_t at = 0; !result->dry_run->changed && at < count; at++) {
            if (same_job(steps[at].job, steps[current].job)) steps[at].passed = at < current;
        }
        fleetcore_result_free(result);
    }
    return true;
}

static bool roll_out_all(fleet *fleet, const options *options, step *steps) {
    if (!fleet_provide_machines(fleet) || !skip_passed(fleet, steps, options->path_count)) return false;
    bool succeeded = true;
    for (size_t at = 0; at < options->path_count; at++) {
        if (steps[at].passed) continue;
        const fleetcore_job *job = steps[at].job;
        if (!put_variables(fleet, options, job)) return false;
        enum verdict verdict =
            job->is_parent ? run_one_child(fleet, &steps[at]) : roll_out(fleet, steps[at].file, options->promotion);
        if (verdict == ABANDONED || interrupted()) return false;
        if (verdict == SUCCEEDED) continue;
        succeeded = complain("harness: %s did not %s", options->paths[at], finishes(job) ? "succeed" : "roll out");
    }
    return succeeded;
}

/* A run that loses the lead leaves everything to its successor, and waits to lead again. */
static bool lead(fleet *fleet, const options *options, step *steps) {
    for (uint64_t epoch; (epoch = fleet_await_lead(fleet));) {
        bool fine = roll_out_all(fleet, options, steps);
        if (fleet_epoch(fleet) == epoch) return fleet_empty(fleet) && fine;
    }
    return false;
}

bool run(const options *options) {
    step *steps = calloc(options->path_count, sizeof *steps);
    if (!steps) return complain("harness: out of memory");
    output_start();
    bool fine = signals_catch() && check_files(options, steps) && prepare_dispatches(options, steps) &&
                !interrupted();
    if (fine) {
        fleet fleet = {.etcd = options->etcd, .runner = options->runner};
        fine = fleet_open(&fleet, options->store) && lead(&fleet, options, steps);
        fine &= fleet_close(&fleet);
    }
    for (size_t at = 0; at < options->path_count; at++) fleetcore_jobfile_free(steps[at].file);
    free(steps);
    output_end();
    return fine;
}
