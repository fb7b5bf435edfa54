// A controller that has machine records and a cloud of its own, and uses only the provisioner:
// it gets zone spread, retries, and neither duplicates nor leaks.
#include <pthread.h>

#include "example.h"

enum { CAPACITY = 8 };

// The cloud. Callbacks run on several threads at once, so it has a lock.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct vm {
    bool exists;
    char id[16], zone[16], fleet[64], machine[64], token[65];
} vms[CAPACITY];
static int created;

static void answer_with(const fleetcore_call *call, const struct vm *vm) {
    fleetcore_pair tags[] = {
        {"fleetcore-fleet", vm->fleet}, {"fleetcore-machine", vm->machine}, {"fleetcore-token", vm->token}};
    fleetcore_instance instance = {
        .size = sizeof instance, .id = vm->id, .zone = vm->zone, .tags = tags, .tag_count = 3};
    MUST(call_add_instance, call, &instance);
}

static uint32_t start(uintptr_t context, const fleetcore_call *call, const fleetcore_launch *launch) {
    struct vm *cloud = (struct vm *)context;
    pthread_mutex_lock(&lock);
    // A token that comes again gets the instance that it made before.
    int i = 0;
    while (i < created && strcmp(cloud[i].token, launch->token) != 0) i++;
    if (i == created && i < CAPACITY) {
        struct vm *vm = &cloud[created++];
        vm->exists = true;
        snprintf(vm->id, sizeof vm->id, "vm-%d", i);
        snprintf(vm->zone, sizeof vm->zone, "%s", launch->zone);
        snprintf(vm->fleet, sizeof vm->fleet, "%s", launch->fleet);
        snprintf(vm->machine, sizeof vm->machine, "%s", launch->machine);
        snprintf(vm->token, sizeof vm->token, "%s", launch->token);
    }
    if (i < CAPACITY) answer_with(call, &cloud[i]);
    else MUST(call_set_message, call, "the cloud is full");
    pthread_mutex_unlock(&lock);
    return i < CAPACITY ? FLEETCORE_OUTCOME_DONE : FLEETCORE_OUTCOME_SHORTAGE;
}

static uint32_t stop(uintptr_t context, const fleetcore_call *call, const char *const *ids, size_t count) {
    (void)call;
    struct vm *cloud = (struct vm *)context;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < created; i++) {
        for (size_t j = 0; j < count; j++) cloud[i].exists &= strcmp(cloud[i].id, ids[j]) != 0;
    }
    pthread_mutex_unlock(&lock);
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t list(uintptr_t context, const fleetcore_call *call, const char *fleet, const char *const *ids,
                     size_t count) {
    // The ids add only instances that were taken over without the fleet's tag, and there are none.
    (void)ids, (void)count;
    struct vm *cloud = (struct vm *)context;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < created; i++) {
        if (cloud[i].exists && strcmp(cloud[i].fleet, fleet) == 0) answer_with(call, &cloud[i]);
    }
    pthread_mutex_unlock(&lock);
    return FLEETCORE_OUTCOME_DONE;
}

static uint32_t zones(uintptr_t context, const fleetcore_call *call) {
    (void)context;
    MUST(call_add_zone, call, "east", true);
    MUST(call_add_zone, call, "west", true);
    return FLEETCORE_OUTCOME_DONE;
}

int main(void) {
    fleetcore_broker broker = {.size = sizeof broker,
                               .context = (uintptr_t)vms,
                               .start = start,
                               .stop = stop,
                               .list = list,
                               .zones = zones};
    fleetcore_ports ports = {.size = sizeof ports, .broker = &broker};
    fleetcore_engine *engine;
    fleetcore_subscription *events;
    MUST(engine_open, "{\"scheduler\": false, \"watcher\": false}", &ports, &engine);
    MUST(subscription_open, engine, NULL, NULL, &events);

    const char *ids[] = {"db-0", "db-1"}, *group = "db";
    for (int i = 0; i < 2; i++) {
        fleetcore_machine_spec spec = {.size = sizeof spec,
                                       .id = ids[i],
                                       .constraints = "cores=2 mem=4G",
                                       .groups = &group,
                                       .group_count = 1};
        MUST(provisioner_add, engine, &spec, 1, NULL, NULL);
    }

    // Both machines are given back as soon as both have instances.
    bool is_up[2] = {false, false};
    for (int gone = 0; gone < 2;) {
        fleetcore_event *event;
        MUST(subscription_next, events, NULL, &event);
        const fleetcore_machine *machine = event->machine;
        int i = machine && strcmp(machine->id, ids[1]) == 0;
        if (machine && machine->provisioning->status == FLEETCORE_MACHINE_STATUS_ERROR) {
            fprintf(stderr, "%s failed: %s\n", machine->id, machine->provisioning->message);
            exit(1);
        } else if (machine && machine->provisioning->instance && !is_up[i]) {
            printf("%s is %s in %s\n", machine->id, machine->provisioning->instance->id,
                   machine->provisioning->zone);
            is_up[i] = true;
            if (is_up[0] && is_up[1]) MUST(provisioner_remove, engine, ids, 2, NULL, NULL);
        } else if (event->removed) {
            printf("%s is gone\n", event->removed->name);
            gone++;
        }
        fleetcore_event_free(event);
    }

    MUST(engine_shutdown, engine, 10000);
    fleetcore_subscription_free(events);
    fleetcore_engine_free(engine);
    EXPECT(created == 2 && strcmp(vms[0].zone, vms[1].zone) != 0 && !vms[0].exists && !vms[1].exists);
    return 0;
}
