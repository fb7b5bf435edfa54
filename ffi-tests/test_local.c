// The local runner, with real processes.
#include <ftw.h>
#include <stdio.h>

#include "calls.h"

TEST(a_job_is_checked_against_a_runner_that_is_not_opened) {
    const char *config = "{\"runner\": \"local\", \"local\": {\"root\": \"/no/such/folder\"}}";
    fleetcore_jobfile *file = read_job(SHELL_JOB("web", "", "", "true"));
    fleetcore_result *result;
    OK(jobfile_check, file, config, &result);
    CHECK(SAME(result->text, ""));
    fleetcore_result_free(result);
    fleetcore_jobfile_free(file);

    fleetcore_error *error;
    file = read_job("job \"web\" {\ntask \"main\" {\ndriver = \"docker\"\n}\n}\n");
    CHECK(fleetcore_jobfile_check(file, config, &result, &error) == FLEETCORE_STATUS_DOCUMENT);
    CHECK(error->problems[0]->line == 3 && strstr(error->problems[0]->message, "docker"));
    fleetcore_error_free(error);
    fleetcore_jobfile_free(file);

    file = read_job("job \"web\" {\ntask \"main\" {\ndriver = \"docker\"\nconfig { image = \"nginx:1.27\" }\n}\n}\n");
    EXPECT(DOCUMENT, "docker_socket", jobfile_check, file, config, &result);
    config = "{\"runner\": \"local\", \"local\": {\"root\": \"/no/such/folder\", \"docker_socket\": \"/no/such/socket\"}}";
    OK(jobfile_check, file, config, &result);
    fleetcore_result_free(result);
    OK(jobfile_check, file, "{\"executors\": {}}", &result);
    fleetcore_result_free(result);
    fleetcore_jobfile_free(file);
}

void expect_output(const fleetcore_engine *engine, uint64_t allocation, char cursor[128], const char *text) {
    fleetcore_log_request request = {.size = sizeof request, .cursor = cursor, .follow = true};
    fleetcore_result *result = NULL;
    for (; (request.limit = strlen(text)) > 0; text += result->log->length) {
        ASK(allocation_logs, allocation, &request);
        const fleetcore_log_chunk *log = result->log;
        if (log->ended || (log->length > 0 && memcmp(log->data, text, log->length) != 0)) {
            FAIL("expected %s, got %.*s", text, (int)log->length, log->length ? (const char *)log->data : "");
        }
        snprintf(cursor, 128, "%s", log->cursor);
    }
    fleetcore_result_free(result);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

bool remove_folder(const char *path) { return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0; }

TEST(the_local_runner_renders_a_template_and_is_operated) {
    char root[] = "/tmp/fleetcore-test-XXXXXX", config[256], expected[64], cursor[128] = "";
    CHECK(mkdtemp(root));
    snprintf(config, sizeof config, "{\"broker\": \"local\", \"runner\": \"local\", \"local\": {\"root\": \"%s\"}}", root);
    fleetcore_engine *engine;
    fleetcore_result *result = NULL;
    OK(engine_open, config, NULL, &engine);
    ASK(provisioner_add, (&(fleetcore_machine_spec){sizeof(fleetcore_machine_spec), .id = "m"}), 1);
    ASK(variable_set, NULL, "shop/db", (&(fleetcore_pair){"user", "ann"}), 1);
    submit_job(engine, SHELL_JOB("db", "network {\nport \"sql\" {}\n}\nservice {\nname = \"db\"\nport = \"sql\"\n}", "",
                                 "exec sleep 120"));
    ASK(job_wait, NULL, "db", 0);
    ASK(service_instances, NULL, "db", NULL);
    CHECK(result->count == 1);
    snprintf(expected, sizeof expected, "ann@%u\n", result->service_instances[0]->port);

    submit_job(engine, SHELL_JOB("web", "",
                                 "template {\ndestination = \"local/conf\"\ndata = <<END\n"
                                 "{{ with nomadVar \"shop/db\" }}{{ .user }}{{ end }}@"
                                 "{{ range nomadService \"db\" }}{{ .Port }}{{ end }}\nEND\n}",
                                 "trap 'echo hup' HUP; cat $NOMAD_TASK_DIR/conf; for i in $(seq 1200); do sleep 0.1; done"));
    ASK(job_wait, NULL, "web", 0);
    ASK(allocation_list, (&(fleetcore_filter){sizeof(fleetcore_filter), .job = "web"}));
    uint64_t web = result->allocations[0]->id;
    expect_output(engine, web, cursor, expected);
    ASK(allocation_signal, web, "main", "SIGHUP");
    expect_output(engine, web, cursor, "hup\n");
    ASK(allocation_restart, web, NULL);
    expect_output(engine, web, cursor, expected);

    for (const char *const *job = (const char *const[]){"web", "db", NULL}; *job; job++) {
        ASK(job_stop, NULL, *job);
        ASK(job_wait_stopped, NULL, *job);
    }
    ASK(allocation_get, web);
    const fleetcore_task_state *task = result->allocation->tasks[0];
    CHECK(task->restarts == 1 && task->has_exit_code && task->finished_at >= task->started_at);
    fleetcore_result_free(result);
    fleetcore_engine_free(engine);
    CHECK(remove_folder(root));
}
