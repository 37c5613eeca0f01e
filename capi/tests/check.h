// What the C and C++ tests share.
#ifndef TICKTACKTOE_TESTS_CHECK_H
#define TICKTACKTOE_TESTS_CHECK_H

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <ticktacktoe.h>
#include <time.h>

// Far longer than any wait of a test that passes.
#define HANG_SECONDS 120
#define HANG (HANG_SECONDS * UINT64_C(1000000000))
#define MILLISECOND UINT64_C(1000000)

#define CHECK(condition) check_at(__FILE__, __LINE__, (condition), #condition, "false")
#define GIVES(expected, call) gives_at(__FILE__, __LINE__, (expected), (call), #call)
#define OK(call) GIVES(TTT_OK, call)
#define WAIT_UNTIL(condition) \
    for (const uint64_t hung = now() + HANG; !(condition); sched_yield()) \
    check_at(__FILE__, __LINE__, now() < hung, #condition, "it never became true")
// The name comes first, so that a test that hangs is the last one in the log.
#define RUN(test) (fputs(#test "\n", stderr), test())

static inline void check_at(const char *file, int line, bool holds, const char *what,
                            const char *why) {
    if (!holds) {
        fprintf(stderr, "%s:%d: %s: %s\n", file, line, what, why);
        _Exit(EXIT_FAILURE);
    }
}

static inline void gives_at(const char *file, int line, ttt_status expected, ttt_status status,
                            const char *call) {
    check_at(file, line, status == expected, call, ttt_status_message((int)status));
}

// Nanoseconds on the monotonic clock.
static inline uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return ((uint64_t)time.tv_sec * 1000 * MILLISECOND) + (uint64_t)time.tv_nsec;
}

static inline pthread_t start(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline void join(pthread_t thread) {
    CHECK(pthread_join(thread, NULL) == 0);
}

#endif
