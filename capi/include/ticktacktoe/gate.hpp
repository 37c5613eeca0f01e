// ttt::gate and its guards. Include <ticktacktoe.hpp> instead.
#ifndef TICKTACKTOE_GATE_HPP
#define TICKTACKTOE_GATE_HPP

#include "error.hpp"
#include "timeout.hpp"

#include <cstddef>
#include <mutex>
#include <utility>

namespace ttt {

namespace detail {

// What the guards share. Each is move-only, and is empty once it has been moved from or reset.
template <ttt_status (*Release)(ttt_gate *)>
class guard {
public:
    guard() noexcept = default;
    // Takes over a hold that the caller has of `held`, which may be null.
    guard(ttt_gate *held, std::adopt_lock_t /*tag*/) noexcept : held_(held) {}
    guard(const guard &) = delete;
    guard &operator=(const guard &) = delete;
    guard(guard &&other) noexcept : held_(other.detach()) {}
    guard &operator=(guard &&other) noexcept {
        guard taken(std::move(other));
        std::swap(held_, taken.held_);
        return *this;
    }
    ~guard() { reset(); }

    explicit operator bool() const noexcept { return held_ != nullptr; }

    // Ends the hold now, if there is one.
    void reset() noexcept {
        if (held_ != nullptr) {
            check_release(Release(detach()));
        }
    }

    // Leaves the hold to the caller, to pass through a C callback.
    [[nodiscard]] ttt_gate *detach() noexcept { return std::exchange(held_, nullptr); }

protected:
    [[nodiscard]] ttt_gate *held() const {
        check(held_ != nullptr ? TTT_OK : TTT_NOT_HELD);
        return held_;
    }

private:
    ttt_gate *held_ = nullptr;
};

} // namespace detail

class exclusive;

// Keeps a buffer in place. Destroying it, on any thread, is the tack.
class [[nodiscard]] tick : public detail::guard<ttt_tack> {
public:
    using guard::guard;

    // The same as reset().
    void tack() noexcept { reset(); }

    // Another tick. It never waits, even behind a waiting toe.
    tick clone() const {
        detail::check(ttt_clone_tick(held()));
        return {held(), std::adopt_lock};
    }

    // If this is the gate's only hold, it becomes the exclusive that is returned, with no gap.
    // Otherwise that is empty, and this is kept.
    exclusive try_upgrade();
};

// A toe that no thread owns, to move or free a buffer. It may end on any thread.
class [[nodiscard]] exclusive : public detail::guard<ttt_release_exclusive> {
public:
    using guard::guard;

    // Becomes the tick that is returned, with no gap for another toe.
    tick downgrade() {
        detail::check(ttt_downgrade(held()));
        return {detach(), std::adopt_lock};
    }
};

inline exclusive tick::try_upgrade() {
    return {detail::succeeded(ttt_try_upgrade(held()), TTT_BUSY) ? detach() : nullptr,
            std::adopt_lock};
}

// One level of a reentrant toe. It must end on the thread that took it.
class [[nodiscard]] toe : public detail::guard<ttt_release_toe> {
public:
    using guard::guard;
};

// Holds back new ticks, so that those in flight drain. It may end on any thread.
class [[nodiscard]] scheduled : public detail::guard<ttt_release_schedule> {
public:
    using guard::guard;
};

// A buffer's gate, in 8 bytes. It is constant-initialized, and has nothing to destroy.
//
// A try is also refused at a limit. A timed call throws for anything but the time running out.
// Deadlines may be on any clock, which is read again when the time that was left has passed.
class gate {
public:
    using native_handle_type = ttt_gate *;

    constexpr gate() noexcept = default;
    gate(const gate &) = delete;
    gate &operator=(const gate &) = delete;
    gate(gate &&) = delete;
    gate &operator=(gate &&) = delete;
    ~gate() = default;

    [[nodiscard]] ttt_gate *native_handle() noexcept { return &gate_; }

    // For std::shared_lock: a tick. Unlike the standard's, it may end on another thread.

    void lock_shared() { detail::check(ttt_tick(&gate_)); }
    [[nodiscard]] bool try_lock_shared() noexcept { return ttt_try_tick(&gate_) == TTT_OK; }
    template <class Rep, class Period>
    [[nodiscard]] bool try_lock_shared_for(const std::chrono::duration<Rep, Period> &timeout) {
        return enter_for(ttt_tick_for, timeout);
    }
    template <class Clock, class Duration>
    [[nodiscard]] bool
    try_lock_shared_until(const std::chrono::time_point<Clock, Duration> &deadline) {
        return enter_until(ttt_tick_for, deadline);
    }
    void unlock_shared() noexcept { detail::check_release(ttt_tack(&gate_)); }

    // For std::unique_lock and std::scoped_lock: an exclusive. It too may end on another thread.

    void lock() { detail::check(ttt_exclusive(&gate_)); }
    [[nodiscard]] bool try_lock() noexcept { return ttt_try_exclusive(&gate_) == TTT_OK; }
    template <class Rep, class Period>
    [[nodiscard]] bool try_lock_for(const std::chrono::duration<Rep, Period> &timeout) {
        return enter_for(ttt_exclusive_for, timeout);
    }
    template <class Clock, class Duration>
    [[nodiscard]] bool try_lock_until(const std::chrono::time_point<Clock, Duration> &deadline) {
        return enter_until(ttt_exclusive_for, deadline);
    }
    void unlock() noexcept { detail::check_release(ttt_release_exclusive(&gate_)); }

    // The same entries with guards, which are empty after a refusal.

    ttt::tick tick() {
        lock_shared();
        return guard_if<ttt::tick>(true);
    }
    // Passes waiting toes while other ticks are held: see ttt_tick_passing.
    ttt::tick tick_passing() {
        detail::check(ttt_tick_passing(&gate_));
        return guard_if<ttt::tick>(true);
    }
    ttt::tick try_tick() noexcept { return guard_if<ttt::tick>(try_lock_shared()); }
    template <class Rep, class Period>
    ttt::tick try_tick_for(const std::chrono::duration<Rep, Period> &timeout) {
        return guard_if<ttt::tick>(try_lock_shared_for(timeout));
    }
    template <class Clock, class Duration>
    ttt::tick try_tick_until(const std::chrono::time_point<Clock, Duration> &deadline) {
        return guard_if<ttt::tick>(try_lock_shared_until(deadline));
    }

    ttt::exclusive exclusive() {
        lock();
        return guard_if<ttt::exclusive>(true);
    }
    ttt::exclusive try_exclusive() noexcept { return guard_if<ttt::exclusive>(try_lock()); }
    template <class Rep, class Period>
    ttt::exclusive try_exclusive_for(const std::chrono::duration<Rep, Period> &timeout) {
        return guard_if<ttt::exclusive>(try_lock_for(timeout));
    }
    template <class Clock, class Duration>
    ttt::exclusive try_exclusive_until(const std::chrono::time_point<Clock, Duration> &deadline) {
        return guard_if<ttt::exclusive>(try_lock_until(deadline));
    }

    // The reentrant toe. Its owner's further toes and ticks succeed at once.

    ttt::toe toe() {
        detail::check(ttt_toe(&gate_));
        return guard_if<ttt::toe>(true);
    }
    ttt::toe try_toe() noexcept { return guard_if<ttt::toe>(ttt_try_toe(&gate_) == TTT_OK); }
    template <class Rep, class Period>
    ttt::toe try_toe_for(const std::chrono::duration<Rep, Period> &timeout) {
        return guard_if<ttt::toe>(enter_for(ttt_toe_for, timeout));
    }
    template <class Clock, class Duration>
    ttt::toe try_toe_until(const std::chrono::time_point<Clock, Duration> &deadline) {
        return guard_if<ttt::toe>(enter_until(ttt_toe_for, deadline));
    }

    // It never waits, and is empty if a toe is scheduled already.
    scheduled schedule_toe() noexcept {
        return guard_if<scheduled>(ttt_schedule_toe(&gate_) == TTT_OK);
    }

    // Queries, which are out of date as soon as they return.

    [[nodiscard]] ttt_state state() const { return detail::ask<ttt_state>(ttt_gate_state, &gate_); }
    [[nodiscard]] std::size_t ticks() const { return detail::ask<std::size_t>(ttt_ticks, &gate_); }
    [[nodiscard]] std::size_t waiting_ticks() const {
        return detail::ask<std::size_t>(ttt_waiting_ticks, &gate_);
    }
    [[nodiscard]] bool is_toe_available() const {
        return detail::ask<bool>(ttt_is_toe_available, &gate_);
    }
    [[nodiscard]] bool owns_toe() const { return detail::ask<bool>(ttt_owns_toe, &gate_); }

private:
    using timed_entry = ttt_status(ttt_gate *, std::uint64_t);

    bool enter_for(timed_entry *enter, detail::wide_duration timeout) {
        return detail::succeeded(enter(&gate_, detail::nanoseconds_of(timeout)), TTT_TIMED_OUT);
    }

    template <class Deadline>
    bool enter_until(timed_entry *enter, const Deadline &deadline) {
        const auto wait_for = [&](std::uint64_t left) { return enter(&gate_, left); };
        return detail::succeeded(detail::until(deadline, wait_for), TTT_TIMED_OUT);
    }

    template <class Guard>
    Guard guard_if(bool has_entered) noexcept {
        return {has_entered ? &gate_ : nullptr, std::adopt_lock};
    }

    ttt_gate gate_{};
};

} // namespace ttt

#endif
