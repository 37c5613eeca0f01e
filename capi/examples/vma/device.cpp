#include "device.hpp"

#include <cstdio>
#include <cstdlib>
#include <kernel.h>
#include <vector>

void check(VkResult result, std::source_location where) {
    if (result != VK_SUCCESS) {
        std::fprintf(stderr, "%s:%u: Vulkan gave VkResult %d\n", where.file_name(), where.line(),
                     result);
        std::_Exit(EXIT_FAILURE);
    }
}

Device::Device() {
    const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                        .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo about_instance{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                              .pApplicationInfo = &application};
    // With no driver at all, there is no instance and no device.
    if (vkCreateInstance(&about_instance, nullptr, &instance) == VK_SUCCESS) {
        choose_device();
    }
    if (physical == VK_NULL_HANDLE) {
        std::fputs("No Vulkan 1.2 device with buffer addresses was found. Mesa has one in "
                   "software: on Debian, install mesa-vulkan-drivers.\n",
                   stderr);
        std::_Exit(EXIT_FAILURE);
    }

    const float priority = 1;
    const VkDeviceQueueCreateInfo about_queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                              .queueFamilyIndex = queue_family,
                                              .queueCount = 1,
                                              .pQueuePriorities = &priority};
    const VkPhysicalDeviceVulkan12Features features{
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .bufferDeviceAddress = VK_TRUE};
    const VkDeviceCreateInfo about_device{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                          .pNext = &features,
                                          .queueCreateInfoCount = 1,
                                          .pQueueCreateInfos = &about_queue};
    check(vkCreateDevice(physical, &about_device, nullptr, &handle));
    vkGetDeviceQueue(handle, queue_family, 0, &queue_);
    create_kernel();
}

Device::~Device() {
    vkDestroyPipeline(handle, kernel_, nullptr);
    vkDestroyPipelineLayout(handle, layout_, nullptr);
    vkDestroyDevice(handle, nullptr);
    vkDestroyInstance(instance, nullptr);
}

void Device::choose_device() {
    std::uint32_t count = 0;
    if (vkEnumeratePhysicalDevices(instance, &count, nullptr) != VK_SUCCESS) {
        return;
    }
    std::vector<VkPhysicalDevice> candidates(count);
    check(vkEnumeratePhysicalDevices(instance, &count, candidates.data()));
    for (VkPhysicalDevice candidate : candidates) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(candidate, &properties);
        if (properties.apiVersion < VK_API_VERSION_1_2) {
            continue;
        }
        VkPhysicalDeviceVulkan12Features features{
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
        VkPhysicalDeviceFeatures2 all{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                      .pNext = &features};
        vkGetPhysicalDeviceFeatures2(candidate, &all);
        vkGetPhysicalDeviceQueueFamilyProperties(candidate, &count, nullptr);
        std::vector<VkQueueFamilyProperties> families(count);
        vkGetPhysicalDeviceQueueFamilyProperties(candidate, &count, families.data());
        for (queue_family = 0; queue_family < count; queue_family++) {
            if (features.bufferDeviceAddress == VK_TRUE &&
                (families[queue_family].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) {
                physical = candidate;
                name = properties.deviceName;
                return;
            }
        }
    }
}

void Device::create_kernel() {
    const VkPushConstantRange arguments{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Operand)};
    const VkPipelineLayoutCreateInfo about_layout{.sType =
                                                      VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                                  .pushConstantRangeCount = 1,
                                                  .pPushConstantRanges = &arguments};
    check(vkCreatePipelineLayout(handle, &about_layout, nullptr, &layout_));

    const VkShaderModuleCreateInfo about_code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                              .codeSize = sizeof kernel_code,
                                              .pCode = kernel_code};
    VkShaderModule code{};
    check(vkCreateShaderModule(handle, &about_code, nullptr, &code));
    const VkComputePipelineCreateInfo about_kernel{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = code,
                  .pName = "main"},
        .layout = layout_};
    check(vkCreateComputePipelines(handle, VK_NULL_HANDLE, 1, &about_kernel, nullptr, &kernel_));
    vkDestroyShaderModule(handle, code, nullptr);
}

void Device::record_kernel(VkCommandBuffer commands, const Operand &operand) const {
    // The kernel's local_size_x.
    constexpr std::uint32_t group = 64;
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel_);
    vkCmdPushConstants(commands, layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof operand, &operand);
    vkCmdDispatch(commands, (operand.words + group - 1) / group, 1, 1);
}

void Device::submit(VkCommandBuffer commands, VkFence fence) {
    const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &commands};
    const std::scoped_lock lock(queue_mutex_);
    check(vkQueueSubmit(queue_, 1, &work, fence));
}

void Device::wait_idle() {
    const std::scoped_lock lock(queue_mutex_);
    check(vkDeviceWaitIdle(handle));
}

VkDeviceAddress Device::address_of(VkBuffer buffer) const {
    const VkBufferDeviceAddressInfo about{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                          .buffer = buffer};
    return vkGetBufferDeviceAddress(handle, &about);
}
