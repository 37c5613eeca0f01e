// How a status becomes an exception. Include <ticktacktoe.hpp> instead.
#ifndef TICKTACKTOE_ERROR_HPP
#define TICKTACKTOE_ERROR_HPP

#include "../ticktacktoe.h"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace ttt {

// A call that failed. Its code() is the nearest of those that the standard's mutexes throw.
class error : public std::system_error {
public:
    explicit error(ttt_status status) : std::system_error(code_of(status)), status_(status) {}

    [[nodiscard]] ttt_status status() const noexcept { return status_; }
    [[nodiscard]] const char *what() const noexcept override { return ttt_status_message(status_); }

private:
    static std::error_code code_of(ttt_status status) noexcept {
        switch (status) {
        case TTT_BUSY:
            return make_error_code(std::errc::device_or_resource_busy);
        case TTT_TIMED_OUT:
            return make_error_code(std::errc::timed_out);
        case TTT_LIMIT:
            return make_error_code(std::errc::resource_unavailable_try_again);
        case TTT_DEADLOCK:
            return make_error_code(std::errc::resource_deadlock_would_occur);
        case TTT_NOT_HELD:
        case TTT_NOT_OWNER:
            return make_error_code(std::errc::operation_not_permitted);
        default:
            return make_error_code(std::errc::invalid_argument);
        }
    }

    ttt_status status_;
};

namespace detail {

[[noreturn]] inline void abort_with(ttt_status status) noexcept {
    std::fprintf(stderr, "ticktacktoe: %s\n", ttt_status_message(status));
    std::abort();
}

[[noreturn]] inline void fail(ttt_status status) {
#ifdef __cpp_exceptions
    throw error(status);
#else
    abort_with(status);
#endif
}

inline void check(ttt_status status) {
    if (status != TTT_OK) {
        fail(status);
    }
}

inline void check_release(ttt_status status) noexcept {
    if (status != TTT_OK) {
        abort_with(status);
    }
}

// Whether a call succeeded, where `refusal` is the one failure that is no error.
inline bool succeeded(ttt_status status, ttt_status refusal) {
    if (status != refusal) {
        check(status);
    }
    return status == TTT_OK;
}

// Makes a call whose last argument is its answer.
template <class Answer, class Call, class... Arguments>
Answer ask(Call call, Arguments... arguments) {
    Answer answer{};
    check(call(arguments..., &answer));
    return answer;
}

} // namespace detail
} // namespace ttt

#endif
