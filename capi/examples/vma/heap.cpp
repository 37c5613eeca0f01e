#include "heap.hpp"

#include "stream.hpp"

#include <random>
#include <utility>
#include <vector>

namespace {

// About 140 MiB in 18 blocks, of which a third stays in use.
constexpr VkDeviceSize block_size = 8 << 20;
constexpr int allocations = 2048;
constexpr unsigned one_kept_in = 3;
constexpr std::uint32_t least_words = 1 << 10;
constexpr std::uint32_t most_words = 1 << 15;

constexpr VkDeviceSize word_size = sizeof(std::uint32_t);

// What VMA has freed of the control's heap. Its callback has no argument for this.
std::vector<VkDeviceMemory> kept_blocks;

std::uint32_t pattern(std::uint32_t seed, std::uint32_t index) {
    return (seed * 0x9E3779B1U) + (index * 0x85EBCA6BU);
}

VkBufferCreateInfo describe(std::uint32_t words) {
    return {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
            .size = words * word_size,
            .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                     VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                     VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
}

} // namespace

Heap::Heap(Device &on_device, Recipe by_recipe, unsigned layout)
    : device(on_device), recipe(by_recipe) {
    create_allocator();
    fragment(layout);

    Stream stream(device);
    VkCommandBuffer commands = stream.begin();
    // Far enough apart that launches never take one buffer's seed to another's.
    std::uint32_t seed = 0;
    for (Buffer &buffer : buffers) {
        seed += 1U << 20U;
        const VkDeviceAddress address = device.address_of(buffer.handle);
        buffer.key = table.insert(address);
        vmaSetAllocationUserData(allocator, buffer.allocation, &buffer);
        record_kernel(commands, buffer, address, seed);
        buffer.seed = seed;
    }
    stream.submit();
}

Heap::~Heap() {
    for (const Buffer &buffer : buffers) {
        vmaDestroyBuffer(allocator, buffer.handle, buffer.allocation);
    }
    vmaDestroyBuffer(allocator, readback_.handle, readback_.allocation);
    vmaDestroyPool(allocator, pool);
    vmaDestroyAllocator(allocator);
    for (VkDeviceMemory block : std::exchange(kept_blocks, {})) {
        vkFreeMemory(device.handle, block, nullptr);
    }
}

void Heap::create_allocator() {
    VmaVulkanFunctions functions{.vkGetInstanceProcAddr = vkGetInstanceProcAddr,
                                 .vkGetDeviceProcAddr = vkGetDeviceProcAddr};
    if (recipe == Recipe::none) {
        // The control's kernels use stale addresses. Keeping its blocks turns a crash into wrong
        // bytes.
        functions.vkFreeMemory = [](VkDevice, VkDeviceMemory block, const VkAllocationCallbacks *) {
            kept_blocks.push_back(block);
        };
    }
    const VmaAllocatorCreateInfo about{.flags = VMA_ALLOCATOR_CREATE_BUFFER_DEVICE_ADDRESS_BIT,
                                       .physicalDevice = device.physical,
                                       .device = device.handle,
                                       .pVulkanFunctions = &functions,
                                       .instance = device.instance,
                                       .vulkanApiVersion = VK_API_VERSION_1_2};
    check(vmaCreateAllocator(&about, &allocator));

    const VkBufferCreateInfo largest = describe(1 + most_words);
    const VmaAllocationCreateInfo on_device{.usage = VMA_MEMORY_USAGE_AUTO_PREFER_DEVICE};
    VmaPoolCreateInfo about_pool{.blockSize = block_size};
    check(vmaFindMemoryTypeIndexForBufferInfo(allocator, &largest, &on_device,
                                              &about_pool.memoryTypeIndex));
    check(vmaCreatePool(allocator, &about_pool, &pool));

    const VmaAllocationCreateInfo on_host{.flags = VMA_ALLOCATION_CREATE_DEDICATED_MEMORY_BIT |
                                                   VMA_ALLOCATION_CREATE_MAPPED_BIT |
                                                   VMA_ALLOCATION_CREATE_HOST_ACCESS_RANDOM_BIT,
                                          .usage = VMA_MEMORY_USAGE_AUTO,
                                          .requiredFlags = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT};
    VmaAllocationInfo where;
    check(vmaCreateBuffer(allocator, &largest, &on_host, &readback_.handle, &readback_.allocation,
                          &where));
    mapped_ = static_cast<std::uint32_t *>(where.pMappedData);
    mapped_[0] = 0;
    wrong_ = device.address_of(readback_.handle);
}

void Heap::fragment(unsigned layout) {
    std::mt19937 random(layout);
    std::vector<Buffer> all(allocations);
    for (Buffer &buffer : all) {
        buffer.words = std::uniform_int_distribution(least_words, most_words)(random);
        const VkBufferCreateInfo about = describe(buffer.words);
        const VmaAllocationCreateInfo in_pool{.pool = pool};
        check(vmaCreateBuffer(allocator, &about, &in_pool, &buffer.handle, &buffer.allocation,
                              nullptr));
    }
    for (const Buffer &buffer : all) {
        if (random() % one_kept_in == 0) {
            buffers.push_back(buffer);
        } else {
            vmaDestroyBuffer(allocator, buffer.handle, buffer.allocation);
        }
    }
}

VkBuffer Heap::create_twin(const Buffer &buffer, VmaAllocation allocation) const {
    const VkBufferCreateInfo about = describe(buffer.words);
    VkBuffer twin{};
    check(vmaCreateAliasingBuffer(allocator, allocation, &about, &twin));
    return twin;
}

void Heap::record_kernel(VkCommandBuffer commands, const Buffer &buffer, VkDeviceAddress address,
                         std::uint32_t next_seed) const {
    device.record_kernel(commands, {address, buffer.words, buffer.seed, next_seed, wrong_});
}

VkDeviceSize Heap::block_bytes() const {
    VmaStatistics statistics;
    vmaGetPoolStatistics(allocator, pool, &statistics);
    return statistics.blockBytes;
}

std::uint64_t Heap::count_wrong_words() const {
    Stream stream(device);
    std::uint64_t wrong = mapped_[0];
    for (const Buffer &buffer : buffers) {
        const VkBufferCopy all{.dstOffset = word_size, .size = buffer.words * word_size};
        vkCmdCopyBuffer(stream.begin(), buffer.handle, readback_.handle, 1, &all);
        stream.submit();
        stream.finish();
        for (std::uint32_t index = 0; index < buffer.words; index++) {
            wrong += mapped_[1 + index] == pattern(buffer.seed, index) ? 0U : 1U;
        }
    }
    return wrong;
}
