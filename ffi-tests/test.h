// The test runner. Each test has a process of its own, so a failed check on any thread just ends it.
#ifndef FFI_TESTS_TEST_H
#define FFI_TESTS_TEST_H

#include <fleetcore.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

void test_add(const char *name, void (*run)(const void *argument), const void *argument);
__attribute__((noreturn, format(printf, 3, 4))) void test_fail(const char *file, int line, const char *format,
                                                               ...);
void test_expect(const char *file, int line, const char *call, fleetcore_status expected, const char *words,
                 fleetcore_status status, fleetcore_error *error);
// Lets other threads run for a moment.
void test_pause(void);

#ifdef __cplusplus
}
#endif

#define TEST(name)                                                                             \
    static void name(const void *);                                                            \
    __attribute__((constructor)) static void add_##name(void) { test_add(#name, name, NULL); } \
    static void name(__attribute__((unused)) const void *argument)

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))
#define SAME(a, b) (strcmp(a, b) == 0)
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Calls fleetcore_FUNCTION with a last argument for the error, and expects that status and a message
// with those words in it.
#define EXPECT(status, words, function, ...)                                                           \
    do {                                                                                               \
        fleetcore_error *error_ = NULL;                                                                \
        fleetcore_status status_ = fleetcore_##function(__VA_ARGS__, &error_);                         \
        test_expect(__FILE__, __LINE__, #function, FLEETCORE_STATUS_##status, words, status_, error_); \
    } while (0)
#define OK(function, ...) EXPECT(OK, "", function, __VA_ARGS__)

// Makes a request of `engine`, whose answer takes the place of the last in `result`.
#define ASK(function, ...)                                 \
    do {                                                   \
        fleetcore_result *answer_;                         \
        OK(function, engine, __VA_ARGS__, NULL, &answer_); \
        fleetcore_result_free(result);                     \
        result = answer_;                                  \
    } while (0)

// Waits for what announces itself in no other way. The runner's alarm ends a wait that is in vain.
#define AWAIT(condition) \
    while (!(condition)) test_pause()

#endif
