// The Kubernetes runner, cluster and bootstrap, on the control plane of tests/peers/with-kubernetes.
#include <stdio.h>
#include <unistd.h>

#include "host.h"

// In a pod, whose kubelet turns $$ into $ and expands $(A), ESCAPED_TEXT stands for PLAIN_TEXT.
#define PLAIN_TEXT "pa$$word $(A)"
#define ESCAPED_TEXT "pa$$$word $$(A)"

// The test's own namespace, and the members of the section `kubernetes` that lead there.
static char namespace[32], section[4096];

static void aim_at(const char *where) {
    snprintf(section, sizeof section, "\"access\": {\"kubeconfig\": \"%s\"}, \"namespace\": \"%s\"",
             getenv("FLEETCORE_TEST_KUBECONFIG"), where);
}

static bool has_control_plane(void) {
    if (!getenv("FLEETCORE_TEST_KUBECONFIG")) {
        printf("skipped a test on Kubernetes: run it under tests/peers/with-kubernetes, with FEATURES=default\n");
        CHECK(!getenv("CI"));
        return false;
    }
    snprintf(namespace, sizeof namespace, "c-%d", (int)getpid());
    aim_at(namespace);
    return true;
}

// `port` is "runner" or "cluster", and `more` adds members to the section.
static fleetcore_engine *open_with(const char *port, const char *more) {
    char config[2 * sizeof section];
    snprintf(config, sizeof config, "{\"%s\": \"kubernetes\", \"kubernetes\": {%s%s}}", port, section, more);
    fleetcore_engine *engine;
    OK(engine_open, config, NULL, &engine);
    return engine;
}

// Checks the variables of a namespace's pods.
static void expect_variable(const char *where, const char *expected) {
    char command[512], value[100] = "";
    snprintf(command, sizeof command,
             "kubectl get pods --kubeconfig \"$FLEETCORE_TEST_KUBECONFIG\" --namespace %s "
             "--cache-dir \"${FLEETCORE_TEST_KUBECONFIG%%/*}/cache\" '--output=jsonpath={..env[*].value}'",
             where);
    FILE *kubectl = popen(command, "r");
    CHECK(kubectl && fgets(value, sizeof value, kubectl) && pclose(kubectl) == 0);
    if (strcmp(value, expected) != 0) FAIL("the pod has %s, not %s", value, expected);
}

static fleetcore_jobfile *read_job_file(const char *path) {
    fleetcore_jobfile *file;
    OK(jobfile_read, (&(fleetcore_job_source){.size = sizeof(fleetcore_job_source), .path = path}), &file);
    return file;
}

TEST(a_job_rolls_out_on_kubernetes) {
    if (!has_control_plane()) return;
    fleetcore_engine *engine = open_with("runner", ", \"runner\": {\"node_selector\": {\"kubernetes.io/hostname\": \"node-a\"}}");
    fleetcore_jobfile *processes = read_job_file("examples/jobs/sleep.nomad.hcl"), *site = read_job_file("examples/jobs/site.nomad.hcl");
    EXPECT(DOCUMENT, "the driver \"raw_exec\"", job_submit, engine, processes, NULL, NULL);
    OK(job_submit, engine, site, NULL, NULL);

    fleetcore_result *result;
    OK(job_wait, engine, NULL, "site", 0, NULL, &result);
    CHECK(result->deployment->status == FLEETCORE_DEPLOYMENT_STATUS_SUCCESSFUL);
    fleetcore_result_free(result);
    OK(machine_list, engine, NULL, NULL, &result);
    CHECK(result->count == 1 && strcmp(result->machines[0]->id, "node-a") == 0 && result->machines[0]->allocations == 3);
    fleetcore_result_free(result);
    fleetcore_jobfile_free(processes);
    fleetcore_jobfile_free(site);
    OK(engine_shutdown, engine, 120000);
    fleetcore_engine_free(engine);
}

TEST(a_name_that_is_no_capability_is_refused_on_kubernetes) {
    if (!has_control_plane()) return;
    fleetcore_engine *engine = open_with("runner", "");
    fleetcore_jobfile *file = read_job("job \"shop\" {\n group \"app\" {\n task \"server\" {\n driver = \"docker\"\n"
                                       " config {\n image = \"web:1\"\n cap_drop = [\"nonsense\"]\n }\n }\n }\n}\n");
    EXPECT(DOCUMENT, "\"nonsense\" is no Linux capability", job_submit, engine, file, NULL, NULL);
    fleetcore_jobfile_free(file);
    fleetcore_engine_free(engine);
}

TEST(a_unit_on_kubernetes_gets_text_as_written_and_says_how_it_exited) {
    if (!has_control_plane()) return;
    fleetcore_engine *engine = open_with("cluster", "");
    fleetcore_subscription *events;
    OK(subscription_open, engine, NULL, NULL, &events);
    const char *spec = "{version: 3, containers: [{name: web, image: 'localhost/web:1', ports: [{containerPort: 80}], "
                       "command: [sh, -c, exit 3], envConfig: {B: '" PLAIN_TEXT "'}}]}";
    OK(application_deploy, engine, "{\"name\": \"shop\"}", NULL, NULL);
    OK(application_set_spec, engine, "shop", FLEETCORE_SPEC_KIND_POD, spec, NULL, NULL);
    for (bool has_failed = false; !has_failed;) {
        fleetcore_event *event;
        OK(subscription_next, events, NULL, &event);
        has_failed = event->unit && event->unit->container_status->value == FLEETCORE_STATUS_VALUE_ERROR;
        CHECK(!has_failed || strstr(event->unit->container_status->message, "exited with code 3 (Error)"));
        fleetcore_event_free(event);
    }
    expect_variable(namespace, ESCAPED_TEXT);
    fleetcore_subscription_free(events);
    fleetcore_engine_free(engine);
}

#define READS_SECRET "[\"sh\", \"-c\", \"cat /data/token && sleep 3600\"]"

// Bootstraps a controller whose user is not root. It must fail with the words `failure`, or succeed if that is NULL.
static void expect_controller(const char *command, const char *owner_only, const char *failure) {
    if (!has_control_plane()) return;
    char kubernetes[2 * sizeof section], request[1024];
    snprintf(kubernetes, sizeof kubernetes, "{%s}", section);
    snprintf(request, sizeof request,
             "{\"name\": \"%s\", \"owner\": {\"fleet\": \"%s\", \"controller\": \"main\"}, \"storage_class\": \"standard\", "
             "\"payload\": {\"api_port\": 80, \"data_directory\": \"/data\", \"owner_only\": %s, "
             "\"files\": [{\"key\": \"token\", \"secret\": true, \"random_length\": 32}], "
             "\"containers\": [{\"name\": \"api\", \"image\": \"localhost/user:1\", \"command\": %s, "
             "\"env\": {\"B\": \"" PLAIN_TEXT "\"}, \"mounts\": [{\"file\": \"token\", \"path\": \"token\"}]}]}}",
             namespace, namespace, owner_only, command);
    if (failure) {
        EXPECT(PROVIDER, failure, bootstrap_deploy, kubernetes, request, NULL, 0, NULL, NULL);
        return;
    }
    fleetcore_result *result;
    OK(bootstrap_deploy, kubernetes, request, NULL, 0, NULL, &result);
    expect_variable(result->text, ESCAPED_TEXT);
    fleetcore_result_free(result);
}

TEST(a_controller_on_kubernetes_reads_its_secret_and_gets_text_as_written) {
    expect_controller(READS_SECRET, "false", NULL);
}

TEST(an_engine_is_pointed_at_the_namespace_of_a_controller_that_was_found) {
    if (!has_control_plane()) return;
    expect_controller(READS_SECRET, "false", NULL);
    char kubernetes[2 * sizeof section], owner[100];
    snprintf(kubernetes, sizeof kubernetes, "{%s}", section);
    snprintf(owner, sizeof owner, "{\"fleet\": \"%s\", \"controller\": \"main\"}", namespace);
    fleetcore_result *found;
    OK(bootstrap_find, kubernetes, owner, NULL, &found);
    CHECK(found->yes && strcmp(found->text, namespace) == 0);

    aim_at(found->kubernetes_namespace);
    fleetcore_engine *engine = open_with("cluster", "");
    OK(application_deploy, engine,
       "{\"name\": \"shop\", \"spec\": {\"pod\": \"{version: 3, containers: [{name: web, image: 'localhost/web:1', "
       "ports: [{containerPort: 80}], envConfig: {B: beside}}]}\"}}",
       NULL, NULL);
    OK(application_wait_applied, engine, "shop", NULL, NULL);
    expect_variable(found->kubernetes_namespace, ESCAPED_TEXT " beside");
    fleetcore_engine_free(engine);
    fleetcore_result_free(found);
}

TEST(a_controller_on_kubernetes_must_be_root_to_read_a_secret_that_is_owner_only) {
    expect_controller(READS_SECRET, "true", "exited with code 1 (Error)");
}

TEST(a_controller_on_kubernetes_whose_command_is_absent_fails_its_bootstrap) {
    expect_controller("[\"/no/such\"]", "false", "/no/such: no such file");
}
