// The library as a guest in a process: what it leaves behind, and what it leaves alone.
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host.h"

enum { CYCLES = 1000, WARM_UP_CYCLES = 200, ENGINES = 6 };

// A leak checker misses what is still reachable, so this counts it all.
static size_t allocated_bytes(void) {
    extern size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));
    if (__sanitizer_get_current_allocated_bytes) return __sanitizer_get_current_allocated_bytes();
    return mallinfo2().uordblks;
}

// Most cycles end in the middle of a rollout, and every other one without a shutdown.
static void open_and_close(int cycle) {
    struct host host;
    host_init(&host, NULL, NULL);
    fleetcore_engine *engine = host_open(&host, FEW_THREADS);
    fleetcore_subscription *subscription;
    fleetcore_result *ticket;
    int descriptor;
    OK(subscription_open, engine, NULL, NULL, &subscription);
    OK(subscription_descriptor, subscription, &descriptor);
    start_rollout(engine);
    fleetcore_wait later = {.size = sizeof later, .nonblocking = true, .notify = subscription};
    OK(job_wait, engine, NULL, "web", 0, &later, &ticket);
    if (cycle % 10 == 0) finish_rollout(engine);
    if (cycle % 2 == 0) OK(engine_shutdown, engine, 0);
    fleetcore_engine_free(engine);
    CHECK(host_is_released(&host));
    fleetcore_result_free(ticket);
    fleetcore_subscription_free(subscription);
    host_free(&host);
}

TEST(a_thousand_engines_leak_no_thread_descriptor_or_memory) {
    size_t threads = thread_count(), descriptors = descriptor_count(), bytes = 0;
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        if (cycle == WARM_UP_CYCLES) bytes = allocated_bytes();
        open_and_close(cycle);
        // A thread stays listed for a moment after it has been joined.
        AWAIT(thread_count() == threads);
        CHECK(descriptor_count() == descriptors);
    }
    // Crossbeam frees its garbage in batches, so some is always waiting.
    size_t slack = 64 * 1024, now = allocated_bytes();
    if (now > bytes + slack) FAIL("the heap grew from %zu to %zu bytes", bytes, now);
}

static void *roll_out(void *engine) {
    start_rollout(engine);
    finish_rollout(engine);
    return NULL;
}

TEST(several_engines_share_a_process_and_nothing_else) {
    struct host hosts[ENGINES];
    fleetcore_engine *engines[ENGINES];
    pthread_t threads[ENGINES];
    for (int i = 0; i < ENGINES; i++) {
        host_init(&hosts[i], NULL, NULL);
        engines[i] = host_open(&hosts[i], i % 2 ? MANUAL_CLOCK : FEW_THREADS);
        CHECK(pthread_create(&threads[i], NULL, roll_out, engines[i]) == 0);
    }
    for (int i = 0; i < ENGINES; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < ENGINES; i++) {
        // Those before it have purged their jobs and shut down.
        OK(job_get, engines[i], NULL, "web", NULL, NULL);
        OK(job_purge, engines[i], NULL, "web", NULL, NULL);
        host_close(&hosts[i], engines[i]);
        host_free(&hosts[i]);
    }
}

// A pipe and a socket whose readers are gone, with SIGPIPE deadly.
static void open_dead_ends(int ends[2]) {
    int pipe_ends[2], socket_ends[2];
    CHECK(pipe(pipe_ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends) == 0);
    close(pipe_ends[0]);
    close(socket_ends[0]);
    ends[0] = pipe_ends[1];
    ends[1] = socket_ends[1];
    sigset_t none;
    sigemptyset(&none);
    CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR && pthread_sigmask(SIG_SETMASK, &none, NULL) == 0);
}

static void check_sigpipe_is_as_it_was(void) {
    sigset_t blocked;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGPIPE));
    CHECK(signal(SIGPIPE, SIG_DFL) == SIG_DFL);
}

static void write_to_dead_ends(void *argument, const char *callback, const fleetcore_call *call) {
    (void)call;
    const int *ends = argument;
    // That one is a plain call on the host's own thread, under the host's own mask.
    if (strcmp(callback, "runner.check") == 0) return;
    for (int i = 0; i < 2; i++) CHECK(write(ends[i], callback, 1) == -1 && errno == EPIPE);
}

TEST(a_closed_pipe_or_socket_raises_no_sigpipe_in_a_callback) {
    int ends[2];
    open_dead_ends(ends);
    for (int manual = 0; manual < 2; manual++) {
        struct host host;
        host_init(&host, write_to_dead_ends, ends);
        fleetcore_engine *engine = host_open(&host, manual ? MANUAL_CLOCK : FEW_THREADS);
        roll_out(engine);
        host_close(&host, engine);
        host_free(&host);
        check_sigpipe_is_as_it_was();
    }
}

TEST(logging_to_a_closed_stderr_raises_no_sigpipe) {
    // The last end is a file, which shows that there was something to log.
    int ends[3] = {[2] = memfd_create("log", 0)}, real_stderr = dup(STDERR_FILENO);
    open_dead_ends(ends);
    OK(log_to_stderr, FLEETCORE_LOG_LEVEL_TRACE);
    for (int i = 0; i < 6; i++) {
        dup2(ends[i / 2], STDERR_FILENO);
        struct host host;
        host_init(&host, NULL, NULL);
        host.ports.logger = NULL;
        fleetcore_engine *engine = host_open(&host, i % 2 ? MANUAL_CLOCK : FEW_THREADS);
        roll_out(engine);
        fleetcore_engine_free(engine);
        host_free(&host);
        check_sigpipe_is_as_it_was();
    }
    dup2(real_stderr, STDERR_FILENO);
    CHECK(lseek(ends[2], 0, SEEK_END) > 0);
}

// A shell that would go on to exit with 0 if it had SIGTERM blocked.
#define TERMINATES "kill -TERM $$"

static void check_terminated(int status, const char *way, const char *callback) {
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGTERM) FAIL("%s in %s: status %d", way, callback, status);
}

static int status_of(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

static void *start_processes(void *callback) {
    char *arguments[] = {"/bin/sh", "-c", TERMINATES, NULL};
    pid_t child;
    CHECK(posix_spawn(&child, *arguments, NULL, NULL, arguments, environ) == 0);
    check_terminated(status_of(child), "posix_spawn", callback);
    if ((child = fork()) == 0) _exit(execv(*arguments, arguments));
    check_terminated(status_of(child), "fork", callback);
    check_terminated(system(TERMINATES), "system", callback);
    check_terminated(pclose(popen(TERMINATES, "r")), "popen", callback);
    return NULL;
}

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static char started_from[1000];

static void start_processes_once(void *argument, const char *callback, const fleetcore_call *call) {
    (void)argument, (void)call;
    if (gettid() == getpid()) return;
    pthread_mutex_lock(&starting);
    if (!strstr(started_from, callback)) {
        strcat(started_from, callback);
        start_processes((void *)callback);
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, start_processes, (void *)callback) == 0);
        pthread_join(thread, NULL);
    }
    pthread_mutex_unlock(&starting);
}

static void start_processes_in_destructor(uintptr_t context) {
    start_processes_once(NULL, "logger.destroy", NULL);
    ((struct host *)context)->destroyed[LOGGER]++;
}

TEST(a_process_that_a_callback_starts_ends_at_sigterm) {
    struct host host;
    host_init(&host, start_processes_once, NULL);
    host.logger.destroy = start_processes_in_destructor;
    fleetcore_engine *engine = host_open(&host, FEW_THREADS);
    roll_out(engine);
    host_close(&host, engine);
    host_free(&host);
    const char *expected[] = {"broker.start",   "catalog.images", "runner.start",  "runner.detach",
                              "journal.append", "logger.log",     "logger.destroy"};
    for (size_t i = 0; i < COUNT(expected); i++) CHECK(strstr(started_from, expected[i]));
}

static sigset_t block_sigterm(void) {
    sigset_t set;
    CHECK(sigemptyset(&set) == 0 && sigaddset(&set, SIGTERM) == 0 && pthread_sigmask(SIG_BLOCK, &set, NULL) == 0);
    return set;
}

// A thread that unblocked the signal meanwhile would end the process.
static void roll_out_with_sigterm_pending(fleetcore_engine *engine) {
    sigset_t set = block_sigterm();
    CHECK(kill(getpid(), SIGTERM) == 0);
    roll_out(engine);
    fleetcore_engine_free(engine);
    CHECK(sigwaitinfo(&set, NULL) == SIGTERM);
}

TEST(a_signal_that_the_host_blocks_before_opening_waits_for_it) {
    struct host host;
    host_init(&host, NULL, NULL);
    block_sigterm();
    roll_out_with_sigterm_pending(host_open(&host, FEW_THREADS));
    host_free(&host);
}

TEST(without_callbacks_a_signal_may_be_blocked_after_opening) {
    fleetcore_engine *engine;
    OK(engine_open, "{\"broker\": \"simulated\", \"runner\": \"simulated\"}", NULL, &engine);
    roll_out_with_sigterm_pending(engine);
}
