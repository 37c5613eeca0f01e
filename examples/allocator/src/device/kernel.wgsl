// Checks and rewrites one operand. The pattern is that of pattern.rs.

struct Operand {
    // A binding must start on a coarser boundary than a buffer, so it may start some words early.
    skip: u32,
    words: u32,
    check: u32,
    expected: u32,
    written: u32,
    step: u32,
}

var<immediate> operand: Operand;
@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@group(0) @binding(1) var<storage, read_write> wrong_words: atomic<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    for (var i = id.x; i < operand.words; i += groups.x * 64) {
        let ramp = i * operand.step;
        if operand.check != 0 && data[operand.skip + i] != operand.expected + ramp {
            atomicAdd(&wrong_words, 1u);
        }
        data[operand.skip + i] = operand.written + ramp;
    }
}
