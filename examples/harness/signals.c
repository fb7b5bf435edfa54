/* Signals belong to the host. The library installs no handler, so they arrive here. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "harness.h"

static volatile sig_atomic_t caught;
static int bell[2];

static void on_signal(int number) {
    if (caught) return;
    int saved = errno;
    caught = number;
    ssize_t written = write(bell[1], "", 1);
    (void)written;
    errno = saved;
}

bool signals_catch(void) {
    if (pipe(bell) != 0) return complain("harness: cannot open a pipe: %s", strerror(errno));
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, before;
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* Our own output may be a pipe whose reader has left. That is a reason to clean up too. */
    sigaction(SIGPIPE, &action, NULL);
    /* `nohup` has the last word. */
    sigaction(SIGHUP, NULL, &before);
    if (before.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, NULL);
    return true;
}

bool interrupted(void) {
    return caught != 0;
}

int signals_descriptor(void) {
    return bell[0];
}

void signals_pass_on(void) {
    if (!caught) return;
    signal(caught, SIG_DFL);
    raise(caught);
}
