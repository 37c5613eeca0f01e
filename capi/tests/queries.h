// A gate's queries as expressions.
#ifndef TICKTACKTOE_TESTS_QUERIES_H
#define TICKTACKTOE_TESTS_QUERIES_H

#include "check.h"

static inline ttt_state state_of(const ttt_gate *gate) {
    ttt_state state;
    OK(ttt_gate_state(gate, &state));
    return state;
}

static inline size_t ticks_of(const ttt_gate *gate) {
    size_t count;
    OK(ttt_ticks(gate, &count));
    return count;
}

static inline size_t waiting_ticks_of(const ttt_gate *gate) {
    size_t count;
    OK(ttt_waiting_ticks(gate, &count));
    return count;
}

// Whether a toe waits, which shows in a new tick being refused.
static inline bool holds_back_ticks(ttt_gate *gate) {
    if (ttt_try_tick(gate) == TTT_BUSY) {
        return true;
    }
    OK(ttt_tack(gate));
    return false;
}

#endif
