// Buffers in VMA, left fragmented, with their addresses in a ttt::table.
#ifndef VMA_EXAMPLE_HEAP_HPP
#define VMA_EXAMPLE_HEAP_HPP

#include "device.hpp"

#include <deque>
#include <shared_mutex>
#include <ticktacktoe.hpp>
#include <vk_mem_alloc.h>

// How moves and launches keep out of each other's way.
enum class Recipe : std::uint8_t {
    // Launches take leases. A pass moves the idle buffers, and then waits for the busy ones.
    wait,
    // The same, but a pass leaves the busy ones.
    skip,
    // The usual recipe: each pass stops all launches, and waits until the device is idle.
    stop,
    // The control: they do not.
    none,
};

struct Buffer {
    ttt::key key = 0;
    std::uint32_t words = 0;
    // Its pattern once every launch so far has run. Only one thread launches writes of it.
    std::uint32_t seed = 0;
    // Launches use the address in the table, and never these.
    VkBuffer handle{};
    VmaAllocation allocation{};
};

class Heap {
public:
    // Heaps with the same `layout` are fragmented in the same way.
    Heap(Device &device, Recipe recipe, unsigned layout);
    Heap(const Heap &) = delete;
    Heap &operator=(const Heap &) = delete;
    ~Heap();

    // A second VkBuffer like this one's, in the memory of `allocation`.
    [[nodiscard]] VkBuffer create_twin(const Buffer &buffer, VmaAllocation allocation) const;
    // Records a kernel that checks the buffer at `address`, and leaves the pattern `next_seed` in
    // it.
    void record_kernel(VkCommandBuffer commands, const Buffer &buffer, VkDeviceAddress address,
                       std::uint32_t next_seed) const;
    // What VMA has taken from the device.
    [[nodiscard]] VkDeviceSize block_bytes() const;
    // The wrong words that kernels have seen, and those that the host now finds in all buffers.
    [[nodiscard]] std::uint64_t count_wrong_words() const;

    Device &device;
    const Recipe recipe;
    VmaAllocator allocator{};
    VmaPool pool{};
    // VMA's user data points into it.
    std::deque<Buffer> buffers;
    ttt::table table;
    // For Recipe::stop alone.
    std::shared_mutex all_work;

private:
    void create_allocator();
    void fragment(unsigned layout);

    // Memory that the host can read: the kernels' count of wrong words, and then room for one
    // buffer.
    Buffer readback_;
    std::uint32_t *mapped_ = nullptr;
    VkDeviceAddress wrong_ = 0;
};

#endif
