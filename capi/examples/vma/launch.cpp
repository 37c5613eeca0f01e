#include "launch.hpp"

#include "stream.hpp"

#include <random>

namespace {

// Returns what `attempt` gives, unless that is refused. Then it times `wait`.
auto without_stall_or(Launches &launches, auto attempt, auto wait) {
    if (auto at_once = attempt()) {
        return at_once;
    }
    const auto began = Clock::now();
    auto waited = wait();
    launches.stalls.push_back(Clock::now() - began);
    return waited;
}

// Checks `input`, and checks and rewrites `output`.
void launch(Heap &heap, Stream &stream, const Buffer &input, Buffer &output, Launches &launches) {
    VkCommandBuffer commands = stream.begin();
    const auto record = [&](VkDeviceAddress input_address, VkDeviceAddress output_address) {
        heap.record_kernel(commands, input, input_address, input.seed);
        heap.record_kernel(commands, output, output_address, output.seed + 1);
        output.seed++;
    };
    launches.count++;

    if (heap.recipe == Recipe::wait || heap.recipe == Recipe::skip) {
        const std::array keys{input.key, output.key};
        ttt::lease lease = *without_stall_or(
            launches, [&] { return heap.table.try_lease(keys); },
            [&] { return heap.table.lease(keys); });
        record(lease.place(0), lease.place(1));
        stream.submit(std::move(lease));
        return;
    }

    // Under Recipe::none, no pass takes this lock.
    const auto lock = without_stall_or(
        launches, [&] { return std::shared_lock(heap.all_work, std::try_to_lock); },
        [&] { return std::shared_lock(heap.all_work); });
    record(heap.table.peek(input.key).value(), heap.table.peek(output.key).value());
    stream.submit();
}

} // namespace

Launches launch_until(const std::stop_token &stop, Heap &heap, unsigned index, std::latch &warm) {
    // The buffers are dealt into hands: one that each launcher writes, and one that all of them
    // read.
    constexpr unsigned hands = launchers + 1;
    std::mt19937 random(index);
    const auto any_of = [&](unsigned hand) -> Buffer & {
        return heap.buffers[(random() % (heap.buffers.size() / hands) * hands) + hand];
    };
    Stream stream(heap.device);
    Launches launches;
    const auto launch_one = [&] {
        launch(heap, stream, any_of(launchers), any_of(index), launches);
    };

    // Enough to fill the stream.
    for (int round = 0; round < 16; round++) {
        launch_one();
    }
    warm.arrive_and_wait();
    launches = {};
    while (!stop.stop_requested()) {
        launch_one();
    }
    return launches;
}
