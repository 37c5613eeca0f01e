/* One BiasedGate on a machine with store buffers, where a tick runs no fence and a toe calls
 * membarrier. It is a translation of src/biased, so change it with those files.
 *
 * Every thread ticks, toes, gives up, and returns its row, in any order and without end.
 *
 * A store waits in its thread's buffer, where only that thread sees it. A read-modify-write acts on
 * memory and, unlike on x86, leaves the buffer alone unless it is a Release. Loads are in order.
 * The gate's word is a plain reader-writer lock here: proofs/waiting searches the real one.
 */

#ifndef THREADS
#define THREADS 2
#endif
/* Each has one slot. */
#define ROWS 2
/* A thread with a full buffer waits. Two stores are a whole tick, and a third begins the next. */
#ifndef BUFFER
#define BUFFER 3
#endif

/* The faults that the search must find. */
#define NO_BARRIER_IN_DRAIN 1
#define NO_BARRIER_IN_WATCH 2
#define NO_SECOND_LOOK 3
#define SILENT_BACK_OUT 4
#define RELAXED_RETURN 5
#ifndef BROKEN
#define BROKEN 0
#endif

#define NONE ROWS

mtype = { OFF, ON, DRAINING };

/* Memory. */
mtype bias = ON;
bool is_occupied[ROWS];
byte watchers[ROWS];
bool is_lent[ROWS];
byte reach;
byte word_ticks;
bool word_toe;
/* By slot, a bit for each thread that sleeps on it. */
byte sleepers[ROWS];

/* Stores to slots, the only plain stores that there are. All are Release, so they stay in order. */
chan buffer[THREADS] = [BUFFER] of { byte, bool };
/* By thread and slot: how many of those there are, and the newest. */
byte buffered[THREADS * ROWS];
bool newest[THREADS * ROWS];

/* Only the properties read these. */
byte ticks_inside;
bool toe_inside;
/* The threads that have occupied the slot, and have yet to finish looking for its watchers. */
byte will_look[ROWS];

#define ME (1 << _pid)
#define AT(thread, slot) ((thread) * ROWS + (slot))
#define LOAD(slot) (buffered[AT(_pid, slot)] > 0 -> newest[AT(_pid, slot)] : is_occupied[slot])
#define IS_FLUSHED(thread) (len(buffer[thread]) == 0)

inline store(slot, value) {
    buffer[_pid] ! slot, value;
    buffered[AT(_pid, slot)]++;
    newest[AT(_pid, slot)] = value
}

/* FENCES is the variant for other systems, in which both fences are real and there is no barrier. */
inline light_fence() {
#ifdef FENCES
    IS_FLUSHED(_pid)
#else
    skip
#endif
}

/* The kernel interrupts the threads one by one, and each runs on as soon as its buffer is empty. */
inline heavy_fence(fault) {
    IS_FLUSHED(_pid);
#ifndef FENCES
    do
    :: atomic { BROKEN != fault && other < THREADS && IS_FLUSHED(other) -> other++ }
    :: atomic { BROKEN == fault || other == THREADS -> other = 0 } break
    od
#endif
}

/* Slot::vacate. The queue's unlock is a Release, and a woken toe takes that lock before it looks. */
inline vacate(is_silent) {
    atomic { store(slot, false) }
    light_fence();
    if
    :: atomic { is_silent || watchers[slot] == 0 -> will_look[slot]--; slot = NONE }
    :: !is_silent && watchers[slot] > 0 ->
        atomic {
            IS_FLUSHED(_pid);
            sleepers[slot] = 0;
            will_look[slot]--;
            slot = NONE
        }
    fi
}

/* Loan::begin. It may take any free row, or none. */
inline borrow_row() {
    atomic {
        do
        :: other < ROWS && !is_lent[other] -> is_lent[other] = true; row = other; break
        :: other < ROWS -> other++
        :: other == ROWS -> break
        od;
        other = 0
    }
    reach = (row != NONE && row >= reach -> row + 1 : reach)
}

/* Loan::end. */
inline return_row() {
    atomic {
        row != NONE && (BROKEN == RELAXED_RETURN || IS_FLUSHED(_pid)) ->
        is_lent[row] = false;
        row = NONE
    }
}

/* Bias::enter. It leaves `slot` set if the tick is in. */
inline enter_by_bias() {
    if
    :: row == NONE -> borrow_row()
    :: else
    fi;
    if
    :: row != NONE && !LOAD(row) ->
        atomic { store(row, true); slot = row; will_look[slot]++ }
        light_fence();
        if
        :: bias == ON || BROKEN == NO_SECOND_LOOK
        :: else -> vacate(BROKEN == SILENT_BACK_OUT)
        fi
    :: else
    fi
}

inline tick_in_slot() {
    ticks_inside++;
    /* The guard may outlive its thread's row. */
    if
    :: return_row()
    :: skip
    fi;
    ticks_inside--;
    vacate(false)
}

/* Any tick on the word may be the one that brings the bias back, in Bias::pay. */
inline tick_in_word() {
    atomic { !word_toe -> word_ticks++; ticks_inside++ }
    if
    :: atomic { IS_FLUSHED(_pid) -> bias = ON }
    :: skip
    fi;
    atomic { IS_FLUSHED(_pid) -> ticks_inside--; word_ticks-- }
}

/* Slot::wait_until, once its first look has found the slot occupied. Its deadline may pass. */
inline watch() {
    watchers[slot]++;
    heavy_fence(NO_BARRIER_IN_WATCH);
    do
    :: !LOAD(slot) || bias == ON -> break
    :: atomic { LOAD(slot) -> sleepers[slot] = sleepers[slot] | ME }
        if
        :: !(sleepers[slot] & ME)
        :: atomic { sleepers[slot] = sleepers[slot] & ~ME } break
        fi
    od;
    watchers[slot]--
}

/* Bias::drain. It leaves `slot` set if that is occupied. */
inline drain() {
    bias = DRAINING;
    heavy_fence(NO_BARRIER_IN_DRAIN);
    atomic { rows = reach; slot = 0 }
    do
    :: atomic { slot < rows && !LOAD(slot) -> slot++ }
    :: atomic { slot < rows && LOAD(slot) -> rows = 0 } break
    :: atomic { slot == rows -> bias = OFF; slot = NONE; rows = 0 } break
    od
}

/* One attempt. The real toe keeps a tick and a schedule on the word while it watches, which only takes
 * orders away, and then makes another attempt, as the thread's loop may.
 */
inline toe() {
    atomic { !word_toe && word_ticks == 0 -> word_toe = true }
    if
    :: bias != OFF -> drain()
    :: else
    fi;
    toe_inside = slot == NONE;
    atomic { IS_FLUSHED(_pid) -> toe_inside = false; word_toe = false }
    if
    :: slot != NONE -> watch()
    :: skip
    fi;
    slot = NONE
}

/* They come first, so that `_pid` counts them from 0. */
active [THREADS] proctype thread() {
    byte row = NONE, slot = NONE, rows, other;
    do
    :: bias == ON ->
        enter_by_bias();
        if
        :: slot != NONE -> tick_in_slot()
        :: else
        fi
    :: tick_in_word()
    :: toe()
    :: return_row()
    od
}

active [THREADS] proctype flush() {
    byte slot;
    bool value;
end:
    do
    :: atomic {
            buffer[_pid - THREADS] ? slot, value;
            is_occupied[slot] = value;
            buffered[AT(_pid - THREADS, slot)]--;
            newest[AT(_pid - THREADS, slot)] =
                buffered[AT(_pid - THREADS, slot)] > 0 && newest[AT(_pid - THREADS, slot)];
            slot = 0;
            value = false
        }
    od
}

#define IS_FORGOTTEN(slot) (sleepers[slot] != 0 && will_look[slot] == 0)

active proctype properties() {
    bool the_toe_is_alone, no_wake_up_is_lost;
end:
    if
    :: atomic { toe_inside && ticks_inside > 0 -> assert(the_toe_is_alone) }
    :: atomic { IS_FORGOTTEN(0) || IS_FORGOTTEN(1) -> assert(no_wake_up_is_lost) }
    fi
}
