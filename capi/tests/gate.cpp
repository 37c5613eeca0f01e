// ttt::gate, with its own guards and the standard's.

#include "check.hpp"

#include <condition_variable>
#include <future>
#include <limits>
#include <shared_mutex>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

using namespace std::chrono_literals;
namespace chrono = std::chrono;

namespace {

template <class T>
constexpr bool is_move_only =
    std::is_nothrow_move_constructible_v<T> && std::is_nothrow_move_assignable_v<T> &&
    !std::is_copy_constructible_v<T>;

static_assert(is_move_only<ttt::tick> && is_move_only<ttt::exclusive> && is_move_only<ttt::toe> &&
              is_move_only<ttt::scheduled> && is_move_only<ttt::lease> &&
              is_move_only<ttt::relocation>);
static_assert(sizeof(ttt::gate) == 8 && sizeof(ttt::tick) == sizeof(void *));
static_assert(std::is_trivially_destructible_v<ttt::gate>);
[[maybe_unused]] constexpr ttt::gate is_constant_initialized;

bool is_idle(ttt::gate &gate) {
    return gate.native_handle()->opaque == 0;
}

void the_standards_locks_share_and_exclude() {
    ttt::gate gate;
    {
        const std::shared_lock first(gate);
        const std::shared_lock second(gate, std::try_to_lock);
        CHECK(second && gate.ticks() == 2 && !gate.is_toe_available());
        CHECK(!std::unique_lock(gate, std::try_to_lock) && !std::unique_lock(gate, 1ms));
    }
    {
        const std::unique_lock lock(gate);
        CHECK(gate.state() == TTT_STATE_TOE && !gate.owns_toe());
        CHECK(!std::shared_lock(gate, std::try_to_lock) && !std::shared_lock(gate, 1ms));
    }
    CHECK(is_idle(gate));
}

void scoped_locks_in_opposite_orders_do_not_deadlock() {
    ttt::gate left;
    ttt::gate right;
    int count = 0;
    const auto add = [&](ttt::gate &first, ttt::gate &second) {
        for (int round = 0; round < 20'000; round++) {
            const std::scoped_lock both(first, second);
            count++;
        }
    };
    std::thread other([&] { add(right, left); });
    add(left, right);
    other.join();
    CHECK(count == 40'000 && is_idle(left) && is_idle(right));
}

void a_condition_variable_waits_under_either_lock() {
    ttt::gate gate;
    std::condition_variable_any changed;
    int turn = 0;
    const auto play = [&](int first) {
        for (int mine = first; mine < 1000; mine += 2) {
            std::unique_lock lock(gate);
            CHECK(changed.wait_for(lock, hang, [&] { return turn == mine; }));
            turn++;
            changed.notify_all();
        }
    };
    std::thread even(play, 0);
    std::thread odd(play, 1);
    std::shared_lock lock(gate);
    CHECK(changed.wait_until(lock, slow_clock::now() + hang, [&] { return turn == 1000; }));
    lock.unlock();
    even.join();
    odd.join();
}

template <class Clock>
void a_deadline_is_on_its_own_clock() {
    ttt::gate gate;
    const auto refused_on_time = [](auto enter) {
        const auto deadline = Clock::now() + 2ms;
        return !enter(deadline) && Clock::now() >= deadline;
    };
    auto held = gate.try_exclusive_until(Clock::now() - 1h);
    CHECK(bool(held));
    CHECK(refused_on_time([&](auto deadline) { return std::unique_lock(gate, deadline); }));
    CHECK(refused_on_time([&](auto deadline) { return std::shared_lock(gate, deadline); }));
    CHECK(refused_on_time([&](auto deadline) { return gate.try_tick_until(deadline); }));
    CHECK(refused_on_time([&](auto deadline) { return gate.try_toe_until(deadline); }));
    CHECK(!gate.try_lock_until(Clock::time_point::min()));
    CHECK(!gate.try_lock_until(chrono::time_point<Clock, chrono::hours>::min()));
}

void extreme_timeouts_do_not_overflow() {
    using seconds = chrono::duration<double>;
    using limits = std::numeric_limits<double>;
    ttt::gate gate;
    const auto waits_until_let_in = [&](auto enter) {
        auto held = gate.exclusive();
        CHECK(!gate.try_tick_for(chrono::hours::min()) && !gate.try_tick_for(-1ns));
        CHECK(!gate.try_toe_for(seconds(limits::quiet_NaN())) &&
              !gate.try_exclusive_for(seconds(1e-12)));
        auto entered = std::async(std::launch::async, enter);
        WAIT_UNTIL(gate.waiting_ticks() == 1);
        held.reset();
        return bool(entered.get());
    };
    CHECK(waits_until_let_in([&] { return gate.try_tick_for(chrono::hours::max()); }));
    CHECK(waits_until_let_in([&] { return gate.try_tick_for(chrono::nanoseconds::max()); }));
    CHECK(waits_until_let_in([&] { return gate.try_tick_for(seconds(limits::infinity())); }));
    CHECK(waits_until_let_in(
        [&] { return gate.try_tick_until(chrono::system_clock::time_point::max()); }));
    CHECK(waits_until_let_in([&] {
        return gate.try_tick_until(chrono::time_point<chrono::steady_clock, chrono::hours>::max());
    }));
    CHECK(ttt::detail::nanoseconds_of(seconds(1e-12)) == 1 &&
          ttt::detail::nanoseconds_of(7ns) == 7);
}

void a_guard_ends_its_hold_once_wherever_it_has_moved() {
    ttt::gate gate;
    ttt::gate other;
    ttt::tick tick = gate.tick();
    ttt::tick clone = tick.clone();
    clone = other.try_tick();
    CHECK(gate.ticks() == 1 && other.ticks() == 1);
    ttt::tick &same = clone;
    clone = std::move(same);
    CHECK(other.ticks() == 1);
    ttt::tick(clone.detach(), std::adopt_lock).tack();
    std::thread([moved = std::move(tick)]() mutable { moved.tack(); }).join();
    CHECK(!clone && is_idle(gate) && is_idle(other));
    clone.tack();
    THROWS(TTT_NOT_HELD, clone.clone());
    THROWS(TTT_NOT_HELD, clone.try_upgrade());
}

void a_tick_is_upgraded_and_downgraded() {
    ttt::gate gate;
    auto tick = gate.tick();
    auto clone = tick.clone();
    CHECK(!tick.try_upgrade() && tick && !gate.try_exclusive());
    clone.tack();
    auto exclusive = tick.try_upgrade();
    CHECK(exclusive && !tick && gate.state() == TTT_STATE_TOE);
    tick = exclusive.downgrade();
    CHECK(tick && !exclusive && gate.state() == TTT_STATE_TICK);
}

void a_schedule_holds_back_ticks() {
    ttt::gate gate;
    auto scheduled = gate.schedule_toe();
    CHECK(scheduled && !gate.schedule_toe() && !gate.try_tick() && gate.try_toe());
    {
        const auto stream = gate.exclusive().downgrade();
        CHECK(!gate.try_tick() && gate.tick_passing());
    }
    scheduled.reset();
    CHECK(is_idle(gate));
}

void mistakes_throw_and_unwinding_releases() {
    ttt::gate gate;
    try {
        const auto outer = gate.toe();
        const auto inner = gate.try_toe_for(hang);
        CHECK(inner && gate.owns_toe() && gate.try_tick() && !gate.try_lock());
        THROWS(TTT_DEADLOCK, gate.try_lock_until(slow_clock::now() + hang));
        const std::unique_lock deadlock(gate);
        CHECK(false);
    } catch (const std::system_error &error) {
        CHECK(error.code() == std::errc::resource_deadlock_would_occur);
        CHECK(std::string(error.what()) == ttt_status_message(TTT_DEADLOCK));
    }
    CHECK(is_idle(gate));

    std::vector<ttt::toe> levels(TTT_MAX_DEPTH);
    for (auto &level : levels) {
        level = gate.toe();
    }
    CHECK(!gate.try_toe());
    THROWS(TTT_LIMIT, gate.toe());
    THROWS(TTT_LIMIT, gate.try_toe_for(hang));
    levels.clear();
    CHECK(is_idle(gate));
}

} // namespace

int main() {
    RUN(the_standards_locks_share_and_exclude);
    RUN(scoped_locks_in_opposite_orders_do_not_deadlock);
    RUN(a_condition_variable_waits_under_either_lock);
    RUN(a_deadline_is_on_its_own_clock<chrono::steady_clock>);
    RUN(a_deadline_is_on_its_own_clock<chrono::system_clock>);
    RUN(a_deadline_is_on_its_own_clock<slow_clock>);
    RUN(extreme_timeouts_do_not_overflow);
    RUN(a_guard_ends_its_hold_once_wherever_it_has_moved);
    RUN(a_tick_is_upgraded_and_downgraded);
    RUN(a_schedule_holds_back_ticks);
    RUN(mistakes_throw_and_unwinding_releases);
}
