// Many threads at work on one engine while its pool changes size.
#include <stdio.h>

#include "host.h"

enum { CALLERS = 12, ROUNDS = 10 };

struct crowd {
    const fleetcore_engine *engine;
    atomic_int arrived, finished;
};

// Each round provisions a machine and rolls out a job, so that the pool always has calls to make.
static void *work(void *argument) {
    struct crowd *crowd = argument;
    int caller = crowd->arrived++;
    for (int round = 0; round < ROUNDS; round++) {
        char name[32], text[512];
        snprintf(name, sizeof name, "n%d-%d", caller, round);
        snprintf(text, sizeof text, JOB_TEXT("%s", ""), name);
        fleetcore_machine_spec spec = {.size = sizeof spec, .id = name};
        OK(provisioner_add, crowd->engine, &spec, 1, NULL, NULL);
        submit_job(crowd->engine, text);
        fleetcore_result *result;
        OK(job_wait, crowd->engine, NULL, name, 0, NULL, &result);
        CHECK(result->deployment->status == FLEETCORE_DEPLOYMENT_STATUS_SUCCESSFUL);
        fleetcore_result_free(result);
    }
    crowd->finished++;
    return NULL;
}

static void count_starts(void *starts, const char *callback, const fleetcore_call *call) {
    (void)call;
    if (strcmp(callback, "broker.start") == 0) ++*(atomic_int *)starts;
}

// The queue is shorter than the crowd, so callers also wait for room.
TEST(no_work_is_lost_or_repeated_while_the_pool_resizes) {
    struct host host;
    atomic_int starts = 0;
    host_init(&host, count_starts, &starts);
    fleetcore_engine *engine = host_open(&host, "{\"queue_depth\": 2, \"scoring_threads\": 1}");
    struct crowd crowd = {.engine = engine};
    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++) CHECK(pthread_create(&threads[i], NULL, work, &crowd) == 0);
    for (size_t i = 0; crowd.finished < CALLERS; i++) {
        OK(engine_set_workers, engine, i % 2 ? 1 : 1 + i % 31, NULL, NULL);
    }
    for (int i = 0; i < CALLERS; i++) pthread_join(threads[i], NULL);
    AWAIT(starts >= CALLERS * ROUNDS);
    host_close(&host, engine);
    CHECK(starts == CALLERS * ROUNDS);
    host_free(&host);
}

static void *build_nested_job(void *argument) {
    int levels = *(int *)argument;
    char opening[128] = "", closing[128] = "", json[512];
    memset(opening, '[', (size_t)levels);
    memset(closing, ']', (size_t)levels);
    snprintf(json, sizeof json,
             "{\"ID\": \"web\", \"Name\": \"web\", \"TaskGroups\": [{\"Name\": \"app\", \"Count\": 1, \"Tasks\": "
             "[{\"Name\": \"main\", \"Driver\": \"exec\", \"Config\": {\"deep\": %s%s}}]}]}", opening, closing);
    fleetcore_jobfile *file;
    OK(jobfile_build, json, &file);
    fleetcore_jobfile_free(file);
    return NULL;
}

// A shallow one is read on the caller's thread, and a deep one on the library's.
TEST(a_job_is_built_on_a_small_stack) {
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 256 << 10) == 0);
    for (int levels = 10; levels <= 110; levels += 100) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &small, build_nested_job, &levels) == 0 && pthread_join(thread, NULL) == 0);
    }
    pthread_attr_destroy(&small);
}
