// folly's SharedMutex behind C calls, for folly.rs.

#include <bit>
#include <cstdint>

#include <folly/SharedMutex.h>

using Mutex = folly::SharedMutex;

static_assert(sizeof(Mutex) == sizeof(std::uint32_t));

extern "C" {

void peer_lock(Mutex *mutex) {
    mutex->lock();
}

void peer_unlock(Mutex *mutex) {
    mutex->unlock();
}

std::uint32_t peer_lock_shared(Mutex *mutex) {
    Mutex::Token token;
    mutex->lock_shared(token);
    return std::bit_cast<std::uint32_t>(token);
}

void peer_unlock_shared(Mutex *mutex, std::uint32_t bits) {
    auto token = std::bit_cast<Mutex::Token>(bits);
    mutex->unlock_shared(token);
}
}
