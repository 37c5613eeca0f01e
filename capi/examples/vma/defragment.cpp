#include "defragment.hpp"

#include "stream.hpp"

#include <map>
#include <span>
#include <vector>

namespace {

// A pass copies about 2 MiB, so that no recipe stalls a launch for long.
constexpr std::uint32_t moves_per_pass = 32;
// After one skip, VMA leaves that buffer's whole block until defragmentation begins again. This
// many beginnings bound the work on buffers that are always busy.
constexpr int most_sweeps = 10;

// The moves that VMA asks for at once. Each is skipped unless it is carried out.
class Pass {
public:
    Pass(Heap &heap, std::span<VmaDefragmentationMove> asked) : heap_(heap) {
        for (VmaDefragmentationMove &move : asked) {
            VmaAllocationInfo source;
            vmaGetAllocationInfo(heap.allocator, move.srcAllocation, &source);
            auto *buffer = static_cast<Buffer *>(source.pUserData);
            move.operation = VMA_DEFRAGMENTATION_MOVE_OPERATION_IGNORE;
            left_[buffer->key] = {buffer, &move};
        }
    }

    [[nodiscard]] std::vector<ttt::key> keys_left() const {
        std::vector<ttt::key> keys;
        keys.reserve(left_.size());
        for (const auto &[key, job] : left_) {
            keys.push_back(key);
        }
        return keys;
    }

    // Copies the buffers of `moving`, and lets launches have them at their new addresses.
    void carry_out(ttt::relocation moving, Stream &stream) {
        if (moving.size() == 0) {
            return;
        }
        VkCommandBuffer commands = stream.begin();
        std::vector<VkBuffer> twins;
        for (std::size_t index = 0; index < moving.size(); index++) {
            const auto [buffer, move] = left_.at(moving.key(index));
            twins.push_back(heap_.create_twin(*buffer, move->dstTmpAllocation));
            const VkBufferCopy all{.size = buffer->words * sizeof(std::uint32_t)};
            vkCmdCopyBuffer(commands, buffer->handle, twins.back(), 1, &all);
        }
        stream.submit();
        stream.finish();
        for (std::size_t index = 0; index < moving.size(); index++) {
            const auto [buffer, move] = left_.extract(moving.key(index)).mapped();
            moving.commit(index, heap_.device.address_of(twins[index]));
            vkDestroyBuffer(heap_.device.handle, std::exchange(buffer->handle, twins[index]),
                            nullptr);
            move->operation = VMA_DEFRAGMENTATION_MOVE_OPERATION_COPY;
        }
    }

private:
    struct Job {
        Buffer *buffer;
        VmaDefragmentationMove *move;
    };

    Heap &heap_;
    std::map<ttt::key, Job> left_;
};

// Returns how many moves it skipped.
std::size_t run_pass(Heap &heap, std::span<VmaDefragmentationMove> asked, Stream &stream,
                     Moves &moves) {
    Pass pass(heap, asked);
    std::unique_lock stopped(heap.all_work, std::defer_lock);
    if (heap.recipe == Recipe::stop) {
        stopped.lock();
        heap.device.wait_idle();
    }
    // Under the recipes that take no leases, every buffer looks idle.
    pass.carry_out(heap.table.relocate_idle(pass.keys_left()), stream);
    moves.busy += pass.keys_left().size();
    if (heap.recipe == Recipe::wait) {
        pass.carry_out(*heap.table.relocate(pass.keys_left()), stream);
    }
    const std::size_t skipped = pass.keys_left().size();
    moves.passes++;
    moves.moved += asked.size() - skipped;
    return skipped;
}

// Runs passes until VMA has no more, and returns how many moves they skipped.
std::size_t sweep(Heap &heap, Stream &stream, Moves &moves) {
    const VmaDefragmentationInfo about{.flags = VMA_DEFRAGMENTATION_FLAG_ALGORITHM_FAST_BIT,
                                       .pool = heap.pool,
                                       .maxAllocationsPerPass = moves_per_pass};
    VmaDefragmentationContext context{};
    check(vmaBeginDefragmentation(heap.allocator, &about, &context));
    std::size_t skipped = 0;
    VkResult result = VK_INCOMPLETE;
    while (result == VK_INCOMPLETE) {
        VmaDefragmentationPassMoveInfo pass;
        result = vmaBeginDefragmentationPass(heap.allocator, context, &pass);
        if (result == VK_INCOMPLETE) {
            skipped += run_pass(heap, {pass.pMoves, pass.moveCount}, stream, moves);
            // This frees the old places, and gives empty blocks back to the device.
            result = vmaEndDefragmentationPass(heap.allocator, context, &pass);
        }
    }
    check(result);
    vmaEndDefragmentation(heap.allocator, context, nullptr);
    return skipped;
}

} // namespace

void defragment(Heap &heap, Moves &moves) {
    Stream stream(heap.device);
    for (int sweeps = 0; sweeps < most_sweeps; sweeps++) {
        if (sweep(heap, stream, moves) == 0) {
            return;
        }
    }
}
