// The least that a lock in a shared library can cost: two calls, with one read-modify-write in
// each.

#include <ticktacktoe.h>

// Acquire and Release pair with each other, as a lock's do.
void floor_enter(ttt_gate *word) {
    __atomic_fetch_add(&word->opaque, 1, __ATOMIC_ACQUIRE);
}

void floor_leave(ttt_gate *word) {
    __atomic_fetch_sub(&word->opaque, 1, __ATOMIC_RELEASE);
}
