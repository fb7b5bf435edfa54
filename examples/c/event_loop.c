// A single-threaded controller with one epoll loop, a broker of its own, and the journal in its own SQLite
// database. It is killed in the middle of a launch, starts again, and makes no machine twice.
#include <errno.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "example.h"

enum { MACHINES = 3 };
static const char *const wanted[MACHINES] = {"db-0", "db-1", "db-2"};

// Every callback runs in the loop, so nothing here needs a lock.
static sqlite3 *database, *cloud;
static int poller, cloud_timer;
static bool dies_in_a_launch;
// The calls that wait for the cloud's answer.
static const fleetcore_call *slow_calls[64];
static size_t slow_count;

// `kinds` has a letter for each argument: i for a uint64_t, t for text, b for bytes and their length.
static sqlite3_stmt *query(sqlite3 *db, const char *sql, const char *kinds, ...) {
    sqlite3_stmt *it;
    EXPECT(sqlite3_prepare_v2(db, sql, -1, &it, NULL) == SQLITE_OK);
    va_list arguments;
    va_start(arguments, kinds);
    for (int i = 0; kinds[i]; i++) {
        if (kinds[i] == 'i') {
            sqlite3_bind_int64(it, i + 1, (sqlite3_int64)va_arg(arguments, uint64_t));
        } else if (kinds[i] == 't') {
            sqlite3_bind_text(it, i + 1, va_arg(arguments, const char *), -1, SQLITE_STATIC);
        } else {
            const uint8_t *bytes = va_arg(arguments, const uint8_t *);
            sqlite3_bind_blob64(it, i + 1, bytes, va_arg(arguments, size_t), SQLITE_STATIC);
        }
    }
    va_end(arguments);
    return it;
}

static uint64_t number_at(sqlite3_stmt *row, int column) { return (uint64_t)sqlite3_column_int64(row, column); }
static const char *text_at(sqlite3_stmt *row, int column) { return (const char *)sqlite3_column_text(row, column); }

// Ends a statement, and gives `if_failed` with the cause if it has failed.
static uint32_t done(const fleetcore_call *call, sqlite3_stmt *it, uint32_t if_failed) {
    sqlite3 *db = sqlite3_db_handle(it);
    if (sqlite3_finalize(it) == SQLITE_OK) return FLEETCORE_OUTCOME_DONE;
    MUST(call_set_message, call, sqlite3_errmsg(db));
    return if_failed;
}

static uint32_t execute(const fleetcore_call *call, sqlite3_stmt *it, uint32_t if_failed) {
    sqlite3_step(it);
    return done(call, it, if_failed);
}

// The journal. Each statement is a transaction, and durable when it returns.

static uint32_t head(uintptr_t context, const fleetcore_call *call, uint64_t *epoch, uint64_t *number) {
    (void)context;
    sqlite3_stmt *it = query(database, "SELECT epoch, (SELECT max(number) FROM batches) FROM journal", "");
    if (sqlite3_step(it) == SQLITE_ROW) *epoch = number_at(it, 0), *number = number_at(it, 1);
    return done(call, it, FLEETCORE_OUTCOME_FAILED);
}

static uint32_t claim(uintptr_t context, const fleetcore_call *call, uint64_t *epoch, uint64_t *number) {
    uint32_t outcome =
        execute(call, query(database, "UPDATE journal SET epoch = epoch + 1", ""), FLEETCORE_OUTCOME_FAILED);
    return outcome == FLEETCORE_OUTCOME_DONE ? head(context, call, epoch, number) : outcome;
}

static uint32_t read_batches(uintptr_t context, const fleetcore_call *call, uint64_t from) {
    (void)context;
    sqlite3_stmt *it = query(
        database, "SELECT epoch, number, bytes FROM batches WHERE number >= ? ORDER BY number LIMIT 100", "i", from);
    while (sqlite3_step(it) == SQLITE_ROW) {
        const uint8_t *bytes = sqlite3_column_blob(it, 2);
        MUST(call_add_batch, call, number_at(it, 0), number_at(it, 1), bytes, (size_t)sqlite3_column_bytes(it, 2));
    }
    return done(call, it, FLEETCORE_OUTCOME_FAILED);
}

static uint32_t append(uintptr_t context, const fleetcore_call *call, uint64_t epoch, uint64_t number,
                       const uint8_t *bytes, size_t length) {
    (void)context;
    const char *sql = "INSERT INTO batches SELECT ?1, ?2, ?3 FROM journal WHERE epoch = ?2";
    uint32_t outcome =
        execute(call, query(database, sql, "iib", number, epoch, bytes, length), FLEETCORE_OUTCOME_UNKNOWN);
    return outcome == FLEETCORE_OUTCOME_DONE && !sqlite3_changes(database) ? FLEETCORE_OUTCOME_FENCED : outcome;
}

static uint32_t trim(uintptr_t context, const fleetcore_call *call, uint64_t epoch, uint64_t before) {
    (void)context;
    const char *sql = "DELETE FROM batches WHERE number < ? AND (SELECT epoch FROM journal) = ?";
    return execute(call, query(database, sql, "ii", before, epoch), FLEETCORE_OUTCOME_FAILED);
}

// The broker. Its cloud is a second database, which knows nothing of tokens: asked twice, it makes two machines.

// Adds the instances that `it` selects, and answers when the cloud's 50 ms have passed.
static uint32_t answer_later(const fleetcore_call *call, sqlite3_stmt *it) {
    while (sqlite3_step(it) == SQLITE_ROW) {
        fleetcore_pair tags[] = {{"fleetcore-fleet", text_at(it, 1)},
                                 {"fleetcore-machine", text_at(it, 2)},
                                 {"fleetcore-token", text_at(it, 3)}};
        fleetcore_instance instance = {.size = sizeof instance, .id = text_at(it, 0), .tags = tags, .tag_count = 3};
        MUST(call_add_instance, call, &instance);
    }
    uint32_t outcome = done(call, it, FLEETCORE_OUTCOME_UNKNOWN);
    if (outcome != FLEETCORE_OUTCOME_DONE || slow_count == sizeof slow_calls / sizeof *slow_calls) return outcome;
    MUST(call_defer, call);
    slow_calls[slow_count++] = call;
    EXPECT(timerfd_settime(cloud_timer, 0, &(struct itimerspec){.it_value.tv_nsec = 50000000}, NULL) == 0);
    return outcome;
}

static uint32_t start(uintptr_t context, const fleetcore_call *call, const fleetcore_launch *launch) {
    (void)context;
    const char *sql = "INSERT INTO vms (fleet, machine, token) VALUES (?, ?, ?)";
    uint32_t outcome = execute(call, query(cloud, sql, "ttt", launch->fleet, launch->machine, launch->token),
                               FLEETCORE_OUTCOME_UNKNOWN);
    if (dies_in_a_launch) raise(SIGKILL);
    if (outcome != FLEETCORE_OUTCOME_DONE) return outcome;
    return answer_later(call, query(cloud, "SELECT * FROM vms WHERE id = last_insert_rowid()", ""));
}

static uint32_t stop(uintptr_t context, const fleetcore_call *call, const char *const *ids, size_t count) {
    (void)context;
    uint32_t outcome = FLEETCORE_OUTCOME_DONE;
    for (size_t i = 0; i < count && outcome == FLEETCORE_OUTCOME_DONE; i++) {
        outcome = execute(call, query(cloud, "DELETE FROM vms WHERE id = ?", "t", ids[i]), FLEETCORE_OUTCOME_FAILED);
    }
    return outcome;
}

static uint32_t list(uintptr_t context, const fleetcore_call *call, const char *fleet, const char *const *ids,
                     size_t count) {
    // The ids add only instances that were taken over without the fleet's tag, and there are none.
    (void)context, (void)ids, (void)count;
    return answer_later(call, query(cloud, "SELECT * FROM vms WHERE fleet = ?", "t", fleet));
}

// The loop.

static void watch(int descriptor) {
    struct epoll_event event = {.events = EPOLLIN, .data.fd = descriptor};
    EXPECT(epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &event) == 0);
}

// Waits for something to happen, and answers the calls that are due.
static void turn(const fleetcore_queue *queue) {
    struct epoll_event event;
    uint64_t expirations;
    EXPECT(epoll_wait(poller, &event, 1, -1) == 1 || errno == EINTR);
    if (read(cloud_timer, &expirations, sizeof expirations) > 0) {
        while (slow_count > 0) MUST(call_finish, slow_calls[--slow_count], FLEETCORE_OUTCOME_DONE);
    }
    MUST(queue_serve, queue);
}

// Takes the events that wait, and says how many machines have their instance.
static int take_events(const fleetcore_subscription *events, fleetcore_result *request) {
    static bool is_up[MACHINES];
    int up = 0;
    for (;;) {
        fleetcore_event *event;
        MUST(subscription_try_next, events, &event);
        if (!event) break;
        if (event->kind == FLEETCORE_EVENT_KIND_COMPLETED) {
            MUST(result_take, request);
            for (size_t i = 0; i < request->count; i++) EXPECT(!request->items[i]->error);
        }
        for (int i = 0; event->machine && i < MACHINES; i++) {
            const fleetcore_provisioning *it = event->machine->provisioning;
            if (strcmp(event->machine->id, wanted[i]) != 0) continue;
            printf("%s: %s %s\n", wanted[i], fleetcore_instance_status_word(it->instance_status), it->message);
            EXPECT(it->status != FLEETCORE_MACHINE_STATUS_ERROR);
            is_up[i] = it->instance != NULL;
        }
        fleetcore_event_free(event);
    }
    for (int i = 0; i < MACHINES; i++) up += is_up[i];
    return up;
}

static void provision(const fleetcore_engine *engine, const fleetcore_queue *queue) {
    // This thread serves the journal, so each of its requests is non-blocking.
    fleetcore_wait later = {.size = sizeof later, .nonblocking = true};
    fleetcore_interest everything = {.size = sizeof everything, .has_since = true};
    fleetcore_result *subscribed, *ensured;
    MUST(subscription_request, engine, &everything, &later, &subscribed);
    while (fleetcore_result_take(subscribed, NULL) == FLEETCORE_STATUS_PENDING) turn(queue);
    MUST(result_take, subscribed);
    int descriptor;
    MUST(subscription_descriptor, subscribed->subscription, &descriptor);
    watch(descriptor);

    // The controller says what it wants, whatever an earlier run has done about it.
    fleetcore_machine_spec specs[MACHINES];
    for (int i = 0; i < MACHINES; i++) specs[i] = (fleetcore_machine_spec){.size = sizeof *specs, .id = wanted[i]};
    later.notify = subscribed->subscription;
    MUST(provisioner_ensure, engine, specs, MACHINES, &later, &ensured);
    while (take_events(subscribed->subscription, ensured) < MACHINES) turn(queue);

    EXPECT(epoll_ctl(poller, EPOLL_CTL_DEL, descriptor, NULL) == 0);
    fleetcore_result_free(ensured);
    fleetcore_result_free(subscribed);
}

static sqlite3 *open_database(const char *path, const char *tables) {
    sqlite3 *db;
    EXPECT(sqlite3_open(path, &db) == SQLITE_OK && sqlite3_exec(db, tables, NULL, NULL, NULL) == SQLITE_OK);
    return db;
}

static void run_controller(void) {
    database = open_database("controller.db",
                             "CREATE TABLE IF NOT EXISTS journal AS SELECT 0 AS epoch;"
                             "CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY, epoch, bytes)");
    cloud = open_database(
        "cloud.db", "CREATE TABLE IF NOT EXISTS vms (id INTEGER PRIMARY KEY AUTOINCREMENT, fleet, machine, token)");
    fleetcore_queue *queue;
    int descriptor;
    MUST(queue_new, &queue);
    MUST(queue_descriptor, queue, &descriptor);
    poller = epoll_create1(EPOLL_CLOEXEC);
    cloud_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    watch(descriptor);
    watch(cloud_timer);

    fleetcore_broker broker = {.size = sizeof broker, .start = start, .stop = stop, .list = list};
    fleetcore_journal journal = {
        .size = sizeof journal, .claim = claim, .head = head, .read = read_batches, .append = append, .trim = trim};
    fleetcore_ports ports = {.size = sizeof ports, .broker = &broker, .journal = &journal, .queue = queue};
    fleetcore_engine *engine;
    // This cloud lists a machine as soon as it exists, so a launch in doubt is soon settled.
    MUST(engine_begin_open, "{\"provisioner\": {\"listing_lag_ms\": 200}}", &ports, NULL, &engine);
    while (fleetcore_engine_has_opened(engine, NULL) == FLEETCORE_STATUS_PENDING) turn(queue);
    MUST(engine_has_opened, engine);

    provision(engine, queue);

    MUST(engine_begin_shutdown, engine);
    while (fleetcore_engine_has_shut_down(engine, NULL) == FLEETCORE_STATUS_PENDING) turn(queue);
    fleetcore_engine_free(engine);
    fleetcore_queue_free(queue);
    close(cloud_timer);
    close(poller);
}

int main(void) {
    char folder[] = "/tmp/fleetcore-example-XXXXXX";
    EXPECT(mkdtemp(folder) && chdir(folder) == 0);
    pid_t first = fork();
    if (first == 0) {
        dies_in_a_launch = true;
        run_controller();
        return 1;
    }
    int ending;
    EXPECT(waitpid(first, &ending, 0) == first && WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL);
    puts("the controller was killed while the cloud was starting a machine");

    run_controller();
    // The highest id counts every machine that was ever made.
    sqlite3_stmt *made = query(cloud, "SELECT max(id), count(DISTINCT machine) FROM vms", "");
    EXPECT(sqlite3_step(made) == SQLITE_ROW && number_at(made, 0) == MACHINES && number_at(made, 1) == MACHINES);
    printf("the cloud has made %d machines, and none twice\n", MACHINES);
    sqlite3_finalize(made);
    sqlite3_close(cloud);
    sqlite3_close(database);
    EXPECT(unlink("cloud.db") == 0 && unlink("controller.db") == 0 && rmdir(folder) == 0);
    return 0;
}
