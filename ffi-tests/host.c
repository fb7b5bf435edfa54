#include "host.h"

#include <dirent.h>

struct instance {
    struct instance *next;
    char *id;
    fleetcore_pair tags[3];
    size_t tag_count;
};

struct batch {
    uint64_t epoch;
    uint8_t *bytes;
    size_t length;
};

const fleetcore_profile host_profile = {.size = sizeof host_profile,
                                        .drivers = (const char *const[]){"exec"},
                                        .driver_count = 1,
                                        .cpu_mhz = 4000,
                                        .memory_mib = 8192,
                                        .disk_mib = 100000};

static struct host *enter(uintptr_t context, enum port port, const char *name, const fleetcore_call *call) {
    struct host *host = (struct host *)context;
    host->running[port]++;
    if (host->destroyed[port]) FAIL("%s ran after its table's destructor", name);
    if (host->hook) host->hook(host->argument, name, call);
    pthread_mutex_lock(&host->lock);
    return host;
}

static uint32_t leave(struct host *host, enum port port, uint32_t outcome) {
    pthread_mutex_unlock(&host->lock);
    host->running[port]--;
    return outcome;
}

static uint32_t done(struct host *host, enum port port) { return leave(host, port, FLEETCORE_OUTCOME_DONE); }

#define DESTRUCTOR(port)                            \
    static void destroy_##port(uintptr_t context) { \
        struct host *host = (struct host *)context; \
        CHECK(host->running[port] == 0);            \
        CHECK(host->destroyed[port]++ == 0);        \
    }
DESTRUCTOR(BROKER)
DESTRUCTOR(RUNNER)
DESTRUCTOR(JOURNAL)
DESTRUCTOR(CATALOG)
DESTRUCTOR(LOGGER)

static void add_instance(const fleetcore_call *call, const struct instance *it) {
    fleetcore_instance instance = {.size = sizeof instance,
                                   .id = it->id,
                                   .tags = it->tags,
                                   .tag_count = it->tag_count,
                                   .profile = &host_profile};
    OK(call_add_instance, call, &instance);
}

// An instance is named after its launch's token.
static struct instance **find_instance(struct host *host, const char *id) {
    struct instance **link = &host->instances;
    while (*link && strcmp((*link)->id, id) != 0) link = &(*link)->next;
    return link;
}

static void remove_instance(struct instance **link) {
    struct instance *it = *link;
    if (!it) return;
    *link = it->next;
    for (size_t i = 0; i < it->tag_count; i++) {
        free((char *)it->tags[i].key);
        free((char *)it->tags[i].value);
    }
    free(it->id);
    free(it);
}

static uint32_t broker_start(uintptr_t context, const fleetcore_call *call, const fleetcore_launch *launch) {
    struct host *host = enter(context, BROKER, "broker.start", call);
    if (strcmp(launch->machine, SLOW_MACHINE) == 0) return leave(host, BROKER, FLEETCORE_OUTCOME_PENDING);
    struct instance **link = find_instance(host, launch->token);
    if (!*link) {
        struct instance *it = *link = calloc(1, sizeof *it);
        it->id = strdup(launch->token);
        for (const fleetcore_pair *tag = launch->tags; tag < launch->tags + launch->tag_count; tag++) {
            if (!strstr(tag->key, "fleetcore-")) continue;
            CHECK(it->tag_count < COUNT(it->tags));
            it->tags[it->tag_count++] = (fleetcore_pair){strdup(tag->key), strdup(tag->value)};
        }
    }
    add_instance(call, *link);
    return done(host, BROKER);
}

static uint32_t broker_stop(uintptr_t context, const fleetcore_call *call, const char *const *ids,
                            size_t count) {
    struct host *host = enter(context, BROKER, "broker.stop", call);
    for (size_t i = 0; i < count; i++) remove_instance(find_instance(host, ids[i]));
    return done(host, BROKER);
}

static uint32_t broker_list(uintptr_t context, const fleetcore_call *call, const char *fleet,
                            const char *const *ids, size_t count) {
    struct host *host = enter(context, BROKER, "broker.list", call);
    CHECK(*fleet && (count == 0 || *ids[count - 1]));
    for (struct instance *it = host->instances; it; it = it->next) add_instance(call, it);
    return done(host, BROKER);
}

static uint32_t broker_zones(uintptr_t context, const fleetcore_call *call) {
    struct host *host = enter(context, BROKER, "broker.zones", call);
    OK(call_add_zone, call, "east", true);
    return done(host, BROKER);
}

static uint32_t broker_instance_types(uintptr_t context, const fleetcore_call *call) {
    return done(enter(context, BROKER, "broker.instance_types", call), BROKER);
}

static void broker_attach(uintptr_t context, const fleetcore_completer *completer) {
    ((struct host *)context)->completer = completer;
    done(enter(context, BROKER, "broker.attach", NULL), BROKER);
}

static void broker_detach(uintptr_t context) { done(enter(context, BROKER, "broker.detach", NULL), BROKER); }

static uint32_t runner_start(uintptr_t context, const fleetcore_call *call, const fleetcore_assignment *it) {
    struct host *host = enter(context, RUNNER, "runner.start", call);
    // Read after the hook, which may have outlasted the engine.
    CHECK(strcmp(it->tasks[0]->driver, "exec") == 0);
    return done(host, RUNNER);
}

static uint32_t runner_stop(uintptr_t context, const fleetcore_call *call, const fleetcore_assignment *it) {
    CHECK(it->allocation->id != 0);
    return done(enter(context, RUNNER, "runner.stop", call), RUNNER);
}

static uint32_t runner_check(uintptr_t context, const fleetcore_call *call, const fleetcore_job *job) {
    CHECK(job->group_count == 1);
    return done(enter(context, RUNNER, "runner.check", call), RUNNER);
}

static uint32_t runner_logs(uintptr_t context, const fleetcore_call *call, const fleetcore_assignment *it,
                            const fleetcore_log_request *request) {
    CHECK(SAME(request->task, it->tasks[0]->name) && request->limit > 0);
    return done(enter(context, RUNNER, "runner.logs", call), RUNNER);
}

static uint32_t runner_signal(uintptr_t context, const fleetcore_call *call, const fleetcore_assignment *it,
                              const char *task, const char *signal) {
    CHECK(SAME(task, it->tasks[0]->name) && *signal);
    return done(enter(context, RUNNER, "runner.signal", call), RUNNER);
}

static uint32_t runner_restart(uintptr_t context, const fleetcore_call *call, const fleetcore_assignment *it,
                               const char *task) {
    CHECK(SAME(task, it->tasks[0]->name));
    return done(enter(context, RUNNER, "runner.restart", call), RUNNER);
}

static void runner_attach(uintptr_t context, const fleetcore_reporter *reporter) {
    ((struct host *)context)->reporter = reporter;
    done(enter(context, RUNNER, "runner.attach", NULL), RUNNER);
}

static void runner_detach(uintptr_t context) { done(enter(context, RUNNER, "runner.detach", NULL), RUNNER); }

static uint32_t journal_claim(uintptr_t context, const fleetcore_call *call, uint64_t *epoch,
                              uint64_t *number) {
    struct host *host = enter(context, JOURNAL, "journal.claim", call);
    *epoch = ++host->epoch;
    *number = host->batch_count;
    return done(host, JOURNAL);
}

static uint32_t journal_head(uintptr_t context, const fleetcore_call *call, uint64_t *epoch,
                             uint64_t *number) {
    struct host *host = enter(context, JOURNAL, "journal.head", call);
    *epoch = host->epoch;
    *number = host->batch_count;
    return done(host, JOURNAL);
}

static uint32_t journal_read(uintptr_t context, const fleetcore_call *call, uint64_t from) {
    struct host *host = enter(context, JOURNAL, "journal.read", call);
    for (uint64_t number = from ? from : 1; number <= host->batch_count; number++) {
        const struct batch *batch = &host->batches[number - 1];
        OK(call_add_batch, call, batch->epoch, number, batch->bytes, batch->length);
    }
    return done(host, JOURNAL);
}

static uint32_t journal_append(uintptr_t context, const fleetcore_call *call, uint64_t epoch, uint64_t number,
                               const uint8_t *bytes, size_t length) {
    struct host *host = enter(context, JOURNAL, "journal.append", call);
    CHECK(epoch == host->epoch && number == ++host->batch_count);
    host->batches = realloc(host->batches, number * sizeof *host->batches);
    host->batches[number - 1] = (struct batch){epoch, memcpy(malloc(length), bytes, length), length};
    return done(host, JOURNAL);
}

// Keeping batches for longer than asked is allowed.
static uint32_t journal_trim(uintptr_t context, const fleetcore_call *call, uint64_t epoch, uint64_t before) {
    struct host *host = enter(context, JOURNAL, "journal.trim", call);
    CHECK(epoch <= host->epoch && before <= host->batch_count + 1);
    return done(host, JOURNAL);
}

static uint32_t catalog_images(uintptr_t context, const fleetcore_call *call,
                               const fleetcore_wanted *wanted) {
    struct host *host = enter(context, CATALOG, "catalog.images", call);
    fleetcore_image image = {.size = sizeof image, .id = "image-1", .arch = wanted->arch};
    OK(call_add_image, call, &image);
    return done(host, CATALOG);
}

static uint32_t catalog_agent(uintptr_t context, const fleetcore_call *call, const fleetcore_wanted *wanted) {
    CHECK(wanted->agent_version != NULL);
    return done(enter(context, CATALOG, "catalog.agent", call), CATALOG);
}

static uint32_t catalog_credentials(uintptr_t context, const fleetcore_call *call, const fleetcore_launch *launch) {
    struct host *host = enter(context, CATALOG, "catalog.credentials", call);
    if (strcmp(launch->machine, "vaulted") == 0) OK(call_add_credentials, call, "open-sesame", "once");
    return done(host, CATALOG);
}

static void logger_log(uintptr_t context, fleetcore_log_level level, const char *message) {
    CHECK(level >= FLEETCORE_LOG_LEVEL_ERROR && level <= FLEETCORE_LOG_LEVEL_TRACE && *message);
    done(enter(context, LOGGER, "logger.log", NULL), LOGGER);
}

#define TABLE(member, port, ...)            \
    .member = {.size = sizeof host->member, \
               .context = (uintptr_t)host,  \
               .destroy = destroy_##port,   \
               __VA_ARGS__},                \
    .ports.member = &host->member

void host_init(struct host *host, host_hook *hook, void *argument) {
    *host = (struct host){
        .ports.size = sizeof host->ports,
        TABLE(broker, BROKER, .start = broker_start, .stop = broker_stop, .list = broker_list,
              .zones = broker_zones, .instance_types = broker_instance_types, .attach = broker_attach,
              .detach = broker_detach),
        TABLE(runner, RUNNER, .start = runner_start, .stop = runner_stop, .check = runner_check,
              .attach = runner_attach, .detach = runner_detach, .logs = runner_logs,
              .signal = runner_signal, .restart = runner_restart),
        TABLE(journal, JOURNAL, .claim = journal_claim, .head = journal_head, .read = journal_read,
              .append = journal_append, .trim = journal_trim),
        TABLE(catalog, CATALOG, .images = catalog_images, .agent = catalog_agent,
              .credentials = catalog_credentials),
        TABLE(logger, LOGGER, .log = logger_log),
        .hook = hook,
        .argument = argument,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
}

const fleetcore_ports *host_lend(struct host *host) {
    for (int port = 0; port < PORT_COUNT; port++) host->destroyed[port] = 0;
    return &host->ports;
}

fleetcore_engine *host_open(struct host *host, const char *config) {
    fleetcore_engine *engine;
    OK(engine_open, config, host_lend(host), &engine);
    return engine;
}

bool host_is_released(struct host *host) {
    bool released = true;
    for (int port = 0; port < PORT_COUNT; port++) released &= host->destroyed[port];
    return released;
}

void host_close(struct host *host, fleetcore_engine *engine) {
    OK(engine_shutdown, engine, 0);
    CHECK(host_is_released(host));
    fleetcore_engine_free(engine);
}

void host_free(struct host *host) {
    while (host->instances) remove_instance(&host->instances);
    for (uint64_t i = 0; i < host->batch_count; i++) free(host->batches[i].bytes);
    free(host->batches);
}

static void keep_reporter(uintptr_t context, const fleetcore_reporter *reporter) {
    *(const fleetcore_reporter **)context = reporter;
}

static uint32_t do_nothing(uintptr_t context, const fleetcore_call *call, const fleetcore_assignment *it) {
    (void)context, (void)call, (void)it;
    return FLEETCORE_OUTCOME_DONE;
}

fleetcore_runner idle_runner(const fleetcore_reporter **reporter) {
    return (fleetcore_runner){.size = sizeof(fleetcore_runner),
                              .context = (uintptr_t)reporter,
                              .start = do_nothing,
                              .stop = do_nothing,
                              .attach = keep_reporter};
}

fleetcore_jobfile *read_job(const char *text) {
    fleetcore_job_source source = {.size = sizeof source, .text = text};
    fleetcore_jobfile *file;
    OK(jobfile_read, &source, &file);
    return file;
}

void submit_job(const fleetcore_engine *engine, const char *text) {
    fleetcore_jobfile *file = read_job(text);
    OK(job_submit, engine, file, NULL, NULL);
    fleetcore_jobfile_free(file);
}

const char *variable(const fleetcore_task *task, const char *name) {
    for (size_t i = 0; i < task->environment_count; i++) {
        if (SAME(task->environment[i].key, name)) return task->environment[i].value;
    }
    return "";
}

void start_rollout(const fleetcore_engine *engine) {
    fleetcore_machine_spec spec = {.size = sizeof spec, .id = "launched"};
    OK(provisioner_add, engine, &spec, 1, NULL, NULL);
    submit_job(engine, JOB_TEXT("web", ""));
}

void finish_rollout(const fleetcore_engine *engine) {
    // The real clock refuses this, and needs no help.
    fleetcore_engine_advance(engine, 1000, NULL);
    fleetcore_result *result;
    OK(job_wait, engine, NULL, "web", 0, NULL, &result);
    CHECK(result->deployment->status == FLEETCORE_DEPLOYMENT_STATUS_SUCCESSFUL);
    fleetcore_result_free(result);
}

static size_t entry_count(const char *path) {
    DIR *folder = opendir(path);
    CHECK(folder);
    size_t count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

size_t thread_count(void) { return entry_count("/proc/self/task"); }
size_t descriptor_count(void) { return entry_count("/proc/self/fd"); }
