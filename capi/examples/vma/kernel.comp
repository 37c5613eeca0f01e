// Checks every word of a buffer against one pattern, and writes another. `Operand` in device.hpp is
// the host's side of the arguments, and `pattern` in heap.cpp is the same function as here.
#version 460
#extension GL_EXT_buffer_reference : require

layout(local_size_x = 64) in;

layout(buffer_reference, std430, buffer_reference_align = 4) buffer Words {
    uint at[];
};

layout(push_constant) uniform Arguments {
    Words words;
    uint count;
    uint seed;
    uint next_seed;
    Words wrong;
};

uint pattern(uint of_seed, uint index) {
    return of_seed * 0x9E3779B1u + index * 0x85EBCA6Bu;
}

void main() {
    const uint index = gl_GlobalInvocationID.x;
    if (index >= count) {
        return;
    }
    if (seed != 0 && words.at[index] != pattern(seed, index)) {
        atomicAdd(wrong.at[0], 1);
    }
    if (next_seed != seed) {
        words.at[index] = pattern(next_seed, index);
    }
}
