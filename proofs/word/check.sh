# shellcheck shell=bash disable=SC2154
# The inductive proof of src/word.rs. Part of proofs/run.

# generate ROOT: builds the generator from the tree at ROOT, and writes its questions.
generate() {
    # Every feature is on, so that no transition is compiled out.
    local feature flags=()
    for feature in $(sed -n '/^\[features\]/,/^\[/s/^\([a-z0-9_]*\) = .*/\1/p' Cargo.toml); do
        flags+=(--cfg "feature=\"$feature\"")
    done
    rustc --edition 2024 "${flags[@]}" -o "$work/generator" "$1/proofs/word/main.rs" &&
        "$work/generator" >"$work/word.smt2"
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
    find src/gate -name '*.rs' -exec sed 's|//.*||' {} + | tr -d ' \n' |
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

# refute WHAT FILE OLD NEW
refute() {
    local result
    break_copy "$2" "$3" "$4"
    generate "$work/broken" || fail "the copy in which $1 does not build"
    result=$(solve) || true
    [[ $result == refuted* ]] || fail "the proof did not notice that $1: $result"
    report "  broken: $1" "$result"
}

check_word() {
    local result
    writes | diff <(grep -v '^#' proofs/word/writes.txt) - ||
        fail "src/gate's writes to the word have changed, as shown above" \
            'cover them in proofs/word/transitions.rs, then list them in proofs/word/writes.txt'
    generate . || fail 'the generator failed' \
        'if part of src/word.rs is "never used", cover it in proofs/word/transitions.rs'
    result=$(solve) || fail "$result" "the questions are in $work/word.smt2"
    report 'word: any number of threads' "$result"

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
    refute 'there is one thread too many' proofs/word/ghost.rs 'MAX_TICKS - 1;' 'MAX_TICKS;'

    break_copy src/word.rs 'pub fn upgrade(' \
        'pub fn uncovered(self) -> Step<B> { self.claim() } pub fn upgrade('
    result=$(generate "$work/broken" 2>&1) || true
    [[ $result == *'error: method `uncovered` is never used'* ]] ||
        fail "the build did not notice a transition with no proof: $result"
    report '  broken: a transition has no proof' 'does not build'
}
