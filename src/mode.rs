//! The two ways to hold a gate.

/// How a gate is held, or asked for.
///
/// ```
/// use ticktacktoe::Mode;
///
/// assert_eq!(Mode::Tick.max(Mode::Toe), Mode::Toe, "a toe is the stronger");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Mode {
    /// Shared: the buffer is in use and stays where it is.
    Tick,
    /// Exclusive: the buffer may be moved or freed.
    Toe,
}
