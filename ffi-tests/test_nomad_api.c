// Nomad's HTTP API, as a C server would mount it.
#include "calls.h"

// NULL in a build without the feature.
static fleetcore_nomad_api *open_api(fleetcore_engine **engine, fleetcore_authorizer authorizer) {
    fleetcore_nomad_api *api = NULL;
    authorizer.size = sizeof authorizer;
    OK(engine_open, NULL, NULL, engine);
    fleetcore_status status = fleetcore_nomad_api_new(*engine, &authorizer, &api, NULL);
    CHECK(status == FLEETCORE_STATUS_OK || status == FLEETCORE_STATUS_DISABLED);
    if (!api) fleetcore_engine_free(*engine);
    return api;
}

static fleetcore_http_response *ask(const fleetcore_nomad_api *api, const char *token, const char *method,
                                    const char *target, const char *body, const fleetcore_cancel *gone) {
    fleetcore_pair header = {"x-nomad-token", token};
    fleetcore_http_request request = {sizeof request, method, target, &header, 1, (const uint8_t *)body, strlen(body)};
    fleetcore_http_response *response;
    OK(nomad_api_handle, api, &request, gone, &response);
    return response;
}

static bool answers(fleetcore_http_response *response, uint32_t status, const char *part) {
    bool holds = response->status == status && memmem(response->body, response->body_length, part, strlen(part));
    CHECK(!response->streams && SAME(response->headers[0].key, "Content-Type"));
    fleetcore_http_response_free(response);
    return holds;
}

bool nomads_api_is_closed_to_all_but_its_tokens(void) {
    fleetcore_engine *engine;
    fleetcore_nomad_api *api = open_api(&engine, (fleetcore_authorizer){.read_token = "r", .write_token = "w"});
    if (!api) return true;
    const char *items = "{\"Items\": {\"password\": \"hunter2\"}}";
    CHECK(answers(ask(api, "", "GET", "/v1/jobs", "", NULL), 403, "denied"));
    CHECK(answers(ask(api, "r", "PUT", "/v1/var/db", items, NULL), 403, "denied"));
    CHECK(answers(ask(api, "w", "PUT", "/v1/var/db", items, NULL), 200, "hunter2"));
    CHECK(answers(ask(api, "r", "GET", "/v1/var/db", "", NULL), 403, "denied"));
    CHECK(answers(ask(api, "r", "GET", "/v1/vars", "", NULL), 200, "\"Path\":\"db\""));
    CHECK(answers(ask(api, "w", "GET", "/v1/job/\xff", "", NULL), 404, "not found"));

    fleetcore_http_response *response;
    EXPECT(INVALID, "request is null", nomad_api_handle, api, NULL, NULL, &response);
    fleetcore_nomad_api *closed;
    OK(nomad_api_new, engine, NULL, &closed);
    CHECK(answers(ask(closed, "", "GET", "/v1/jobs", "", NULL), 403, "denied"));
    fleetcore_nomad_api_free(closed);
    fleetcore_engine_free(engine);
    CHECK(answers(ask(api, "w", "GET", "/v1/jobs", "", NULL), 503, "shut down"));
    fleetcore_nomad_api_free(api);
    return true;
}

static bool only_web(uintptr_t context, const char *token, const char *action, const char *space, const char *subject) {
    CHECK(*(int *)context == 0 && SAME(token, "t"));
    return SAME(action, "connect") || (SAME(action, "read-job") && SAME(space, "default") && SAME(subject, "web"));
}

static void count_destruction(uintptr_t context) { ++*(int *)context; }

bool nomads_api_asks_the_hosts_authorizer(void) {
    int destroyed = 0;
    fleetcore_engine *engine;
    fleetcore_authorizer own = {sizeof own, (uintptr_t)&destroyed, count_destruction, .allows = only_web};
    fleetcore_nomad_api *api = open_api(&engine, own), *other;
    if (!api) return destroyed == 1;
    submit_job(engine, JOB_TEXT("web", ""));
    submit_job(engine, JOB_TEXT("db", ""));
    CHECK(answers(ask(api, "t", "GET", "/v1/job/web", "", NULL), 200, "\"ID\":\"web\""));
    CHECK(answers(ask(api, "t", "GET", "/v1/job/db", "", NULL), 403, "denied"));
    CHECK(answers(ask(api, "t", "GET", "/v1/jobs?prefix=d", "", NULL), 200, "[]"));
    fleetcore_nomad_api_free(api);
    own.write_token = "w";
    EXPECT(INVALID, "not both", nomad_api_new, engine, &own, &other);
    fleetcore_engine_free(engine);
    return destroyed == 2;
}

bool nomads_api_streams_until_it_is_cancelled(void) {
    fleetcore_engine *engine;
    fleetcore_nomad_api *api = open_api(&engine, (fleetcore_authorizer){.read_token = "r"});
    if (!api) return true;
    fleetcore_cancel *gone;
    OK(cancel_new, &gone);
    fleetcore_http_response *response = ask(api, "r", "GET", "/v1/event/stream?topic=Job", "", gone);
    fleetcore_nomad_api_free(api);
    submit_job(engine, JOB_TEXT("web", ""));
    const uint8_t *part;
    size_t length;
    CHECK(response->status == 200 && response->streams);
    OK(http_response_next, response, &part, &length);
    CHECK(memmem(part, length, "JobRegistered", 13));
    OK(cancel_fire, gone);
    while (fleetcore_http_response_next(response, &part, &length, NULL) == FLEETCORE_STATUS_OK) CHECK(part);
    OK(http_response_next, response, &part, &length);
    CHECK(!part && !length);
    fleetcore_http_response_free(response);
    fleetcore_cancel_free(gone);
    fleetcore_engine_free(engine);
    return true;
}
