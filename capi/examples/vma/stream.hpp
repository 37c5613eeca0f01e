// One thread's submissions, which run in order.
#ifndef VMA_EXAMPLE_STREAM_HPP
#define VMA_EXAMPLE_STREAM_HPP

#include "device.hpp"

#include <array>
#include <condition_variable>
#include <thread>
#include <ticktacktoe.hpp>

// A thread of its own tacks each lease when its fence has passed. The submitting thread must not be
// the one: it may be waiting for a move, which may be waiting for that tack.
class Stream {
public:
    explicit Stream(Device &device);
    Stream(const Stream &) = delete;
    Stream &operator=(const Stream &) = delete;
    ~Stream();

    // Waits for room among the submissions in flight, and starts the next.
    VkCommandBuffer begin();
    void submit(ttt::lease lease = {});
    // Waits for this stream's submissions, and no other's.
    void finish();

private:
    struct Slot {
        VkCommandBuffer commands{};
        VkFence fence{};
        ttt::lease lease;
    };

    void wait_until_in_flight(std::size_t most);
    void tack_as_fences_pass(const std::stop_token &stop);

    Device &device_;
    VkCommandPool pool_{};
    // Enough that the device has work while this thread records more.
    std::array<Slot, 4> slots_;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::size_t submitted_ = 0;
    std::size_t completed_ = 0;
    std::jthread tacker_;
};

#endif
