// Defragments AMD's Vulkan Memory Allocator while other threads launch kernels on the buffers that
// move. launch.cpp takes the leases, stream.cpp tacks them, and defragment.cpp takes the
// relocations.
//
// usage: vma_defragment [ROUNDS]

#include "defragment.hpp"
#include "launch.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <future>
#include <numeric>
#include <string_view>

namespace {

// One recipe's sums over its rounds.
struct Totals {
    const char *name;
    Recipe recipe;
    unsigned rounds = 0;
    VkDeviceSize bytes_before = 0;
    VkDeviceSize bytes_after = 0;
    Clock::duration time{};
    Moves moves;
    Launches launches;
    std::uint64_t wrong_words = 0;
};

void run_round(Device &device, Totals &totals) {
    Heap heap(device, totals.recipe, totals.rounds++);
    totals.bytes_before += heap.block_bytes();
    std::stop_source stop;
    std::latch warm(launchers + 1);
    std::array<std::future<Launches>, launchers> threads;
    for (unsigned index = 0; index < launchers; index++) {
        threads[index] = std::async(std::launch::async, [&, index] {
            return launch_until(stop.get_token(), heap, index, warm);
        });
    }

    warm.arrive_and_wait();
    const auto began = Clock::now();
    defragment(heap, totals.moves);
    totals.time += Clock::now() - began;
    stop.request_stop();

    for (auto &thread : threads) {
        const Launches launches = thread.get();
        totals.launches.count += launches.count;
        std::ranges::copy(launches.stalls, std::back_inserter(totals.launches.stalls));
    }
    totals.bytes_after += heap.block_bytes();
    totals.wrong_words += heap.count_wrong_words();
}

void print(const Totals &totals) {
    const auto mean = [&](auto sum) { return static_cast<double>(sum) / totals.rounds; };
    const auto mebibytes = [&](VkDeviceSize sum) { return mean(sum) / (1U << 20U); };
    const auto milliseconds = [](Clock::duration time) {
        return std::chrono::duration<double, std::milli>(time).count();
    };
    const auto &stalls = totals.launches.stalls;
    const double time = milliseconds(totals.time);
    const double stalled = milliseconds(std::reduce(stalls.begin(), stalls.end()));
    std::printf("| %s | %.0f of %.0f MiB | %.0f | %.0f | %.0f | %.0f ms | %.0f | %.0f | %.1f%% | "
                "%.1f ms | %" PRIu64 " |\n",
                totals.name, mebibytes(totals.bytes_before - totals.bytes_after),
                mebibytes(totals.bytes_before), mean(totals.moves.passes), mean(totals.moves.moved),
                mean(totals.moves.busy), mean(time),
                1000 * static_cast<double>(totals.launches.count) / time, mean(stalls.size()),
                100 * stalled / (launchers * time),
                stalls.empty() ? 0 : milliseconds(std::ranges::max(stalls)), totals.wrong_words);
}

bool expect(bool holds, const Totals &totals, const char *otherwise) {
    if (!holds) {
        std::fprintf(stderr, "FAILED: %s: %s\n", totals.name, otherwise);
    }
    return holds;
}

} // namespace

int main(int count, char **arguments) {
    const std::string_view word = count == 1 ? "5" : arguments[1];
    unsigned rounds = 0;
    if (count > 2 || std::from_chars(word.begin(), word.end(), rounds).ptr != word.end() ||
        rounds == 0) {
        std::fputs("usage: vma_defragment [ROUNDS], where ROUNDS is 1 or more, and 5 by default\n",
                   stderr);
        return 2;
    }

    Device device;
    std::array recipes{Totals{"Leases, waiting for busy buffers", Recipe::wait},
                       Totals{"Leases, skipping busy buffers", Recipe::skip},
                       Totals{"All work stopped for each pass", Recipe::stop}};
    // They take turns, so that a change in the machine's load falls on all of them.
    for (unsigned round = 0; round < rounds; round++) {
        for (Totals &totals : recipes) {
            run_round(device, totals);
        }
    }
    // One round nearly always shows it.
    Totals control{"Control: no gate", Recipe::none};
    while (control.wrong_words == 0 && control.rounds < 10) {
        run_round(device, control);
    }

    std::printf("%s, %u launching threads, means of %u rounds. Stalls are waits before a launch "
                "can be submitted.\n\n"
                "| Recipe | Given back | Passes | Moves | Busy | Time | Launches/s | Stalls | Time "
                "stalled | Longest stall | Wrong words |\n"
                "|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n",
                device.name.c_str(), launchers, rounds);
    bool is_right = true;
    for (const Totals &totals : recipes) {
        print(totals);
        is_right &= expect(totals.wrong_words == 0, totals, "buffers were corrupted");
        is_right &=
            expect(totals.bytes_after < totals.bytes_before, totals, "no memory was given back");
        is_right &=
            expect(totals.launches.count > 0, totals, "nothing was launched during the moves");
    }
    print(control);
    is_right &= expect(control.wrong_words > 0, control,
                       "nothing went wrong, so the other rows prove nothing");
    return is_right ? 0 : 1;
}
