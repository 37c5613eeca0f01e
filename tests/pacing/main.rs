//! The shipped source of `Delay` and `Throttle`, run on an injected clock.

#[path = "../../src/wait/delay.rs"]
mod delay;
#[path = "../../src/wait/group.rs"]
mod group;
#[path = "../../src/wait/throttle.rs"]
mod throttle;

mod delay_tests;
mod sys;
mod throttle_tests;
