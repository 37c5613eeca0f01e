# shellcheck shell=bash disable=SC2154
# The inductive proof of src/word.rs. Part of proofs/run.

# generate ROOT KIND: builds the generator from the tree at ROOT, and writes its questions.
generate() {
    # Every feature is on, so that no transition is compiled out.
    local feature flags=()
    # shellcheck disable=SC2013 # Each line is one word.
    for feature in $(sed -n '/^\[features\]/,/^\[/s/^\([a-z0-9_]*\) = .*/\1/p' Cargo.toml); do
        flags+=(--cfg "feature=\"$feature\"")
    done
    rustc --edition 2024 "${flags[@]}" -o "$work/generator" "$1/proofs/word/main.rs" &&
        "$work/generator" "$2" >"$work/word.smt2"
}

# Prints a summary if z3 gives every expected answer, and otherwise the first surprise.
solve() {
    # A refutation closes the pipe early, so it is awk that gives the verdict.
    { z3 "$work/word.smt2" || true; } | awk -v asked="$(grep -c '^(echo' "$work/word.smt2")" '
        /^expect / { expected = $2; sub(/^expect [a-z]+ /, ""); meaning = $0; next }
        $0 == expected { count[expected]++; expected = "nothing"; next }
        $0 == "sat" { surprise = "refuted at \"" meaning "\""; exit }
        { surprise = "z3 said " $0 " at \"" meaning "\""; exit }
        END {
            if (!surprise && count["unsat"] + count["sat"] != asked) surprise = "z3 stopped early"
            if (surprise) { print surprise; exit 1 }
            print count["unsat"] " claims proved, " count["sat"] " witnesses found"
        }'
}

# The gate's writes to the word, each with its first argument.
writes() {
    find src/gate src/queue -name '*.rs' -exec sed 's|//.*||' {} + | tr -d ' \n' |
        grep -oE '(word\.(fetch_[a-z]+|compare_exchange[a-z_]*|swap|store)|self\.release)\([^,]*,' |
        sed 's/,$/, ...)/' | LC_ALL=C sort
}

# break_copy FILE OLD NEW: copies the proof's sources, and replaces OLD by NEW in one of them.
break_copy() {
    mkdir -p "$work/broken/src" "$work/broken/proofs"
    cp src/word.rs "$work/broken/src"
    cp -R proofs/word "$work/broken/proofs"
    local text
    text=$(<"$1")
    [[ $text == *"$2"* ]] || fail "$1 no longer has '$2': update proofs/word/check.sh"
    printf '%s%s%s\n' "${text%%"$2"*}" "$3" "${text#*"$2"}" >"$work/broken/$1"
}

# refute WHAT FILE OLD NEW: for the kind of gate that was last proved.
refute() {
    local result
    break_copy "$2" "$3" "$4"
    generate "$work/broken" "$kind" || fail "the copy in which $1 does not build"
    result=$(solve) || true
    [[ $result == refuted* ]] || fail "the proof did not notice that $1: $result"
    report "  broken: $1" "$result"
}

# prove KIND WHAT
prove() {
    local result
    kind=$1
    generate . "$kind" || fail 'the generator failed' \
        'if part of src/word.rs is "never used", cover it in proofs/word/transitions.rs'
    result=$(solve) || fail "$result" "the questions are in $work/word.smt2"
    report "$2" "$result"
}

check_word() {
    local result kind
    writes | diff <(grep -v '^#' proofs/word/writes.txt) - ||
        fail "src/gate's writes to the word have changed, as shown above" \
            'cover them in proofs/word/transitions.rs, then list them in proofs/word/writes.txt'

    prove plain 'word: a Gate, any number of threads'
    refute 'a toe ignores ticks' src/word.rs \
        'Self::step(self.is_free() &' 'Self::step(!self.has_toe() &'
    refute 'a woken tick ignores the toe' src/word.rs \
        'lacks(DEPTH | TICKS_FULL | SCHEDULED' 'lacks(TICKS_FULL | SCHEDULED'
    refute 'a tick stays past the limit' src/word.rs \
        'lacks(TICKS_FULL | HOLDS_BACK_TICKS)' 'lacks(HOLDS_BACK_TICKS)'
    refute 'the depth wraps into the owner' src/word.rs \
        '!self.field_is(DEPTH, DEPTH.into())' 'true.into()'
    refute 'a thread with no id owns an exclusive' src/word.rs \
        '!owner.equals(NO_OWNER.into()) &' ''
    refute 'a tick upgrades under a toe' src/word.rs \
        'field_is(DEPTH | TICKS, TICK.into())' 'field_is(TICKS, TICK.into())'
    refute 'a claim is never cleared' src/word.rs 'self.clear(CLAIMED)' 'self'
    refute 'a sleeper passes a waiting toe' src/word.rs \
        'self == Self::Woken ||' 'self == Self::Woken || self == Self::Asleep ||'
    refute 'a slot is reused under a waiter' src/word.rs \
        'self.0.equals(RETIRED.into())' 'self.has(RETIRED) & self.is_free()'
    refute 'there is one thread too many' proofs/word/ghost.rs 'MAX_TICKS - 1;' 'MAX_TICKS;'

    prove retirable 'word: a Relocatable, any number of threads'
    refute "an entering tick's tag wraps" src/word.rs \
        'is_my_turn & self.has_room_for(tag)' 'is_my_turn'
    refute "a staying tick's tag wraps" src/word.rs \
        'self.lets_tick_stay() & self.has_room_for(tag)' 'self.lets_tick_stay()'
    refute 'a toe is no guard' src/word.rs '.plus(field(DEPTH, DEPTH_SHIFT))' ''
    refute 'an unconfirmed entry is a guard' src/word.rs \
        'equals(field(OWNER, OWNER_SHIFT))' 'equals(0.into())'
    refute 'an entry confirms after retirement' src/word.rs \
        'self.lacks(RETIRED), self.release(' 'true.into(), self.release('
    refute 'retire overtakes a confirming set' src/word.rs 'lacks(OWNER | RETIRED)' 'lacks(RETIRED)'
    refute 'a woken tick enters after retirement' src/word.rs \
        'TICKS_FULL | SCHEDULED | RETIRED' 'TICKS_FULL | SCHEDULED'
    refute 'the last guard waits for a free word' proofs/word/transitions.rs \
        '& !left.has_guard()' '& left.is_free()'

    break_copy src/word.rs 'pub fn upgrade(' \
        'pub fn uncovered(self) -> Step<B> { self.claim() } pub fn upgrade('
    result=$(generate "$work/broken" "$kind" 2>&1) || true
    # shellcheck disable=SC2016 # The backquotes are the compiler's.
    [[ $result == *'error: method `uncovered` is never used'* ]] ||
        fail "the build did not notice a transition with no proof: $result"
    report '  broken: a transition has no proof' 'does not build'
}
