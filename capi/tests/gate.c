// A gate's calls, from C.

#include "queries.h"

#include <limits.h>
#include <string.h>

typedef ttt_status call(ttt_gate *);

static const struct way {
    call *enter;
    call *try_enter;
    ttt_status (*enter_for)(ttt_gate *, uint64_t);
    call *release;
    ttt_state state;
} ways[] = {
    {ttt_tick, ttt_try_tick, ttt_tick_for, ttt_tack, TTT_STATE_TICK},
    {ttt_exclusive, ttt_try_exclusive, ttt_exclusive_for, ttt_release_exclusive, TTT_STATE_TOE},
    {ttt_toe, ttt_try_toe, ttt_toe_for, ttt_release_toe, TTT_STATE_TOE},
};
enum { WAYS = sizeof ways / sizeof *ways };

_Static_assert(sizeof(ttt_gate) == 8 && _Alignof(ttt_gate) == 8, "a gate is one word");

static void only_the_matching_release_ends_a_hold(void) {
    for (const struct way *way = ways; way < ways + WAYS; way++) {
        for (int form = 0; form < 4; form++) {
            ttt_gate gate = {0};
            OK(form == 0   ? way->enter(&gate)
               : form == 1 ? way->try_enter(&gate)
                           : way->enter_for(&gate, form == 2 ? 0 : UINT64_MAX));
            for (const struct way *other = ways; other < ways + WAYS; other++) {
                CHECK(other == way || other->release(&gate) == TTT_NOT_HELD);
            }
            GIVES(TTT_NOT_HELD, ttt_release_schedule(&gate));
            bool is_available = true;
            OK(ttt_is_toe_available(&gate, &is_available));
            CHECK(state_of(&gate) == way->state && !is_available);
            OK(way->release(&gate));
            GIVES(TTT_NOT_HELD, way->release(&gate));
            OK(ttt_is_toe_available(&gate, &is_available));
            CHECK(state_of(&gate) == TTT_STATE_TACK && is_available && gate.opaque == 0);
        }
    }
}

static void a_refusal_says_why_and_leaves_no_trace(void) {
    ttt_gate gate = {0};
    OK(ttt_exclusive(&gate));
    for (const struct way *way = ways; way < ways + WAYS; way++) {
        GIVES(TTT_BUSY, way->try_enter(&gate));
        GIVES(TTT_TIMED_OUT, way->enter_for(&gate, 0));
        const uint64_t began = now();
        GIVES(TTT_TIMED_OUT, way->enter_for(&gate, 5 * MILLISECOND));
        CHECK(now() - began >= 5 * MILLISECOND);
    }
    OK(ttt_release_exclusive(&gate));
    CHECK(gate.opaque == 0);
}

static void *tick_for_ever_and_tack(void *gate) {
    OK(ttt_tick_for(gate, UINT64_MAX));
    OK(ttt_tack(gate));
    return NULL;
}

static void *take_and_keep_an_exclusive(void *gate) {
    OK(ttt_exclusive(gate));
    return NULL;
}

static void a_clone_and_an_upgrade_pass_a_waiting_toe(void) {
    ttt_gate gate = {0};
    GIVES(TTT_NOT_HELD, ttt_clone_tick(&gate));
    GIVES(TTT_NOT_HELD, ttt_try_upgrade(&gate));
    GIVES(TTT_NOT_HELD, ttt_downgrade(&gate));
    OK(ttt_tick(&gate));
    const pthread_t mover = start(take_and_keep_an_exclusive, &gate);
    WAIT_UNTIL(holds_back_ticks(&gate));
    OK(ttt_clone_tick(&gate));
    CHECK(ticks_of(&gate) == 2);
    GIVES(TTT_BUSY, ttt_try_upgrade(&gate));
    OK(ttt_tack(&gate));
    OK(ttt_try_upgrade(&gate));
    CHECK(state_of(&gate) == TTT_STATE_TOE);
    OK(ttt_downgrade(&gate));
    CHECK(state_of(&gate) == TTT_STATE_TICK && ticks_of(&gate) == 1);
    OK(ttt_tack(&gate));
    join(mover);
    // Its thread has gone.
    OK(ttt_release_exclusive(&gate));
    CHECK(gate.opaque == 0);
}

static void a_passing_tick_passes_a_waiting_toe(void) {
    ttt_gate gate = {0};
    OK(ttt_tick_passing(&gate));
    const pthread_t mover = start(take_and_keep_an_exclusive, &gate);
    WAIT_UNTIL(holds_back_ticks(&gate));
    OK(ttt_tick_passing(&gate));
    CHECK(ticks_of(&gate) == 2);
    OK(ttt_tack(&gate));
    OK(ttt_tack(&gate));
    join(mover);
}

static void a_schedule_holds_back_ticks_and_not_toes(void) {
    ttt_gate gate = {0};
    OK(ttt_schedule_toe(&gate));
    GIVES(TTT_BUSY, ttt_schedule_toe(&gate));
    const pthread_t launcher = start(tick_for_ever_and_tack, &gate);
    WAIT_UNTIL(waiting_ticks_of(&gate) == 1);
    OK(ttt_exclusive(&gate));
    OK(ttt_release_exclusive(&gate));
    CHECK(waiting_ticks_of(&gate) == 1);
    OK(ttt_release_schedule(&gate));
    join(launcher);
    CHECK(gate.opaque == 0);
}

static void *meddle_with_a_toe(void *gate) {
    bool is_owner = true;
    OK(ttt_owns_toe(gate, &is_owner));
    CHECK(!is_owner);
    GIVES(TTT_NOT_OWNER, ttt_release_toe(gate));
    GIVES(TTT_BUSY, ttt_try_toe(gate));
    GIVES(TTT_BUSY, ttt_try_tick(gate));
    // Now it has an id of its own.
    GIVES(TTT_NOT_OWNER, ttt_release_toe(gate));
    return NULL;
}

static void a_toe_is_reentrant_for_its_owner_alone(void) {
    ttt_gate gate = {0};
    OK(ttt_toe(&gate));
    OK(ttt_toe(&gate));
    OK(ttt_tick(&gate));
    GIVES(TTT_DEADLOCK, ttt_exclusive(&gate));
    GIVES(TTT_DEADLOCK, ttt_exclusive_for(&gate, HANG));
    GIVES(TTT_BUSY, ttt_try_exclusive(&gate));
    join(start(meddle_with_a_toe, &gate));
    OK(ttt_release_toe(&gate));
    bool is_owner = false;
    OK(ttt_owns_toe(&gate, &is_owner));
    CHECK(is_owner);
    OK(ttt_release_toe(&gate));
    CHECK(state_of(&gate) == TTT_STATE_TICK);
    OK(ttt_tack(&gate));
    CHECK(gate.opaque == 0);
}

static void limits_refuse_and_change_nothing(void) {
    const size_t limits[WAYS] = {TTT_MAX_TICKS, 0, TTT_MAX_DEPTH};
    for (size_t index = 0; index < WAYS; index += 2) {
        const struct way *way = &ways[index];
        ttt_gate gate = {0};
        for (size_t held = 0; held < limits[index]; held++) {
            OK(way->enter(&gate));
        }
        const ttt_gate full = gate;
        GIVES(TTT_LIMIT, way->enter(&gate));
        GIVES(TTT_LIMIT, way->try_enter(&gate));
        GIVES(TTT_LIMIT, way->enter_for(&gate, HANG));
        GIVES(way->state == TTT_STATE_TICK ? TTT_LIMIT : TTT_NOT_HELD, ttt_clone_tick(&gate));
        CHECK(gate.opaque == full.opaque);
        for (size_t held = 0; held < limits[index]; held++) {
            OK(way->release(&gate));
        }
        CHECK(gate.opaque == 0);
    }
}

static void a_null_or_misaligned_pointer_is_refused(void) {
    ttt_gate gates[2] = {{0}, {0}};
    ttt_gate *const bad[] = {NULL, (void *)((char *)gates + 4)};
    call *const others[] = {ttt_tick_passing, ttt_clone_tick,   ttt_try_upgrade,
                            ttt_downgrade,    ttt_schedule_toe, ttt_release_schedule};
    for (size_t index = 0; index < 2; index++) {
        ttt_gate *gate = bad[index];
        for (const struct way *way = ways; way < ways + WAYS; way++) {
            GIVES(TTT_BAD_POINTER, way->enter(gate));
            GIVES(TTT_BAD_POINTER, way->try_enter(gate));
            GIVES(TTT_BAD_POINTER, way->enter_for(gate, HANG));
            GIVES(TTT_BAD_POINTER, way->release(gate));
        }
        for (size_t other = 0; other < sizeof others / sizeof *others; other++) {
            GIVES(TTT_BAD_POINTER, others[other](gate));
        }
        size_t count;
        GIVES(TTT_BAD_POINTER, ttt_ticks(gate, &count));
    }
    GIVES(TTT_BAD_POINTER, ttt_gate_state(gates, NULL));
    GIVES(TTT_BAD_POINTER, ttt_ticks(gates, NULL));
    GIVES(TTT_BAD_POINTER, ttt_waiting_ticks(gates, NULL));
    GIVES(TTT_BAD_POINTER, ttt_is_toe_available(gates, NULL));
    GIVES(TTT_BAD_POINTER, ttt_owns_toe(gates, NULL));
    CHECK(gates[0].opaque == 0 && gates[1].opaque == 0);
}

static void each_status_has_a_message_of_its_own(void) {
    for (int status = TTT_OK; status <= TTT_OUT_OF_RANGE; status++) {
        for (int other = -1; other < status; other++) {
            CHECK(strcmp(ttt_status_message(status), ttt_status_message(other)) != 0);
        }
    }
    CHECK(strcmp(ttt_status_message(INT_MAX), "unknown status") == 0);
}

enum { THREADS = 6, ROUNDS = 20000 };

struct contended {
    ttt_gate gate;
    // Equal whenever no toe is held.
    volatile int before, after;
};

static void *contend(void *argument) {
    struct contended *shared = argument;
    for (int round = 0; round < ROUNDS * WAYS; round++) {
        const struct way *way = &ways[round % WAYS];
        OK(round % 2 ? way->enter(&shared->gate) : way->enter_for(&shared->gate, HANG));
        CHECK(shared->before == shared->after);
        if (way->state == TTT_STATE_TOE) {
            shared->before++;
            if (round % 1000 == 0) {
                sched_yield();
            }
            shared->after++;
        }
        OK(way->release(&shared->gate));
    }
    return NULL;
}

static void toes_exclude_under_contention(void) {
    struct contended shared = {{0}, 0, 0};
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++) {
        threads[index] = start(contend, &shared);
    }
    for (int index = 0; index < THREADS; index++) {
        join(threads[index]);
    }
    CHECK(shared.after == THREADS * ROUNDS * 2 && shared.gate.opaque == 0);
}

int main(void) {
    RUN(only_the_matching_release_ends_a_hold);
    RUN(a_refusal_says_why_and_leaves_no_trace);
    RUN(a_clone_and_an_upgrade_pass_a_waiting_toe);
    RUN(a_passing_tick_passes_a_waiting_toe);
    RUN(a_schedule_holds_back_ticks_and_not_toes);
    RUN(a_toe_is_reentrant_for_its_owner_alone);
    RUN(limits_refuse_and_change_nothing);
    RUN(a_null_or_misaligned_pointer_is_refused);
    RUN(each_status_has_a_message_of_its_own);
    RUN(toes_exclude_under_contention);
}
