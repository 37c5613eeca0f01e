# shellcheck shell=bash disable=SC2154
# The SPIN searches of the waiting protocol. Part of proofs/run.

# search OPTIMISATION DEPTH HASH_BITS MODEL_FLAG...: runs one search, and leaves its log in $log.
search() {
    local optimisation=$1 depth=$2 hash_bits=$3 directory=$work/waiting
    shift 3
    local kind=-DSAFETY cycles=
    [[ $* != *-DSTARVATION* ]] || kind=-DNOFAIR cycles=-a
    log=$directory/log
    rm -rf "$directory"
    cp -R proofs/waiting "$directory"
    (
        cd "$directory" &&
            spin "$@" -a gate.pml &&
            # Every step touches shared state, so partial-order reduction would save nothing.
            gcc -w "$optimisation" -DNOREDUCE "$kind" -o pan pan.c &&
            # -b makes it an error to reach the depth limit.
            ./pan -b -m"$depth" -w"$hash_bits" $cycles
    ) >"$log" 2>&1 || fail "the search $* did not run to its end:" "$(tail "$log")"
}

# Whether the last search stored whole states, visited them all and found no error.
is_complete() {
    grep -q '^Full statespace search' "$log" && grep -q 'errors: 0$' "$log" &&
        ! grep -qE 'Search not completed|search depth too small|out of memory' "$log"
}

# verify WHAT DEPTH HASH_BITS MODEL_FLAG...
verify() {
    local what=$1 states depth
    shift
    search -O2 "$@"
    is_complete || fail "$what failed: $(grep -m1 -E '^pan:1|^error|out of memory' "$log")" \
        "the log is $log, and proofs/README.md says how to read a trace"
    states=$(awk '/states, stored/ { printf "%d", $1 }' "$log")
    depth=$(sed -n 's/.*depth reached \([0-9]*\),.*/\1/p' "$log")
    report "$what" "$states states, depth $depth of $1"
}

# find_fault WHAT ERROR FAULT [MODEL_FLAG]
find_fault() {
    search -O0 100000 20 -DTHREADS=3 -DBROKEN="$3" "${@:4}"
    grep -q "^pan:1: .*$2" "$log" || fail "the search did not notice that $1: see $log"
    report "  broken: $1" "$2"
}

check_waiting() {
    verify 'waiting: 4 threads, no lost wake-up' 1000000 24 -DTHREADS=4 -DSTALE_LOADS
    verify 'waiting: 3 threads, with passing ticks' 1000000 22 -DTHREADS=3 -DSTALE_LOADS -DPASSING
    verify 'waiting: 4 threads, no starvation' 1000000 24 -DTHREADS=4 -DSTARVATION
    verify 'waiting: 3 threads, no starvation, unsorted' 1000000 22 \
        -DTHREADS=3 -DSTARVATION -DUNSORTED

    local lost='assertion violated no_wake_up_is_lost' cycle='acceptance cycle'
    local late='assertion violated no_late_call_passes'
    find_fault 'a tack wakes nobody' "$lost" SILENT_TACK
    find_fault "a toe's end wakes nobody" "$lost" SILENT_TOE
    find_fault 'a downgrade wakes nobody' "$lost" SILENT_DOWNGRADE
    find_fault 'backing out wakes nobody' "$lost" SILENT_BACK_OUT
    find_fault "a schedule's end wakes nobody" "$lost" SILENT_UNSCHEDULE
    find_fault 'retiring wakes nobody' "$lost" SILENT_RETIRE
    find_fault 'going to sleep wakes nobody' "$lost" SILENT_SLEEP
    find_fault 'giving up wakes nobody' "$lost" SILENT_GIVE_UP
    find_fault "a reservation's end wakes nobody" "$lost" SILENT_RESERVER
    find_fault "a tick's entry wakes no passing one" "$lost" SILENT_ENTRY -DPASSING
    find_fault 'a passing tick wakes no other' "$lost" SILENT_PASS -DPASSING
    find_fault 'there are no reservations' "$cycle" NO_RESERVATION -DSTARVATION
    find_fault 'ticks pass a queued toe' "$cycle" NO_HOLDING_BACK -DSTARVATION
    find_fault 'ticks pass a reservation' "$late" TICKS_PASS -DSTARVATION

    search -O0 100 20 -DTHREADS=3
    ! is_complete || fail 'a search that hit its depth limit passed as complete'
    report '  broken: the search hits its depth limit' 'not taken as complete'
}

check_deep() {
    verify 'waiting: 4 threads, with passing ticks' 30000000 27 -DTHREADS=4 -DPASSING
    verify 'waiting: 5 threads, no lost wake-up' 30000000 27 -DTHREADS=5
}
