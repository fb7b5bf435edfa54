// A file journal that is damaged.
#include <stdio.h>
#include <unistd.h>

#include "calls.h"

bool a_damaged_file_is_refused_and_recovered(void) {
    char path[] = "/tmp/fleetcore-store-XXXXXX", config[128];
    int file = mkstemp(path);
    CHECK(file >= 0);
    snprintf(config, sizeof config, "{\"journal\": \"file\", \"file\": {\"path\": \"%s\"}}", path);
    fleetcore_engine *engine;
    OK(engine_open, config, NULL, &engine);
    submit_job(engine, JOB_TEXT("web", ""));
    fleetcore_engine_free(engine);

    // The database's header.
    CHECK(pwrite(file, "????????", 8, 4096) == 8 && close(file) == 0);
    EXPECT(JOURNAL, "it is damaged", engine_open, config, NULL, &engine);
    fleetcore_result *recovery, *job;
    EXPECT(INVALID, "path", file_journal_recover, NULL, &recovery);
    EXPECT(INVALID, "result", file_journal_recover, path, NULL);
    OK(file_journal_recover, path, &recovery);
    OK(engine_import, NULL, NULL, recovery->text, &engine);
    OK(job_get, engine, NULL, "web", NULL, &job);
    bool is_whole = recovery->count == 0;
    fleetcore_result_free(job);
    fleetcore_result_free(recovery);
    fleetcore_engine_free(engine);
    return unlink(path) == 0 && is_whole;
}
