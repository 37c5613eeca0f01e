// Two plug-ins share a gate. The host opens them privately, and does not link the library itself.
//
// usage: modules FIRST.so SECOND.so

#include "module.h"

#include "check.h"

#include <dlfcn.h>

static const struct module *first;
static const struct module *second;
static ttt_gate gate;

// For check.h.
const char *ttt_status_message(int status) {
    return second->status_message(status);
}

static const struct module *load(const char *path, void **handle) {
    *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    check_at(__FILE__, __LINE__, *handle != NULL, "dlopen", path);
    return dlsym(*handle, "module");
}

static size_t waiting_ticks(void) {
    size_t count;
    OK(second->waiting_ticks(&gate, &count));
    return count;
}

static void *contend_in_the_second(void *unused) {
    check_at(__FILE__, __LINE__, second->try_toe(&gate) == TTT_BUSY, "try_toe",
             "two threads hold the toe");
    GIVES(TTT_NOT_OWNER, second->release_toe(&gate));
    const uint64_t began = now();
    OK(second->tick_for(&gate, HANG));
    check_at(__FILE__, __LINE__, now() - began < HANG, "tick_for", "the wake-up was lost");
    OK(first->tack(&gate));
    return unused;
}

static void a_toe_in_one_module_excludes_and_then_wakes_the_other(void) {
    OK(first->try_toe(&gate));
    const pthread_t other = start(contend_in_the_second, NULL);
    WAIT_UNTIL(waiting_ticks() == 1);
    OK(second->try_toe(&gate));
    OK(first->release_toe(&gate));
    OK(first->release_toe(&gate));
    join(other);
    CHECK(gate.opaque == 0);
}

// Whether glibc has allocated the library's thread-locals for this thread.
static bool has_thread_locals(void) {
    Dl_info library;
    // ISO C has no cast from a function pointer to an object pointer.
    const union {
        ttt_status (*call)(ttt_gate *);
        void *address;
    } inside = {first->tack};
    CHECK(dladdr(inside.address, &library) != 0);
    void *handle = dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    void *block = NULL;
    CHECK(handle != NULL && dlinfo(handle, RTLD_DI_TLS_DATA, (void *)&block) == 0 &&
          dlclose(handle) == 0);
    return block != NULL;
}

static void *wait_and_then_take_a_toe(void *unused) {
    // On AArch64, glibc may find room for them in every thread as it loads the library.
    const bool had_them = has_thread_locals();
    GIVES(TTT_TIMED_OUT, first->exclusive_for(&gate, 20 * MILLISECOND));
    OK(first->tick_for(&gate, HANG));
    OK(first->tack(&gate));
    CHECK(has_thread_locals() == had_them);
    OK(first->try_toe(&gate));
    OK(first->release_toe(&gate));
    CHECK(has_thread_locals());
    return unused;
}

static void only_the_reentrant_toe_needs_thread_locals(void) {
    OK(first->exclusive_for(&gate, 0));
    const pthread_t other = start(wait_and_then_take_a_toe, NULL);
    WAIT_UNTIL(waiting_ticks() == 1);
    OK(first->release_exclusive(&gate));
    join(other);
}

int main(int count, char **paths) {
    CHECK(count == 3);
    void *handles[2];
    second = load(paths[2], &handles[1]);
    first = load(paths[1], &handles[0]);
    CHECK(first != second);
    RUN(a_toe_in_one_module_excludes_and_then_wakes_the_other);
    RUN(only_the_reentrant_toe_needs_thread_locals);

    fputs("a toe outlasts the modules\n", stderr);
    OK(first->try_toe(&gate));
    CHECK(dlclose(handles[0]) == 0 && dlclose(handles[1]) == 0);
    CHECK(dlopen(paths[1], RTLD_NOW | RTLD_NOLOAD) == NULL);
    second = load(paths[2], &handles[1]);
    OK(second->release_toe(&gate));
}
