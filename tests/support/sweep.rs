//! A sweep tries a seeded sample of its cases, or all of them if `CWCTL_TEST_SWEEP` is `all`.

/// The mean distance between the crash points of a sample.
const SAMPLE_STRIDE: usize = 12;

fn is_whole() -> bool {
    std::env::var("CWCTL_TEST_SWEEP").is_ok_and(|value| value == "all")
}

/// Tries crash points in rising order until nothing dies at one, and returns that point.
pub fn sweep(dies_at: impl Fn(&usize) -> bool) -> usize {
    let mut random = fastrand::Rng::with_seed(1);
    let mut point = 0;
    loop {
        point += if is_whole() { 1 } else { random.usize(1..2 * SAMPLE_STRIDE) };
        if !dies_at(&point) {
            return point;
        }
    }
}

/// The cases to try, of which a sample has `size`.
pub fn sample<T>(size: usize, cases: impl IntoIterator<Item = T>) -> Vec<T> {
    match is_whole() {
        true => Vec::from_iter(cases),
        false => fastrand::Rng::with_seed(1).choose_multiple(cases, size),
    }
}
