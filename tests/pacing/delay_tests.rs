use std::time::Duration;

use crate::delay::Delay;
use crate::sys::{self, Call};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn draws(mut delay: Delay, count: usize) -> Vec<Duration> {
    (0..count).map(|_| delay.draw()).collect()
}

fn up_to_20_ms() -> Delay {
    Delay::uniform(ms(0)..=ms(20)).unwrap()
}

#[test]
fn a_fixed_delay_sleeps_its_duration_however_short() {
    for duration in [Duration::from_nanos(1), ms(3), Duration::from_secs(3600)] {
        assert_eq!(Delay::fixed(duration).sleep(), duration);
        assert_eq!(sys::take_calls(), [Call::Sleep(duration)]);
    }
}

#[test]
fn sleeping_lasts_the_drawn_time() {
    let mut delay = up_to_20_ms().seed(1);
    for expected in draws(delay.clone(), 100) {
        let start = sys::now();
        assert_eq!(delay.sleep(), expected);
        assert_eq!(sys::now() - start, expected);
    }
}

#[test]
fn draws_cover_the_range_evenly_and_include_both_ends() {
    let nanos = Duration::from_nanos;
    let delay = Delay::uniform(nanos(10)..=nanos(14)).unwrap().seed(2);
    let mut counts = [0; 5];
    for draw in draws(delay, 50_000) {
        counts[draw.as_nanos() as usize - 10] += 1;
    }
    // Five standard deviations are 447.
    let even = counts.iter().all(|count| (9_550..10_450).contains(count));
    assert!(even, "{counts:?}");
}

#[test]
fn the_widest_and_narrowest_ranges_work() {
    let widest = Delay::uniform(Duration::ZERO..=Duration::MAX).unwrap();
    let widest = draws(widest.seed(3), 1000);
    let upper_half = widest.iter().filter(|&&d| d > Duration::MAX / 2).count();
    assert!((420..580).contains(&upper_half), "{upper_half}");

    let mut narrowest = Delay::uniform(Duration::MAX..=Duration::MAX).unwrap();
    assert_eq!(narrowest.draw(), Duration::MAX);
}

#[test]
fn a_seed_repeats_and_no_seed_does_not() {
    let seeded = |seed| draws(up_to_20_ms().seed(seed), 20);
    assert_eq!(seeded(0), seeded(0));
    assert_ne!(seeded(0), seeded(1));
    assert_ne!(draws(up_to_20_ms(), 20), draws(up_to_20_ms(), 20));
}

#[test]
fn a_seed_gives_the_same_draws_on_every_platform() {
    // SplitMix64's first output from the seed 0.
    let first = Duration::from_nanos(0xe220_a839_7b1d_cdaf);
    let delay = Delay::uniform(Duration::ZERO..=Duration::from_nanos(u64::MAX)).unwrap();
    assert_eq!(delay.seed(0).draw(), first);
}

#[test]
fn a_draw_below_the_floor_is_skipped_and_the_others_are_unchanged() {
    let plain = draws(up_to_20_ms().seed(4), 200);
    let kept: Vec<_> = plain.into_iter().filter(|&d| d >= ms(10)).collect();
    assert!((50..150).contains(&kept.len()));

    let mut delay = up_to_20_ms().seed(4).floor(ms(10));
    let slept: Duration = (0..200).map(|_| delay.sleep()).sum();
    assert_eq!(slept, kept.iter().sum());
    let calls: Vec<_> = kept.into_iter().map(Call::Sleep).collect();
    assert_eq!(sys::take_calls(), calls);
}

#[test]
fn a_draw_at_the_floor_is_kept() {
    assert_eq!(Delay::fixed(ms(10)).floor(ms(10)).draw(), ms(10));
    assert_eq!(Delay::fixed(ms(9)).floor(ms(10)).draw(), ms(0));
}

#[test]
fn a_reversed_range_is_an_error_that_names_its_ends() {
    let error = Delay::uniform(ms(7)..=ms(5)).unwrap_err().to_string();
    assert!(error.contains("7ms..=5ms is reversed"), "{error}");
}
