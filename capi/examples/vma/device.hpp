// A Vulkan device with one queue and one kernel.
#ifndef VMA_EXAMPLE_DEVICE_HPP
#define VMA_EXAMPLE_DEVICE_HPP

#include <cstdint>
#include <mutex>
#include <source_location>
#include <string>
#include <vulkan/vulkan.h>

// Ends the program if a call of Vulkan or VMA failed.
void check(VkResult result, std::source_location where = std::source_location::current());

// What the kernel does to one buffer. A seed names a pattern, and 0 stands for none yet.
struct Operand {
    VkDeviceAddress address;
    std::uint32_t words;
    std::uint32_t seed;
    std::uint32_t next_seed;
    // A word that counts those that did not match.
    VkDeviceAddress wrong;
};

class Device {
public:
    Device();
    Device(const Device &) = delete;
    Device &operator=(const Device &) = delete;
    ~Device();

    void record_kernel(VkCommandBuffer commands, const Operand &operand) const;
    void submit(VkCommandBuffer commands, VkFence fence);
    void wait_idle();
    [[nodiscard]] VkDeviceAddress address_of(VkBuffer buffer) const;

    std::string name;
    VkInstance instance{};
    VkPhysicalDevice physical{};
    VkDevice handle{};
    std::uint32_t queue_family = 0;

private:
    void choose_device();
    void create_kernel();

    std::mutex queue_mutex_;
    VkQueue queue_{};
    VkPipelineLayout layout_{};
    VkPipeline kernel_{};
};

#endif
