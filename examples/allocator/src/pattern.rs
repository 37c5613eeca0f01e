//! The bytes that a buffer should hold.
//!
//! Word `i` is `key + i * STEP`, little-endian, and the key depends on the buffer and on how often
//! it has been launched. So a check sees bytes that are shifted, stale or another buffer's. The GPU
//! kernels in `device/` compute the same words.

/// Odd, so that no two of 2^32 consecutive words are equal, and large, so that all four bytes change.
pub(crate) const STEP: u32 = 0x9E37_79B1;

/// The key that launch number `launch` leaves in buffer `id`.
pub(crate) fn key(id: u64, launch: u64) -> u32 {
    fastrand::Rng::with_seed(id.rotate_left(32) ^ launch).u32(..)
}

/// Rewrites `bytes`, which begin `position` bytes into their buffer, with the key `write`. Returns
/// how many words did not match the key `expect` before.
pub(crate) fn check_and_rewrite(bytes: &mut [u8], position: u64, expect: u32, write: u32) -> u64 {
    let cut = (position % 4) as usize;
    let (head, rest) = bytes.split_at_mut(((4 - cut) % 4).min(bytes.len()));
    let (words, tail) = rest.as_chunks_mut::<4>();

    let partial_word = |part: &mut [u8], ramp: u32, skip: usize| {
        let range = skip..skip + part.len();
        let wrong = *part != expect.wrapping_add(ramp).to_le_bytes()[range.clone()];
        part.copy_from_slice(&write.wrapping_add(ramp).to_le_bytes()[range]);
        u32::from(wrong)
    };
    let ramp_at = |word: u64| (word as u32).wrapping_mul(STEP);

    // A 32-bit count lets the loop vectorise. Callers pass a page at a time.
    let mut wrong = partial_word(head, ramp_at(position / 4), cut);
    let mut ramp = ramp_at(position.div_ceil(4));
    for word in words {
        wrong += u32::from(u32::from_le_bytes(*word) != expect.wrapping_add(ramp));
        *word = write.wrapping_add(ramp).to_le_bytes();
        ramp = ramp.wrapping_add(STEP);
    }
    u64::from(wrong + partial_word(tail, ramp, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(key: u32) -> [u8; 23] {
        let mut bytes = [0; 23];
        check_and_rewrite(&mut bytes, 0, 0, key);
        bytes
    }

    #[test]
    fn any_cut_gives_the_same_bytes() {
        for start in 0..=23 {
            for end in start..=23 {
                let mut bytes = filled(1);
                for part in [0..start, start..end, end..23] {
                    let position = part.start as u64;
                    assert_eq!(check_and_rewrite(&mut bytes[part], position, 1, 2), 0);
                }
                assert_eq!(bytes, filled(2));
            }
        }
    }

    #[test]
    fn every_wrong_byte_is_seen() {
        for index in 1..23 {
            let mut bytes = filled(1);
            bytes[index] ^= 0x10;
            assert_eq!(check_and_rewrite(&mut bytes[1..], 1, 1, 2), 1);
        }
    }

    #[test]
    fn shifted_stale_and_foreign_bytes_are_seen() {
        let ours = key(7, 3);
        assert_eq!(check_and_rewrite(&mut filled(ours)[4..20], 0, ours, 0), 4);
        for theirs in [key(7, 2), key(8, 3), key(3, 7)] {
            assert_eq!(check_and_rewrite(&mut filled(theirs), 0, ours, 0), 6);
        }
    }
}
