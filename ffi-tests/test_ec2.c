// The EC2 broker's launches, as an EC2 on loopback sees them.
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "calls.h"

// They answer every action, since each reads only its own.
static const char sets[] =
    "<reservationSet/><spotPriceHistorySet/>"
    "<availabilityZoneInfo><item><zoneName>a</zoneName><zoneState>available</zoneState></item>"
    "</availabilityZoneInfo><instanceTypeSet><item><instanceType>m5.large</instanceType>"
    "<supportedUsageClasses><item>on-demand</item></supportedUsageClasses>"
    "<processorInfo><supportedArchitectures><item>x86_64</item></supportedArchitectures></processorInfo>"
    "<vCpuInfo><defaultVCpus>2</defaultVCpus></vCpuInfo><memoryInfo><sizeInMiB>8192</sizeInMiB></memoryInfo>"
    "</item></instanceTypeSet><instanceTypeOfferingSet><item><instanceType>m5.large</instanceType>"
    "<location>a</location></item></instanceTypeOfferingSet><instancesSet><item><instanceId>i-1</instanceId>"
    "<instanceState><name>running</name></instanceState></item></instancesSet>";
static const char refusal[] = "HTTP/1.0 400 Bad Request\r\n\r\n<Response><Errors><Error><Code>AuthFailure</Code>"
                              "<Message>Not authorized for images</Message></Error></Errors></Response>";

enum { MOST_REQUEST_BYTES = 8192 };

// An engine, and an EC2 that refuses the image ami-private.
struct cloud {
    fleetcore_engine *engine;
    int listener;
    pthread_t thread;
    // The form of the last launch, which may be read after `cloud_close`.
    char launch[MOST_REQUEST_BYTES];
};

// False if the peer hangs up first.
static bool read_form(FILE *peer, char form[MOST_REQUEST_BYTES]) {
    size_t length = 0;
    while (fgets(form, MOST_REQUEST_BYTES, peer) && *form != '\r') sscanf(form, "content-length: %zu", &length);
    CHECK(length < MOST_REQUEST_BYTES);
    form[length] = '\0';
    return fread(form, length, 1, peer) == 1;
}

static void *serve(void *argument) {
    struct cloud *cloud = argument;
    for (int peer; (peer = accept(cloud->listener, NULL, NULL)) >= 0;) {
        char form[MOST_REQUEST_BYTES], action[64], answer[2 * sizeof sets];
        FILE *stream = fdopen(peer, "r");
        if (read_form(stream, form) && sscanf(form, "Action=%63[^&]", action) == 1) {
            if (strcmp(action, "RunInstances") == 0) strcpy(cloud->launch, form);
            snprintf(answer, sizeof answer, "HTTP/1.0 200 OK\r\n\r\n<%sResponse>%s</%sResponse>", action, sets, action);
            const char *reply = strstr(form, "ImageId=ami-private") ? refusal : answer;
            send(peer, reply, strlen(reply), MSG_NOSIGNAL);
        }
        fclose(stream);
    }
    return NULL;
}

// `settings` adds members to the section `ec2`. False if the test is skipped.
static bool cloud_open(struct cloud *cloud, const char *settings) {
    int port;
    *cloud = (struct cloud){.listener = listen_on_loopback(&port)};
    char config[512];
    snprintf(config, sizeof config,
             "{\"manual_clock\": true, \"broker\": \"ec2\", \"ec2\": {%s \"region\": \"us-east-1\", "
             "\"credentials\": {\"keys\": {\"access_key_id\": \"id\", \"secret_access_key\": \"secret\"}}, "
             "\"endpoint\": \"http://127.0.0.1:%d\", \"images\": {\"amd64\": \"ami-1\"}}}",
             settings, port);
    fleetcore_error *error = NULL;
    fleetcore_status status = fleetcore_engine_open(config, NULL, &cloud->engine, &error);
    if (status == FLEETCORE_STATUS_DISABLED && !getenv("CI")) {
        printf("skipped the EC2 broker: build with FEATURES=default\n");
        fleetcore_error_free(error);
        return false;
    }
    test_expect(__FILE__, __LINE__, "engine_open", FLEETCORE_STATUS_OK, "", status, error);
    CHECK(pthread_create(&cloud->thread, NULL, serve, cloud) == 0);
    return true;
}

static void cloud_close(struct cloud *cloud) {
    fleetcore_engine_free(cloud->engine);
    shutdown(cloud->listener, SHUT_RDWR);
    pthread_join(cloud->thread, NULL);
    close(cloud->listener);
}

// Adds a machine and gives it as it is after a while. The caller frees the result.
static fleetcore_result *provision(struct cloud *cloud, const char *id, const char *constraints, uint64_t wait_ms) {
    fleetcore_machine_spec spec = {.size = sizeof spec, .id = id, .constraints = constraints};
    fleetcore_result *result;
    OK(provisioner_add, cloud->engine, &spec, 1, NULL, NULL);
    OK(engine_advance, cloud->engine, wait_ms);
    OK(machine_get, cloud->engine, id, NULL, &result);
    return result;
}

TEST(an_ec2_launch_requires_imdsv2_unless_the_settings_say_otherwise) {
    const struct {
        const char *settings, *hop_limit;
        bool needs_token;
    } cases[] = {{"", "HopLimit=1", true},
                 {"\"metadata_hop_limit\": 2,", "HopLimit=2", true},
                 {"\"metadata_hop_limit\": 3, \"allow_imdsv1\": true,", "HopLimit=3", false}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct cloud cloud;
        if (!cloud_open(&cloud, cases[i].settings)) return;
        fleetcore_result_free(provision(&cloud, "m", NULL, 0));
        cloud_close(&cloud);
        CHECK(strstr(cloud.launch, cases[i].hop_limit));
        CHECK((strstr(cloud.launch, "MetadataOptions.HttpTokens=required") != NULL) == cases[i].needs_token);
    }
}

TEST(an_ec2_image_that_may_not_be_used_fails_only_its_own_machine) {
    struct cloud cloud;
    if (!cloud_open(&cloud, "")) return;
    fleetcore_result *result = provision(&cloud, "private", "image-id=ami-private", 3600000);
    CHECK(result->machine->provisioning->status == FLEETCORE_MACHINE_STATUS_ERROR);
    CHECK(strstr(result->machine->provisioning->message, "AuthFailure: Not authorized for images"));
    fleetcore_result_free(result);
    OK(provisioner_status, cloud.engine, NULL, &result);
    CHECK(strcmp(result->provisioner->suspended, "") == 0);
    fleetcore_result_free(result);

    result = provision(&cloud, "usual", NULL, 0);
    CHECK(result->machine->provisioning->instance);
    fleetcore_result_free(result);
    cloud_close(&cloud);
}
