// ttt::table, and its leases, relocations and watches. Include <ticktacktoe.hpp> instead.
#ifndef TICKTACKTOE_TABLE_HPP
#define TICKTACKTOE_TABLE_HPP

#include "error.hpp"
#include "timeout.hpp"

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace ttt {

using key = ttt_key;
using request = ttt_request;

// The keys or requests of one call, which it only borrows: a braced list, an array, a vector, a
// span, or {pointer, count}.
template <class T>
class list {
public:
    list(const T *first, std::size_t count) noexcept : data_(first), size_(count) {}
    list(std::initializer_list<T> items) noexcept : list(items.begin(), items.size()) {}
    template <class Items, class = std::enable_if_t<std::is_convertible_v<
                               decltype(std::data(std::declval<const Items &>())), const T *>>>
    list(const Items &items) noexcept : list(std::data(items), std::size(items)) {}

    [[nodiscard]] const T *data() const noexcept { return data_; }
    [[nodiscard]] std::size_t size() const noexcept { return size_; }

private:
    const T *data_;
    std::size_t size_;
};

// Which key a call was refused for, and why: TTT_BUSY, TTT_TIMED_OUT or TTT_RETIRED.
struct denied {
    std::size_t index;
    ttt_status why;
};

// A lease or a relocation, or else why there is none. Using one that is not there throws that
// reason.
template <class T>
class [[nodiscard]] result {
public:
    result(T taken, denied refusal) noexcept : taken_(std::move(taken)), refusal_(refusal) {}

    explicit operator bool() const noexcept { return refusal_.why == TTT_OK; }
    // After a success its `why` is TTT_OK.
    [[nodiscard]] denied error() const noexcept { return refusal_; }

    T &value() & {
        detail::check(refusal_.why);
        return taken_;
    }
    [[nodiscard]] const T &value() const & {
        detail::check(refusal_.why);
        return taken_;
    }
    T value() && { return std::move(value()); }
    T &operator*() & { return value(); }
    const T &operator*() const & { return value(); }
    T operator*() && { return std::move(value()); }
    T *operator->() { return &value(); }
    const T *operator->() const { return &value(); }

private:
    T taken_;
    denied refusal_;
};

namespace detail {

inline denied refusal(std::size_t index, ttt_status why) {
    if (why != TTT_BUSY && why != TTT_TIMED_OUT && why != TTT_RETIRED) {
        check(why);
    }
    return {index, why};
}

// Owns an object of the C library. It is move-only, and is empty once it has been moved from or
// reset. The calls of an empty one throw TTT_BAD_POINTER.
template <class Object, auto Free>
class handle {
public:
    using native_handle_type = Object *;

    handle() noexcept = default;
    // Takes over an object that the caller has, which may be null.
    explicit handle(Object *object) noexcept : object_(object) {}

    explicit operator bool() const noexcept { return object_ != nullptr; }
    [[nodiscard]] Object *native_handle() const noexcept { return object_.get(); }
    void reset() noexcept { object_.reset(); }
    // Leaves the object to the caller, to pass through a C callback.
    [[nodiscard]] Object *detach() noexcept { return object_.release(); }

private:
    struct deleter {
        void operator()(Object *object) const noexcept { Free(object); }
    };
    std::unique_ptr<Object, deleter> object_;
};

} // namespace detail

// A tick on each buffer of a launch. Destroying it, on any thread, is the tack. For a driver:
//
//     if (cudaLaunchHostFunc(stream, ttt_lease_release, lease.native_handle()) == cudaSuccess)
//         (void)lease.detach();
//
// That must run exactly once, so do not capture it in a graph.
class [[nodiscard]] lease : public detail::handle<ttt_lease, ttt_lease_release> {
public:
    using handle::handle;

    // The same as reset().
    void tack() noexcept { reset(); }

    [[nodiscard]] std::size_t size() const {
        return detail::ask<std::size_t>(ttt_lease_len, native_handle());
    }
    // The place of the key that was given at `index`.
    [[nodiscard]] std::uint64_t place(std::size_t index) const {
        return detail::ask<std::uint64_t>(ttt_lease_place, native_handle(), index);
    }
    // Copies `count` places in one call, from the one at `first`.
    void places(std::size_t first, std::size_t count, std::uint64_t *room) const {
        detail::check(ttt_lease_places(native_handle(), first, count, room));
    }

    // Another lease of the same buffers. It never waits.
    lease clone() const {
        return lease(detail::ask<ttt_lease *>(ttt_lease_clone, native_handle()));
    }

    // Adds all of `keys` without waiting, or else adds none and says why.
    [[nodiscard]] std::optional<denied> try_extend(list<key> keys) {
        std::size_t index = 0;
        const ttt_status why =
            ttt_lease_try_extend(native_handle(), keys.data(), keys.size(), &index);
        return why == TTT_OK ? std::nullopt : std::optional(detail::refusal(index, why));
    }
};

// Exclusive access to some buffers, to move, load or evict them. It may end on any thread.
class [[nodiscard]] relocation : public detail::handle<ttt_relocation, ttt_relocation_release> {
public:
    using handle::handle;

    [[nodiscard]] std::size_t size() const {
        return detail::ask<std::size_t>(ttt_relocation_len, native_handle());
    }
    [[nodiscard]] ttt::key key(std::size_t index) const {
        return detail::ask<ttt::key>(ttt_relocation_key, native_handle(), index);
    }
    [[nodiscard]] std::uint64_t place(std::size_t index) const {
        return detail::ask<std::uint64_t>(ttt_relocation_place, native_handle(), index);
    }

    // Records the buffer's new place, and returns the old one.
    std::uint64_t commit(std::size_t index, std::uint64_t new_place) {
        return detail::ask<std::uint64_t>(ttt_relocation_commit, native_handle(), index, new_place);
    }
    // Lets go of one buffer, and keeps the others at their indexes. A key that repeats is released
    // at every index.
    void release_at(std::size_t index) {
        detail::check(ttt_relocation_release_at(native_handle(), index));
    }
    // Becomes the lease that is returned, with no gap for another move.
    lease downgrade() {
        lease leased(detail::ask<ttt_lease *>(ttt_relocation_downgrade, native_handle()));
        static_cast<void>(detach());
        return leased;
    }
};

// Waits until a lease or a relocation has ended, or a buffer has been retired. Make one, look for
// room, and wait if there is none.
class [[nodiscard]] watch : public detail::handle<ttt_watch, ttt_watch_free> {
public:
    using handle::handle;

    void wait() { detail::check(ttt_watch_wait(native_handle())); }
    // False if the time ran out.
    [[nodiscard]] bool wait_for(detail::wide_duration timeout) {
        return detail::succeeded(
            ttt_watch_wait_for(native_handle(), detail::nanoseconds_of(timeout)), TTT_TIMED_OUT);
    }
    template <class Clock, class Duration>
    [[nodiscard]] bool wait_until(const std::chrono::time_point<Clock, Duration> &deadline) {
        const auto wait_left = [&](std::uint64_t left) {
            return ttt_watch_wait_for(native_handle(), left);
        };
        return detail::succeeded(detail::until(deadline, wait_left), TTT_TIMED_OUT);
    }
};

// An allocator's buffers, each with a 64-bit place. Any number of threads may use one. Each
// acquisition takes all of its keys or none, and a timeout is any std::chrono::duration.
class table : public detail::handle<ttt_table, ttt_table_free> {
public:
    table() : table(with_limit(SIZE_MAX)) {}
    explicit table(ttt_table *object) noexcept : handle(object) {}
    // A table that is full when it has `limit` buffers.
    [[nodiscard]] static table with_limit(std::size_t limit) {
        return table(detail::ask<ttt_table *>(ttt_table_new, limit));
    }
    // Another handle to the same table.
    [[nodiscard]] table clone() const {
        return table(detail::ask<ttt_table *>(ttt_table_clone, native_handle()));
    }

    // Adds an idle buffer. It throws TTT_LIMIT if the table is full.
    [[nodiscard]] key insert(std::uint64_t place) const {
        return detail::ask<key>(ttt_table_insert, native_handle(), place);
    }
    // Frees a buffer without waiting for its holders. False if it was retired already.
    // NOLINTNEXTLINE(modernize-use-nodiscard): most callers retire a key once.
    bool retire(key buffer) const {
        return detail::succeeded(ttt_table_retire(native_handle(), buffer), TTT_RETIRED);
    }
    // Calls `reaped(key, place)` once for each retired buffer that nobody holds. It must not throw,
    // since the other places would be lost: that ends the program.
    template <class Reaped>
    void reap(Reaped reaped) const {
        // NOLINTNEXTLINE(bugprone-exception-escape): nothing may unwind into the library.
        const auto call = [](void *context, key buffer, std::uint64_t place) noexcept {
            (*static_cast<Reaped *>(context))(buffer, place);
        };
        detail::check(ttt_table_reap(native_handle(), call, &reaped));
    }

    // Keeps buffers in place.

    result<ttt::lease> lease(list<key> keys) const {
        return take<ttt::lease>(ttt_table_lease, keys);
    }
    // Passes moves that still wait: see ttt_table_lease_passing.
    result<ttt::lease> lease_passing(list<key> keys) const {
        return take<ttt::lease>(ttt_table_lease_passing, keys);
    }
    result<ttt::lease> try_lease(list<key> keys) const {
        return take<ttt::lease>(ttt_table_try_lease, keys);
    }
    result<ttt::lease> try_lease_for(list<key> keys, detail::wide_duration timeout) const {
        return take<ttt::lease>(ttt_table_lease_for, keys, detail::nanoseconds_of(timeout));
    }
    template <class Clock, class Duration>
    result<ttt::lease>
    try_lease_until(list<key> keys,
                    const std::chrono::time_point<Clock, Duration> &deadline) const {
        return take_until<ttt::lease>(ttt_table_lease_for, keys, deadline);
    }

    // Takes buffers in order to move them.

    result<relocation> relocate(list<key> keys) const {
        return take<relocation>(ttt_table_relocate, keys);
    }
    result<relocation> try_relocate(list<key> keys) const {
        return take<relocation>(ttt_table_try_relocate, keys);
    }
    result<relocation> try_relocate_for(list<key> keys, detail::wide_duration timeout) const {
        return take<relocation>(ttt_table_relocate_for, keys, detail::nanoseconds_of(timeout));
    }
    template <class Clock, class Duration>
    result<relocation>
    try_relocate_until(list<key> keys,
                       const std::chrono::time_point<Clock, Duration> &deadline) const {
        return take_until<relocation>(ttt_table_relocate_for, keys, deadline);
    }
    // Takes those that nobody holds, and never waits.
    relocation relocate_idle(list<key> keys) const {
        return relocation(detail::ask<ttt_relocation *>(ttt_table_relocate_idle, native_handle(),
                                                        keys.data(), keys.size()));
    }

    // Takes ticks and toes together.

    result<relocation> acquire(list<request> requests) const {
        return take<relocation>(ttt_table_acquire, requests);
    }
    result<relocation> try_acquire(list<request> requests) const {
        return take<relocation>(ttt_table_try_acquire, requests);
    }
    result<relocation> try_acquire_for(list<request> requests,
                                       detail::wide_duration timeout) const {
        return take<relocation>(ttt_table_acquire_for, requests, detail::nanoseconds_of(timeout));
    }
    template <class Clock, class Duration>
    result<relocation>
    try_acquire_until(list<request> requests,
                      const std::chrono::time_point<Clock, Duration> &deadline) const {
        return take_until<relocation>(ttt_table_acquire_for, requests, deadline);
    }

    // Waiting for room.

    ttt::watch watch() const {
        return ttt::watch(detail::ask<ttt_watch *>(ttt_table_watch, native_handle()));
    }
    void notify_watchers() const { detail::check(ttt_table_notify_watchers(native_handle())); }

    // Queries, which are out of date as soon as they return.

    // Retired buffers count until they are reaped.
    [[nodiscard]] std::size_t size() const {
        return detail::ask<std::size_t>(ttt_table_len, native_handle());
    }
    // A buffer's last committed place, unless it is retired.
    [[nodiscard]] std::optional<std::uint64_t> peek(key buffer) const {
        std::uint64_t place = 0;
        const bool is_live =
            detail::succeeded(ttt_table_peek(native_handle(), buffer, &place), TTT_RETIRED);
        return is_live ? std::optional(place) : std::nullopt;
    }
    // Whether each buffer is held or retired.
    [[nodiscard]] std::vector<bool> busy(list<key> keys) const {
        // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector of bool has no array inside.
        const auto each = std::make_unique<bool[]>(keys.size());
        detail::check(ttt_table_busy(native_handle(), keys.data(), keys.size(), each.get()));
        std::vector<bool> answer(each.get(), each.get() + keys.size());
        return answer;
    }

private:
    template <class Taken, class Call, class Item, class... Timeout>
    result<Taken> take(Call call, list<Item> items, Timeout... timeout) const {
        typename Taken::native_handle_type object = nullptr;
        std::size_t index = 0;
        const ttt_status why =
            call(native_handle(), items.data(), items.size(), timeout..., &object, &index);
        return {Taken(object), detail::refusal(index, why)};
    }

    template <class Taken, class Call, class Item, class Deadline>
    result<Taken> take_until(Call call, list<Item> items, const Deadline &deadline) const {
        const auto call_until = [&](const ttt_table *self, const Item *first, std::size_t count,
                                    auto... outputs) {
            return detail::until(deadline, [&](std::uint64_t left) {
                return call(self, first, count, left, outputs...);
            });
        };
        return take<Taken>(call_until, items);
    }
};

} // namespace ttt

#endif
