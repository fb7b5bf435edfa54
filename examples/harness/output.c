/* Lines on stdout. A terminal also gets colours, and a status line that is redrawn in place. */
#include <fcntl.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

static bool live, coloured;
static double started;
static char slots[SLOT_COUNT][LINE_BYTES];
static const char *open_question;
/* A search tree of "subject\0line". */
static void *said;

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void output_start(void) {
    /* A closed standard stream's number would go to the next pipe or store, and our lines with it. */
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) exit(EXIT_FAILURE);
    }
    const char *terminal = getenv("TERM"), *no_colour = getenv("NO_COLOR");
    live = isatty(STDOUT_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    coloured = live && !(no_colour && *no_colour);
    started = seconds_now();
}

void append(char *line, const char *format, ...) {
    size_t length = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + length, LINE_BYTES - length, format, arguments);
    va_end(arguments);
}

/* Names and messages come from job files and programs, and must not steer the terminal. */
static void put_text(const char *text, size_t most) {
    for (size_t at = 0; text[at] && at < most; at++) {
        unsigned char byte = (unsigned char)text[at];
        putchar(byte < ' ' || byte == 0x7f ? '?' : byte);
    }
}

static void erase_status(void) {
    if (live) fputs("\r\033[K", stdout);
}

static void draw_status(void) {
    if (live) {
        struct winsize window = {0};
        char line[LINE_BYTES] = "";
        for (int slot = 0; slot < SLOT_COUNT; slot++) append(line, "%s", slots[slot]);
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
        put_text(open_question ? open_question : line, window.ws_col > 0 ? window.ws_col - 1u : 79u);
    }
    fflush(stdout);
}

void say(enum tone tone, const char *format, ...) {
    char line[2 * LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    bool tinted = coloured && tone != PLAIN;
    erase_status();
    printf("%5.1fs  %s", seconds_now() - started, !tinted ? "" : tone == GOOD ? "\033[32m" : "\033[31m");
    put_text(line, sizeof line);
    puts(tinted ? "\033[0m" : "");
    draw_status();
}

static int by_subject(const void *a, const void *b) {
    return strcmp(a, b);
}

static void forget(char *entry) {
    tdelete(entry, &said, by_subject);
    free(entry);
}

bool is_change(const char *subject, const char *line) {
    size_t line_at = strlen(subject) + 1;
    char **last = tfind(subject, &said, by_subject);
    if (last && strcmp(*last + line_at, line) == 0) return false;
    if (last) forget(*last);

    char *entry = malloc(line_at + strlen(line) + 1);
    if (entry) {
        strcpy(entry, subject);
        strcpy(entry + line_at, line);
        if (!tsearch(entry, &said, by_subject)) free(entry);
    }
    return true;
}

void say_change(enum tone tone, const char *subject, const char *line) {
    if (is_change(subject, line)) say(tone, "%s: %s", subject, line);
}

void show_status(enum slot slot, const char *text) {
    snprintf(slots[slot], LINE_BYTES, "%s", text);
    if (open_question) return;
    erase_status();
    draw_status();
}

void show_question(const char *question) {
    if (question && !live) say(PLAIN, "%s", question);
    open_question = question;
    erase_status();
    draw_status();
}

void output_end(void) {
    memset(slots, 0, sizeof slots);
    show_question(NULL);
    while (said) forget(*(char **)said);
}

void warn(const char *warnings) {
    while (*warnings) {
        size_t length = strcspn(warnings, "\n");
        complain("warning: %.*s", (int)length, warnings);
        warnings += length + (warnings[length] == '\n');
    }
}

bool complain(const char *format, ...) {
    erase_status();
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    return false;
}

bool ok(fleetcore_status status, fleetcore_error **error) {
    if (status == FLEETCORE_STATUS_OK) return true;
    /* A document's message is already "file:line:column: cause". `problems` has the parts. */
    complain("%s%s", status == FLEETCORE_STATUS_DOCUMENT ? "" : "harness: ", (*error)->message);
    /* The library names its settings, and the harness's user has only flags. */
    if (strstr((*error)->message, "docker_socket")) complain("harness: --docker SOCKET sets docker_socket");
    if (strstr((*error)->message, "setting trust.")) complain("harness: --trust allows all that the setting trust can");
    fleetcore_error_free(*error);
    return false;
}
