/* The harness: a single-threaded C program that embeds fleetcore and rolls out job files.
 * A function that returns false has already printed why, unless a signal interrupted it. */
#ifndef HARNESS_H
#define HARNESS_H

#include <fleetcore.h>

#ifdef __GNUC__
#define PRINTF_LIKE(at) __attribute__((format(printf, at, at + 1)))
#else
#define PRINTF_LIKE(at)
#endif

enum { LINE_BYTES = 1024, EXIT_USAGE = 2 };

/* output.c */

enum tone { PLAIN, GOOD, BAD };
enum slot { SLOT_DEPLOYMENT, SLOT_TRAFFIC, SLOT_COUNT };

void output_start(void);
void output_end(void);
double seconds_now(void);
/* Appends to a line of LINE_BYTES. */
void append(char *line, const char *format, ...) PRINTF_LIKE(2);
void say(enum tone tone, const char *format, ...) PRINTF_LIKE(2);
/* Whether `line` differs from the last one that was given for the subject. */
bool is_change(const char *subject, const char *line);
/* Says "subject: line", unless that is what was last said about the subject. */
void say_change(enum tone tone, const char *subject, const char *line);
/* Sets a part of the line that a terminal keeps at the bottom. */
void show_status(enum slot slot, const char *text);
/* Puts a question in that line's place, or with NULL takes it away. */
void show_question(const char *question);
/* Prints each line of a job's warnings to stderr. */
void warn(const char *warnings);
/* Prints to stderr and returns false. */
bool complain(const char *format, ...) PRINTF_LIKE(1);
/* Whether a call succeeded. If not, it prints and frees the call's error. */
bool ok(fleetcore_status status, fleetcore_error **error);

/* signals.c */

/* Turns SIGINT, SIGTERM and SIGHUP into a flag and a descriptor, so that we can clean up. */
bool signals_catch(void);
bool interrupted(void);
int signals_descriptor(void);
/* Ends the process by the signal that was caught, if there was one. */
void signals_pass_on(void);

/* fleet.c */

/* Which runner to use, and what its jobs may have. */
typedef struct runner {
    /* Optional: the cluster whose nodes are the machines, in place of the local provider's. */
    const char *kubeconfig;
    /* Optional: the socket of Docker or Podman, through which the local runner runs containers. */
    const char *docker;
    /* Whether jobs may reach into the machine. */
    bool trust;
    /* The host volumes of every machine: names and directories. */
    const fleetcore_pair *volumes;
    size_t volume_count;
} runner;

typedef struct fleet {
    fleetcore_engine *engine;
    fleetcore_subscription *events;
    /* Optional: the members of the etcd that keeps the state, as URLs with commas between them. */
    const char *etcd;
    runner runner;
    /* How many times the runner has said that it is in trouble. */
    unsigned troubles;
    /* The directory of the local provider's machines. */
    char *root;
    /* The library adds and removes the machines by itself. */
    bool has_pool;
    /* Cleaning up has begun, and signals no longer interrupt. */
    bool stopping;
    /* Optional: sees every event, and runs between events, at least every TICK_MS. */
    void (*on_event)(const fleetcore_event *event, void *context);
    void (*on_tick)(void *context);
    void *context;
} fleet;

/* The configuration of such an engine, which the caller frees; NULL on failure. */
char *fleet_configuration(const fleet *fleet, const char *store);
/* Opens an engine in a `fleet` that is zeroed but for `etcd` and `runner`. With neither etcd nor
 * a store it is in memory. */
bool fleet_open(fleet *fleet, const char *store);
/* The epoch in which this engine leads; 0 while it follows. */
uint64_t fleet_epoch(const fleet *fleet);
/* Prints what the leader does until this engine leads, and gives its epoch; 0 on failure. */
uint64_t fleet_await_lead(fleet *fleet);
/* Makes sure that there are machines, and waits until they are ready. */
bool fleet_provide_machines(fleet *fleet);
/* In place of that: lets machines come when work is blocked, and go when they are empty. */
bool fleet_provide_pool(fleet *fleet);
/* Stops every job, removes every machine, and waits until they are gone. */
bool fleet_empty(fleet *fleet);
/* Ends the engine. The root stays if machines are left in it. */
bool fleet_close(fleet *fleet);

/* events.c */

enum { TICK_MS = 20 };

/* Subscribes, and prints what the store says is under way. */
bool events_start(fleet *fleet);
/* Prints the events that come within one tick. It returns early if `*input_ready` becomes true,
 * which is about stdin; pass NULL to leave that alone. */
bool events_pump(fleet *fleet, bool *input_ready);

/* rollout.c */

enum promotion { ASK, PROMOTE };
enum verdict { SUCCEEDED, FAILED, REVERTED, ABANDONED };

/* Submits a job and follows it to the end, and through any revert. It may not be a parent. */
enum verdict roll_out(fleet *fleet, const fleetcore_jobfile *file, enum promotion promotion);
/* Whether it is a batch or sysbatch job. */
bool finishes(const fleetcore_job *job);
/* Follows such a job, which is stored already, to its end, and says what failed. */
enum verdict finish(fleet *fleet, const char *job_namespace, const char *id);

/* run.c */

/* One item of a variable that templates read. */
typedef struct put {
    const char *path;
    fleetcore_pair item;
} put;

typedef struct options {
    const char *store, *etcd;
    runner runner;
    enum promotion promotion;
    /* The variables, without a path. */
    fleetcore_job_source source;
    /* What a parameterized job is dispatched with: its meta, and the file of its payload. */
    const fleetcore_pair *meta;
    size_t meta_count;
    const char *payload;
    const put *puts;
    size_t put_count;
    const char **paths;
    size_t path_count;
} options;

/* The commands `check` and `run`. */
bool check(const options *options);
bool run(const options *options);

#endif
