//! When a worker whose provider has turned it away tries again, and on which model. It keeps no clock.

use crate::spec::AtLimits;
use cwctl_agents::ProviderError;
use cwctl_protocol::{pause::PauseKind, status::FailureClass};
use jiff::{SignedDuration, Timestamp};

const FIRST_DELAY: SignedDuration = SignedDuration::from_secs(2);
const LONGEST_DELAY: SignedDuration = SignedDuration::from_mins(5);
/// For a usage limit that gives no time of its reset.
const UNKNOWN_RESET: SignedDuration = SignedDuration::from_mins(15);
/// A delay is longer by up to this share, so that workers do not all come back at once.
const JITTER: f64 = 0.25;
const PATIENCE: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    Requested,
    Fallback,
}

/// The next try.
#[derive(Debug, PartialEq)]
pub struct NextTry {
    pub model: Model,
    /// It may have passed.
    pub time: Timestamp,
    /// What has just turned the worker away.
    pub cause: PauseKind,
}

/// How one model has fared since the worker's last progress.
#[derive(Clone, Copy)]
struct Standing {
    refusals: u32,
    /// None if it is not to be tried again.
    open_at: Option<Timestamp>,
}

pub struct Backoff {
    resumes_at_reset: bool,
    patience: SignedDuration,
    /// By [`Model`].
    standings: [Standing; 2],
    /// The first refusal since the last progress, or else the reset that the user chose to wait for.
    stuck_since: Option<Timestamp>,
}

impl Backoff {
    pub fn new(terms: &AtLimits) -> Self {
        let standing =
            |is_open: bool| Standing { refusals: 0, open_at: is_open.then_some(Timestamp::MIN) };
        Self {
            resumes_at_reset: terms.resumes_at_reset,
            patience: terms.patience_seconds.map_or(PATIENCE, SignedDuration::from_secs_f64),
            standings: [standing(true), standing(terms.fallback.is_some())],
            stuck_since: None,
        }
    }

    pub fn note_progress(&mut self, model: Model) {
        self.standings[model as usize].refusals = 0;
        self.stuck_since = None;
    }

    /// None if waiting would not help, or the user has not allowed it. `chance` is from 0 to 1.
    pub fn after(
        &mut self,
        model: Model,
        error: &ProviderError,
        now: Timestamp,
        chance: f64,
    ) -> Option<NextTry> {
        let cause = match error.class? {
            FailureClass::RateLimit => PauseKind::RateLimit,
            FailureClass::Overload => PauseKind::Overload,
            FailureClass::UsageLimit => PauseKind::UsageLimit,
            _ => return None,
        };
        let standing = &mut self.standings[model as usize];
        let doubled = FIRST_DELAY.saturating_mul(1 << standing.refusals.min(10));
        let own_delay = doubled.mul_f64(1.0 + JITTER * chance).min(LONGEST_DELAY);
        standing.refusals += 1;
        let reset = error.resets_at.filter(|&reset| reset > now);
        let delay = match (cause, reset, error.retry_after()) {
            (PauseKind::UsageLimit, Some(reset), _) => {
                now.duration_until(reset) + FIRST_DELAY.mul_f64(chance)
            }
            (PauseKind::UsageLimit, ..) if error.resets_at.is_none() => UNKNOWN_RESET,
            // A provider that keeps asking for a moment's pause is not hammered.
            (_, _, Some(asked)) if standing.refusals > 3 => asked.max(own_delay),
            (_, _, Some(asked)) => {
                asked.max(FIRST_DELAY / 2) + FIRST_DELAY.mul_f64(JITTER * chance)
            }
            _ => own_delay,
        };
        let may_wait = cause != PauseKind::UsageLimit || self.resumes_at_reset;
        standing.open_at = now.checked_add(delay).ok().filter(|_| may_wait);
        let opening =
            |model: Model| Some((self.standings[model as usize].open_at?.max(now), model));
        let (time, model) = [Model::Requested, Model::Fallback]
            .into_iter()
            .filter_map(opening)
            .min_by_key(|next| next.0)?;
        let awaited_reset = reset.filter(|&reset| reset <= time);
        self.stuck_since = awaited_reset.or(self.stuck_since).or(Some(now));
        Some(NextTry { model, time, cause })
    }

    /// When the user is to be told that the worker gets nowhere.
    pub fn end_of_patience(&self) -> Option<Timestamp> {
        self.stuck_since?.checked_add(self.patience).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::{Model::*, *};

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn refusal(said: &str) -> ProviderError {
        ProviderError::from_words(said.to_owned())
    }

    fn usage_limit() -> ProviderError {
        refusal(r#"429 usage_limit_reached "resets_at":1800003600"#)
    }

    /// The model, and the milliseconds until its try.
    fn next(
        backoff: &mut Backoff,
        model: Model,
        error: &ProviderError,
        chance: f64,
    ) -> Option<(Model, i128)> {
        backoff
            .after(model, error, NOW, chance)
            .map(|next| (next.model, NOW.duration_until(next.time).as_millis()))
    }

    #[test]
    fn the_delay_doubles_up_to_its_cap_and_progress_resets_it() {
        let mut backoff = Backoff::new(&AtLimits::default());
        let delays = [(); 40]
            .map(|()| next(&mut backoff, Requested, &refusal("529 Busy"), 0.0).unwrap().1 / 1000);
        assert_eq!(delays[..10], [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
        assert_eq!((delays[39], backoff.end_of_patience()), (300, Some(NOW + PATIENCE)));
        backoff.note_progress(Requested);
        assert_eq!(backoff.end_of_patience(), None);
        assert_eq!(next(&mut backoff, Requested, &refusal("429"), 1.0), Some((Requested, 2500)));
    }

    #[test]
    fn the_providers_own_time_holds_even_past_the_cap() {
        let error = refusal("429 Please try again in 20m.");
        assert_eq!(
            next(&mut Backoff::new(&AtLimits::default()), Requested, &error, 0.0),
            Some((Requested, 1_200_000))
        );
    }

    #[test]
    fn only_a_limit_is_waited_for_and_a_usage_limit_only_by_choice() {
        for error in [refusal("401"), refusal("402"), refusal("500"), usage_limit()] {
            assert_eq!(next(&mut Backoff::new(&AtLimits::default()), Requested, &error, 0.0), None);
        }
        let mut backoff = Backoff::new(&AtLimits { resumes_at_reset: true, ..AtLimits::default() });
        assert_eq!(
            next(&mut backoff, Requested, &usage_limit(), 0.0),
            Some((Requested, 3_600_000))
        );
        assert_eq!(backoff.end_of_patience(), Some(NOW + SignedDuration::from_hours(1) + PATIENCE));
    }

    #[test]
    fn a_fallback_takes_over_at_once_and_never_leads_into_the_next_window_unasked() {
        let terms = AtLimits { fallback: Some(Default::default()), ..AtLimits::default() };
        let mut backoff = Backoff::new(&terms);
        assert_eq!(next(&mut backoff, Requested, &refusal("429"), 0.0), Some((Fallback, 0)));
        assert_eq!(next(&mut backoff, Fallback, &refusal("429"), 1.0), Some((Requested, 2000)));
        assert_eq!(next(&mut backoff, Requested, &usage_limit(), 0.0), Some((Fallback, 2500)));
        assert_eq!(
            next(&mut backoff, Fallback, &refusal("429 try again in 2h"), 0.0),
            Some((Fallback, 7_200_000))
        );
        assert_eq!(next(&mut backoff, Fallback, &usage_limit(), 0.0), None);
    }
}
