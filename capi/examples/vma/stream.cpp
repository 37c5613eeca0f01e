#include "stream.hpp"

Stream::Stream(Device &device) : device_(device) {
    const VkCommandPoolCreateInfo about_pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                             .flags =
                                                 VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                             .queueFamilyIndex = device.queue_family};
    check(vkCreateCommandPool(device.handle, &about_pool, nullptr, &pool_));
    const VkCommandBufferAllocateInfo about_commands{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool_,
        .commandBufferCount = 1};
    const VkFenceCreateInfo about_fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    for (Slot &slot : slots_) {
        check(vkAllocateCommandBuffers(device.handle, &about_commands, &slot.commands));
        check(vkCreateFence(device.handle, &about_fence, nullptr, &slot.fence));
    }
    tacker_ = std::jthread([this](const std::stop_token &stop) { tack_as_fences_pass(stop); });
}

Stream::~Stream() {
    finish();
    for (const Slot &slot : slots_) {
        vkDestroyFence(device_.handle, slot.fence, nullptr);
    }
    vkDestroyCommandPool(device_.handle, pool_, nullptr);
}

VkCommandBuffer Stream::begin() {
    wait_until_in_flight(slots_.size() - 1);
    VkCommandBuffer commands = slots_[submitted_ % slots_.size()].commands;
    const VkCommandBufferBeginInfo about{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                         .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    check(vkBeginCommandBuffer(commands, &about));
    return commands;
}

void Stream::submit(ttt::lease lease) {
    Slot &slot = slots_[submitted_ % slots_.size()];
    // A lease orders the host's threads. The device's caches still need a barrier.
    const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                  .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                  .dstAccessMask =
                                      VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    vkCmdPipelineBarrier(slot.commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                         VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                         &barrier, 0, nullptr, 0, nullptr);
    check(vkEndCommandBuffer(slot.commands));
    check(vkResetFences(device_.handle, 1, &slot.fence));
    device_.submit(slot.commands, slot.fence);
    slot.lease = std::move(lease);
    const std::scoped_lock lock(mutex_);
    submitted_++;
    changed_.notify_all();
}

void Stream::finish() {
    wait_until_in_flight(0);
}

void Stream::wait_until_in_flight(std::size_t most) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return submitted_ - completed_ <= most; });
}

void Stream::tack_as_fences_pass(const std::stop_token &stop) {
    // A device that takes longer has hung.
    constexpr std::chrono::nanoseconds patience = std::chrono::minutes(5);
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return completed_ < submitted_; })) {
        Slot &slot = slots_[completed_ % slots_.size()];
        lock.unlock();
        check(vkWaitForFences(device_.handle, 1, &slot.fence, VK_TRUE, patience.count()));
        slot.lease.tack();
        lock.lock();
        completed_++;
        changed_.notify_all();
    }
}
