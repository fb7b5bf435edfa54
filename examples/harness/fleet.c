/* An engine on the local provider or on Kubernetes: its configuration, its machines, and leaving nothing behind. */
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness.h"

enum { MACHINE_COUNT = 3, IDLE_MS = 1000, SHUTDOWN_MS = 30000, LEASE_MS = 5000 };
/* When to give up on a cluster that shows no node, or cannot stop its pods. */
enum { NODE_PATIENCE_S = 60, MOST_TROUBLES = 5 };

static void put_json_string(FILE *out, const char *text) {
    fputc('"', out);
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        fprintf(out, byte < ' ' || byte == '"' || byte == '\\' ? "\\u%04x" : "%c", byte);
    }
    fputc('"', out);
}

static void put_etcd(FILE *out, const char *urls) {
    fputs("\"journal\": \"etcd\", \"etcd\": {\"prefix\": \"/fleetcore-harness\", \"endpoints\": [", out);
    for (const char *url = urls; url; url = strchr(url, ',') ? strchr(url, ',') + 1 : NULL) {
        char one[LINE_BYTES] = "";
        append(one, "%.*s", (int)strcspn(url, ","), url);
        if (url != urls) fputs(", ", out);
        put_json_string(out, one);
    }
    fprintf(out, "]}, \"leadership\": {\"name\": \"harness %ld\", \"lease_ms\": %d}, ", (long)getpid(), LEASE_MS);
}

/* The settings that both runners have. */
static bool put_allowances(FILE *out, const runner *runner) {
    fputs("\"trust\": {", out);
    if (runner->trust) {
        fputs("\"host_paths\": [\"/\"], \"host_network\": true, ", out);
        fputs("\"privileged\": true, \"capabilities\": [\"all\"]", out);
    }
    fputs("}, \"volumes\": {", out);
    for (size_t at = 0; at < runner->volume_count; at++) {
        const fleetcore_pair *volume = &runner->volumes[at];
        /* A node's directory is not this computer's. */
        char *path = runner->kubeconfig ? strdup(volume->value) : realpath(volume->value, NULL);
        if (!path) return complain("%s: %s", volume->value, strerror(errno));
        if (at > 0) fputs(", ", out);
        put_json_string(out, volume->key);
        fputs(": {\"path\": ", out);
        put_json_string(out, path);
        fputc('}', out);
        free(path);
    }
    fputc('}', out);
    return true;
}

/* The library wants the whole path. The socket need not exist. */
static bool put_docker(FILE *out, const char *socket) {
    char path[2 * PATH_MAX] = "";
    if (*socket != '/' && !getcwd(path, PATH_MAX)) return complain("%s: %s", socket, strerror(errno));
    if (strlen(socket) >= PATH_MAX) return complain("%s: %s", socket, strerror(ENAMETOOLONG));
    fputs(", \"docker_socket\": ", out);
    put_json_string(out, strcat(strcat(path, *path ? "/" : ""), socket));
    return true;
}

char *fleet_configuration(const fleet *fleet, const char *store) {
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out) {
        complain("harness: out of memory");
        return NULL;
    }
    bool fine;
    fputc('{', out);
    if (fleet->etcd) put_etcd(out, fleet->etcd);
    if (store) {
        fputs("\"journal\": \"file\", \"file\": {\"path\": ", out);
        put_json_string(out, store);
        fputs("}, ", out);
    }
    if (fleet->runner.kubeconfig) {
        fputs("\"runner\": \"kubernetes\", \"kubernetes\": {\"access\": {\"kubeconfig\": ", out);
        put_json_string(out, fleet->runner.kubeconfig);
        fputs("}, \"runner\": {", out);
        fine = put_allowances(out, &fleet->runner);
        fputc('}', out);
    } else {
        fputs("\"broker\": \"local\", \"runner\": \"local\", ", out);
        fputs("\"local\": {\"inherit_environment\": [\"PATH\"], \"root\": ", out);
        put_json_string(out, fleet->root);
        fputs(", ", out);
        fine = put_allowances(out, &fleet->runner) && (!fleet->runner.docker || put_docker(out, fleet->runner.docker));
    }
    fputs("}}", out);
    fclose(out);
    if (fine) return text;
    free(text);
    return NULL;
}

/* A store's machines live beside it, where the next run finds them. Others get a new directory. */
static char *choose_root(const char *store) {
    const char *temporary = getenv("TMPDIR");
    const char *start = store ? store : temporary && *temporary ? temporary : "/tmp";
    const char *end = store ? ".machines" : "/fleetcore-XXXXXX";
    char *root = malloc(strlen(start) + strlen(end) + 1);
    if (root) strcat(strcpy(root, start), end);
    if (root && (store || mkdtemp(root))) return root;
    complain("harness: cannot make a directory in %s: %s", start, strerror(errno));
    free(root);
    return NULL;
}

/* One user's runs on one etcd share their machines, so the name is no secret and the owner is checked. */
static char *choose_shared_root(const char *etcd) {
    uint32_t digest = 0;
    while (*etcd) digest = digest * 31 + (unsigned char)*etcd++;
    const char *temporary = getenv("TMPDIR");
    char root[LINE_BYTES] = "";
    append(root, "%s/fleetcore-%ld-%08lx", temporary && *temporary ? temporary : "/tmp", (long)geteuid(),
           (unsigned long)digest);
    struct stat status;
    if ((mkdir(root, 0700) != 0 && errno != EEXIST) || lstat(root, &status) != 0) {
        complain("harness: cannot make %s: %s", root, strerror(errno));
    } else if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid()) {
        complain("harness: %s is not a directory of yours", root);
    } else {
        return strdup(root);
    }
    return NULL;
}

static void count_trouble(const fleetcore_event *event, void *troubles) {
    *(unsigned *)troubles += event->notice && strcmp(event->notice->subject, "runner") == 0;
}

bool fleet_open(fleet *fleet, const char *store) {
    if (fleet->runner.kubeconfig) {
        fleet->on_event = count_trouble;
        fleet->context = &fleet->troubles;
    } else if (!(fleet->root = fleet->etcd ? choose_shared_root(fleet->etcd) : choose_root(store))) {
        return false;
    }
    char *config = fleet_configuration(fleet, store);
    if (!config) return false;
    fleetcore_error *error;
    bool opened = ok(fleetcore_engine_open(config, NULL, &fleet->engine, &error), &error);
    free(config);
    return opened && events_start(fleet);
}

/* Gives the epoch in which this engine leads, or 0. If asked to, it says whom it waits for. */
static uint64_t look_at_leadership(const fleet *fleet, bool tells) {
    fleetcore_result *result;
    if (fleetcore_engine_leadership(fleet->engine, &result, NULL) != FLEETCORE_STATUS_OK) return 0;
    const fleetcore_leadership *it = result->leadership;
    /* Without a journal there are no epochs. */
    uint64_t epoch = !it->leading ? 0 : it->epoch > 0 ? it->epoch : 1;
    if (tells && !it->leading) say(PLAIN, "waiting to take over from %s", *it->leader ? it->leader : "the leader");
    fleetcore_result_free(result);
    return epoch;
}

uint64_t fleet_epoch(const fleet *fleet) { return look_at_leadership(fleet, false); }

uint64_t fleet_await_lead(fleet *fleet) {
    uint64_t epoch = look_at_leadership(fleet, true);
    while (!epoch && events_pump(fleet, NULL)) epoch = fleet_epoch(fleet);
    if (fleet->runner.kubeconfig) return epoch;
    /* The last leader may have removed the root as it left. */
    char *root = epoch && fleet->etcd ? choose_shared_root(fleet->etcd) : NULL;
    if (fleet->etcd && !root) epoch = 0;
    free(root);
    return epoch;
}

typedef struct census {
    size_t all, ready, leaving, failed;
} census;

static bool count_machines(fleet *fleet, census *count) {
    fleetcore_result *page;
    fleetcore_error *error;
    if (!ok(fleetcore_machine_list(fleet->engine, NULL, NULL, &page, &error), &error)) return false;
    *count = (census){.all = page->count};
    for (size_t at = 0; at < page->count; at++) {
        const fleetcore_machine *machine = page->machines[at];
        count->ready += machine->readiness == FLEETCORE_READINESS_READY;
        count->leaving += machine->life != FLEETCORE_LIFE_ALIVE;
        count->failed +=
            machine->readiness == FLEETCORE_READINESS_DOWN ||
            machine->readiness == FLEETCORE_READINESS_DISCONNECTED ||
            (machine->provisioning && machine->provisioning->status == FLEETCORE_MACHINE_STATUS_ERROR);
    }
    fleetcore_result_free(page);
    return true;
}

/* The runner brings a cluster's nodes, or says why it cannot. */
static bool await_nodes(fleet *fleet) {
    double began = seconds_now();
    census count;
    do {
        if (!count_machines(fleet, &count) || !events_pump(fleet, NULL)) return false;
    } while (count.all == 0 && fleet->troubles == 0 && seconds_now() - began < NODE_PATIENCE_S);
    return count.all > 0 || complain("harness: found no node in the cluster");
}

bool fleet_provide_machines(fleet *fleet) {
    if (fleet->runner.kubeconfig) return await_nodes(fleet);
    /* A run that was killed has left all its machines, or was removing them all. */
    census count;
    do {
        if (!count_machines(fleet, &count) || !events_pump(fleet, NULL)) return false;
    } while (count.leaving > 0);

    if (count.all == 0) {
        /* The provisioner spreads the machines of one group over the zones. */
        const char *ids[MACHINE_COUNT] = {"m1", "m2", "m3"}, *group = "harness";
        fleetcore_machine_spec specs[MACHINE_COUNT];
        for (size_t at = 0; at < MACHINE_COUNT; at++) {
            specs[at] = (fleetcore_machine_spec){
                .size = sizeof *specs, .id = ids[at], .groups = &group, .group_count = 1};
        }
        fleetcore_error *error;
        if (!ok(fleetcore_provisioner_add(fleet->engine, specs, MACHINE_COUNT, NULL, NULL, &error), &error)) {
            return false;
        }
    }
    do {
        if (!count_machines(fleet, &count) || !events_pump(fleet, NULL)) return false;
    } while (count.ready + count.failed < count.all);
    return count.ready > 0 || complain("harness: no machine is ready");
}

bool fleet_provide_pool(fleet *fleet) {
    fleetcore_pool_spec spec = {.size = sizeof spec, .maximum = 2 * MACHINE_COUNT, .idle_time_ms = IDLE_MS};
    fleetcore_error *error;
    return fleet->has_pool = ok(fleetcore_pool_set(fleet->engine, &spec, NULL, NULL, &error), &error);
}

static bool stop_jobs(fleet *fleet) {
    fleetcore_filter filter = {.size = sizeof filter};
    bool fine = true;
    for (bool more = true; more;) {
        fleetcore_result *page;
        fleetcore_error *error;
        if (!ok(fleetcore_job_list(fleet->engine, &filter, NULL, &page, &error), &error)) return false;
        for (size_t at = 0; at < page->count; at++) {
            const fleetcore_job_summary *job = page->jobs[at];
            if (job->stopped) continue;
            fine &= ok(fleetcore_job_stop(fleet->engine, job->job_namespace, job->id, NULL, NULL, &error),
                       &error);
        }
        more = page->more;
        filter.after = page->next;
        fleetcore_result_free(page);
    }
    return fine;
}

/* Waits until no allocation has this status. */
static bool outlast(fleet *fleet, const char *status) {
    fleetcore_filter filter = {.size = sizeof filter, .status = status, .limit = 1};
    for (bool left = true; left;) {
        fleetcore_result *page;
        fleetcore_error *error;
        if (!ok(fleetcore_allocation_list(fleet->engine, &filter, NULL, &page, &error), &error)) return false;
        left = page->count > 0 || page->more;
        if (page->count == 0) filter.after = page->next;
        fleetcore_result_free(page);
        if (!events_pump(fleet, NULL)) return false;
        if (left && fleet->troubles >= MOST_TROUBLES) return complain("harness: pods may be left in the cluster");
    }
    return true;
}

static bool remove_machines(fleet *fleet) {
    fleetcore_result *page;
    fleetcore_error *error;
    if (!ok(fleetcore_machine_list(fleet->engine, NULL, NULL, &page, &error), &error)) return false;
    const char **ids = calloc(page->count + 1, sizeof *ids);
    for (size_t at = 0; ids && at < page->count; at++) ids[at] = page->machines[at]->id;
    bool fine = ok(fleetcore_provisioner_remove(fleet->engine, ids, page->count, NULL, NULL, &error), &error);
    free(ids);
    fleetcore_result_free(page);
    return fine;
}

static bool outlast_machines(fleet *fleet) {
    bool fine = true;
    for (census count = {.all = 1}; fine && count.all > 0;) {
        fine = count_machines(fleet, &count) && events_pump(fleet, NULL);
    }
    return fine;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* The runner keeps a sticky disk's data for a replacement, and none will come. */
static void drop_kept_data(const fleet *fleet) {
    char path[LINE_BYTES] = "";
    append(path, "%s/.kept", fleet->root);
    if (strlen(path) == strlen(fleet->root) + strlen("/.kept")) nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

bool fleet_empty(fleet *fleet) {
    fleet->stopping = true;
    fleet->troubles = 0;
    /* Removing a machine would kill its tasks. This way they get their kill signal and time-out. */
    bool stopped = stop_jobs(fleet) && outlast(fleet, "pending") && outlast(fleet, "running");
    if (fleet->runner.kubeconfig) return stopped;
    if (stopped) drop_kept_data(fleet);
    return (fleet->has_pool || remove_machines(fleet)) && outlast_machines(fleet) && stopped;
}

bool fleet_close(fleet *fleet) {
    fleetcore_error *error;
    /* Once the lease is handed over, the root is the successor's. */
    if (fleet->etcd && fleet->root && (!fleet->engine || fleet_epoch(fleet))) rmdir(fleet->root);
    bool fine = !fleet->engine || ok(fleetcore_engine_shutdown(fleet->engine, SHUTDOWN_MS, &error), &error);
    fleetcore_subscription_free(fleet->events);
    fleetcore_engine_free(fleet->engine);
    if (!fleet->etcd && fleet->root && rmdir(fleet->root) != 0 && fleet->stopping) {
        fine = complain("harness: cannot remove %s: %s", fleet->root, strerror(errno));
    }
    free(fleet->root);
    return fine;
}
