//! Finding the one bit by which some bytes miss their checksum.

/// CRC-32's, with its lowest power in the highest bit.
const POLYNOMIAL: u32 = 0xEDB8_8320;
/// In longer text, other damage would too often pass for one bit.
const LONGEST_BYTES: usize = 4 << 20;

/// The place and mask of the bit whose flipping gives `bytes` the CRC-32 `checksum`, if there is one.
pub(crate) fn flipped_bit(bytes: &[u8], checksum: u32) -> Option<(usize, u8)> {
    if bytes.len() > LONGEST_BYTES {
        return None;
    }
    // What one bit does to a CRC depends only on how far it is from the end.
    let difference = crc32fast::hash(bytes) ^ checksum;
    let effects = std::iter::successors(Some(POLYNOMIAL), |it| Some((it >> 1) ^ ((it & 1) * POLYNOMIAL)));
    let from_end = effects.take(8 * bytes.len()).position(|effect| effect == difference)?;
    Some((bytes.len() - 1 - from_end / 8, 0x80 >> (from_end % 8)))
}
