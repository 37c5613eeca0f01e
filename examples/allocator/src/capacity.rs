//! How large an arena to use.

use std::str::FromStr;

use bytesize::ByteSize;

/// The size of an arena. It parses from `1048576`, `64MiB` or `1.5x`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Capacity {
    /// This many bytes.
    Bytes(u64),
    /// This multiple of a trace's peak live bytes.
    TimesPeak(f64),
}

impl Capacity {
    /// The size in bytes, for a trace whose peak is `peak` bytes.
    pub fn bytes(self, peak: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::TimesPeak(factor) => (peak as f64 * factor).round() as u64,
        }
    }
}

impl FromStr for Capacity {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let capacity = match text.strip_suffix(['x', 'X']) {
            Some(factor) => (factor.parse().ok())
                .filter(|factor: &f64| factor.is_finite() && *factor > 0.0)
                .map(Self::TimesPeak),
            // `1.5` is a multiple that lacks its `x`, not a byte and a half.
            None if text.contains('.') && text.parse::<f64>().is_ok() => None,
            None => (text.parse().ok())
                .filter(|&ByteSize(bytes)| bytes > 0)
                .map(|ByteSize(bytes)| Self::Bytes(bytes)),
        };
        capacity.ok_or(
            "expected bytes (1048576 or 64MiB) or a multiple of the peak (1.5x), greater than zero",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_units_and_multiples_parse() {
        let bytes = |text: &str| text.parse::<Capacity>().map(|it| it.bytes(1000)).ok();
        assert_eq!(bytes("4096"), Some(4096));
        assert_eq!(bytes("64MiB"), Some(64 << 20));
        assert_eq!(bytes("1.5 kb"), Some(1500));
        assert_eq!(bytes("1.0x"), Some(1000));
        assert_eq!(bytes("0.9X"), Some(900));
        for bad in ["", "0", "0x", "-1x", "nanx", "infx", "1.5", "-4", "lots"] {
            assert_eq!(bytes(bad), None, "{bad}");
        }
    }
}
