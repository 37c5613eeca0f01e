//! A moving allocator built on `ticktacktoe`.
