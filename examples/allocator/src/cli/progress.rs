//! Progress on standard error, if that is a terminal. It is erased when it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The bar's length: a step is finer than a terminal's column.
const STEPS: u64 = 1000;

/// Often enough that the clock shows life while one large copy holds the bar still.
const REDRAW: Duration = Duration::from_millis(200);

/// For work whose length is not known.
pub fn spinner(doing: &'static str) -> ProgressBar {
    start(doing, "{msg} {spinner} {elapsed}")
}

/// Gives a function that takes the share of the work that is done.
pub fn bar(doing: &'static str) -> impl Fn(f64) {
    let bar = start(doing, "{msg} {wide_bar} {percent:>3}% {elapsed}");
    move |share| bar.set_position((share * STEPS as f64) as u64)
}

fn start(doing: &'static str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(STEPS)
        .with_style(style)
        .with_message(doing);
    if !bar.is_hidden() {
        bar.enable_steady_tick(REDRAW);
    }
    bar.with_finish(ProgressFinish::AndClear)
}
