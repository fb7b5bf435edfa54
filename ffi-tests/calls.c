// Turns the rows of calls.def into functions, and defines the faults that their arguments offer.
#include "calls.h"

#include <sys/mman.h>
#include <unistd.h>

static bool commits(struct probe *p, const char *fault) {
    if (++p->offered != p->fault) return false;
    p->committed = fault;
    return true;
}

static uintptr_t either(struct probe *p, const char *fault, uintptr_t right, uintptr_t wrong) {
    return commits(p, fault) ? wrong : right;
}

// A struct that ends after its size. The page behind it is unreadable, since the library is not
// instrumented and a sanitizer would miss a read too far.
static const void *stump(size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    return memcpy(pages + page - sizeof size, &size, sizeof size);
}

static const void *sized(struct probe *p, const void *right) {
    if (commits(p, "a size of 0")) return stump(0);
    if (commits(p, "a short size")) return stump(sizeof(size_t));
    if (commits(p, "a size that was never set")) return stump(SIZE_MAX);
    return right;
}

static void wake_nobody(uintptr_t context) { CHECK(context == 0); }

#define W (p->world)
#define OFFER(fault, type, right, wrong) ((type)either(p, fault, (uintptr_t)(right), (uintptr_t)(wrong)))

// One argument or member, and what can be wrong with it.
#define NEEDED(pointer) OFFER("NULL for " #pointer, __typeof__(pointer), pointer, NULL)
#define MAYBE_TEXT(text) OFFER("invalid UTF-8 for " #text, const char *, text, "caf\xe9")
#define TEXT(text) NEEDED(MAYBE_TEXT(text))
#define JSON(text) OFFER("broken JSON", const char *, MAYBE_TEXT(text), "{\"no such key\": ")
#define ENUM(value) OFFER("an unknown value for " #value, uint32_t, FLEETCORE_##value, 99)
#define COUNTED(count) OFFER("a count past the limit", size_t, count, SIZE_MAX / 2)
#define EMPTY OFFER("a count for a NULL array", size_t, 0, 1)
#define ARRAY(type, ...) NEEDED(&((type const[]){__VA_ARGS__})[0])
#define TEXTS(text) ARRAY(char const *, TEXT(text))
#define PAIRS(key, value) ARRAY(fleetcore_pair, {TEXT(key), MAYBE_TEXT(value)})
#define MAYBE_STRUCT(type, ...) \
    ((const fleetcore_##type *)sized(p, &(fleetcore_##type){.size = sizeof(fleetcore_##type), __VA_ARGS__}))
#define STRUCT(type, ...) \
    OFFER("NULL for the " #type, const fleetcore_##type *, MAYBE_STRUCT(type, __VA_ARGS__), NULL)
#define OUT(member) NEEDED(&p->out.member)

#define ENGINE NEEDED(W->engine)
#define FACADE ENGINE, NEEDED(W->facade)
// A wrong item is no fault of the call's.
#define SHOP_TAG ARRAY(char const *, "application-shop"), COUNTED(1)
#define DOCUMENT(text) OFFER("NULL for the document", const char *, JSON(text), NULL)
#define THE_CALL NEEDED(p->call)
#define NAMESPACE MAYBE_TEXT("default")
#define LABELS PAIRS("row", "7"), COUNTED(1)
#define WAIT ((const fleetcore_wait *)sized(p, &p->wait))
#define ERROR (p->without_error ? NULL : &p->error)

#define DEVICES                                                                                              \
    .device_count = COUNTED(1),                                                                              \
    .devices = ARRAY(const fleetcore_device *, STRUCT(device, .name = TEXT("nvidia/gpu"), .ids = TEXTS("0"), \
                                                      .id_count = COUNTED(1), .attribute_count = EMPTY))
#define PROFILE                                                                                           \
    STRUCT(profile, .name = MAYBE_TEXT("new"), .datacenter = MAYBE_TEXT("dc1"), .drivers = TEXTS("exec"), \
           .driver_count = COUNTED(1), .meta = PAIRS("rack", "7"), .meta_count = COUNTED(1),              \
           .attribute_count = EMPTY, .reserved_port_count = EMPTY, .cpu_mhz = 1000, .memory_mib = 1024,   \
           DEVICES, .host_network_count = EMPTY, .volume_count = COUNTED(1),                              \
           .volumes = ARRAY(const fleetcore_host_volume *, STRUCT(host_volume, .name = TEXT("disk"))))
#define DISPATCH                                                                        \
    MAYBE_STRUCT(dispatch, .meta_count = EMPTY, .payload = ARRAY(uint8_t, 0, 255),      \
                 .payload_length = COUNTED(2), .idempotency_token = MAYBE_TEXT("once"), \
                 .id_prefix = MAYBE_TEXT("run"))
#define INSTANCE                                                                                \
    STRUCT(instance, .id = TEXT("i-1"), .zone = MAYBE_TEXT("east"), .tags = PAIRS("team", "a"), \
           .tag_count = COUNTED(1), .volume_count = EMPTY, .interface_count = COUNTED(1),       \
           .interfaces = ARRAY(const fleetcore_interface *, STRUCT(interface, .name = MAYBE_TEXT("eth0"))))
#define MACHINE_SPEC                                                                                         \
    STRUCT(machine_spec, .id = TEXT("new"), .constraints = MAYBE_TEXT("cores=2"), .groups = TEXTS("fronts"), \
           .group_count = COUNTED(1), .tag_count = EMPTY, .instance_type_count = EMPTY)
#define REPORT                                                                                         \
    STRUCT(report, .allocation = W->allocation, .status = ENUM(CLIENT_STATUS_RUNNING),                 \
           .health = ENUM(HEALTH_HEALTHY), .message = MAYBE_TEXT("fine"), .task_count = COUNTED(1),    \
           .tasks = STRUCT(task_state, .name = TEXT("server"), .status = ENUM(TASK_STATUS_RUNNING)),   \
           .checks = STRUCT(check_state, .name = TEXT("alive"), .status = ENUM(CHECK_STATUS_PASSING)), \
           .check_count = COUNTED(1))
#define PLAN                                                                                                 \
    STRUCT(plan, .evaluation = W->evaluation, .token = W->token, .stop_count = EMPTY, .update_count = EMPTY, \
           .groups = STRUCT(planned_group, .name = TEXT("app"), .desired_total = 1),                         \
           .group_count = COUNTED(1),                                                                        \
           .place = STRUCT(placement, .group = TEXT("app"), .machine = TEXT("own"), .port_count = EMPTY),    \
           .place_count = COUNTED(1), .blocked_count = EMPTY)
#define INTEREST                                                                                   \
    MAYBE_STRUCT(interest, .topics = ARRAY(uint32_t, ENUM(TOPIC_JOBS)), .topic_count = COUNTED(1), \
                 .job = MAYBE_TEXT("web"), .machine = MAYBE_TEXT("own"))
#define NAME_FILTER \
    MAYBE_STRUCT(name_filter, .job_namespace = NAMESPACE, .prefix = MAYBE_TEXT("s"), .after = MAYBE_TEXT(""))
#define RENDER_REQUEST                                                                        \
    STRUCT(render_request, .task = TEXT("server"), .environment = PAIRS("NOMAD_TASK_DIR", "/"), \
           .environment_count = COUNTED(1), .source_count = EMPTY)
#define JOB_SOURCE                                                                       \
    STRUCT(job_source, .text = NEEDED(&JOB_TEXT("web", "")[0]), .variable_count = EMPTY, \
           .environment_count = EMPTY)

#define WORD(type, last, word)                                                       \
    PLAIN(type##_word, strcmp(fleetcore_##type##_word(FLEETCORE_##last), word) == 0 && \
                           !*fleetcore_##type##_word(FLEETCORE_##last + 1))

#define DEFINE(function, expression) \
    static fleetcore_status call_##function(__attribute__((unused)) struct probe *p) { return expression; }
#define REQUEST(function, status, ...) \
    DEFINE(function, fleetcore_##function(__VA_ARGS__, WAIT, &p->out.result, ERROR))
#define CALL(function, status, after, ...) DEFINE(function, fleetcore_##function(__VA_ARGS__, ERROR))
#define INSIDE(function, callback, ...) DEFINE(function, fleetcore_##function(__VA_ARGS__, ERROR))
#define PLAIN(function, expression) DEFINE(function, (CHECK(expression), FLEETCORE_STATUS_OK))
#include "calls.def"
#undef REQUEST
#undef CALL
#undef INSIDE
#undef PLAIN

#define ROW(function, kind, status, after, callback)                \
    {"fleetcore_" #function,   kind,     FLEETCORE_STATUS_##status, \
     FLEETCORE_STATUS_##after, callback, call_##function},
#define REQUEST(function, status, ...) ROW(function, ROW_REQUEST, status, SHUT_DOWN, NULL)
#define CALL(function, status, after, ...) ROW(function, ROW_CALL, status, after, NULL)
#define INSIDE(function, callback, ...) ROW(function, ROW_INSIDE, OK, OK, callback)
#define PLAIN(function, expression) ROW(function, ROW_PLAIN, OK, OK, NULL)
const struct row rows[] = {
#include "calls.def"
};
const size_t row_count = COUNT(rows);

// Waits for a result if it is pending, and reads all of it.
static fleetcore_status redeem(struct probe *p, fleetcore_result *result) {
    fleetcore_wait wait = {.size = sizeof wait, .timeout_ms = p->wait.timeout_ms};
    CHECK(result->size == sizeof *result && result->pending == p->wait.nonblocking);
    fleetcore_status status = fleetcore_result_wait(result, &wait, ERROR);
    if (status == FLEETCORE_STATUS_OK) {
        const char *json;
        OK(result_json, result, &json);
        CHECK(!result->pending && strlen(json) > 0);
    }
    return status;
}

fleetcore_status probe_row(const struct row *row, struct probe *p) {
    struct outputs untouched;
    memset(&untouched, 0xa5, sizeof untouched);
    memcpy(&p->out, &untouched, sizeof untouched);
    p->wait.size = sizeof p->wait;
    p->offered = 0;
    p->committed = NULL;
    p->error = NULL;

    fleetcore_status status = row->call(p);
    if (status != FLEETCORE_STATUS_OK && memcmp(&p->out, &untouched, sizeof untouched) != 0) {
        FAIL("%s failed, and wrote an output", row->function);
    }
#define GAVE(member) (p->out.member != untouched.member)
    if (GAVE(text)) CHECK(strlen(p->out.text) > 0);
    if (GAVE(result)) status = redeem(p, p->out.result);
    if (GAVE(result)) fleetcore_result_free(p->out.result);
    if (GAVE(engine)) fleetcore_engine_free(p->out.engine);
    if (GAVE(subscription)) fleetcore_subscription_free(p->out.subscription);
    if (GAVE(event)) fleetcore_event_free(p->out.event);
    if (GAVE(file)) fleetcore_jobfile_free(p->out.file);
    if (GAVE(facade)) fleetcore_facade_free(p->out.facade);
    if (GAVE(queue)) fleetcore_queue_free(p->out.queue);
    if (GAVE(cancel)) fleetcore_cancel_free(p->out.cancel);
    return status;
}
