//! The worker's step of a command run.

use super::{
    Conclusion, Keeper,
    confinement::Confinement,
    inlet::{self, Inlet},
    mailbox::Mailbox,
    output::{LastWords, Log},
    splitter::{Line, Splitter},
    supervise::{Activity, Cause, Channel, Listener, Supervised, Wiring, supervise},
};
use crate::{folder::RunDir, spec::CommandSpec};
use cwctl_core::run::{Ending, NoticeKind};
use cwctl_protocol::{
    Error, Result,
    run::Stream,
    status::{Failure, FailureKind, Phase},
    text::{count, excerpt},
};
use regex::bytes::Regex;
use std::{ffi::OsString, path::Path};
use tokio::time::Instant;

/// Of a longer line, only the two ends are matched.
const LINE_BYTES: usize = 64 << 10;
/// So many matches may come at once, and after that one a second. The rest are only counted.
const MATCH_BURST: f64 = 100.0;

pub async fn run(
    keeper: &Keeper,
    spec: &CommandSpec,
    words: &[OsString],
    confinement: Option<&Confinement>,
) -> Conclusion {
    let failed =
        |error: Error| Ending::Failed(Failure::new(FailureKind::Spawn, error.message)).into();
    try_run(keeper, spec, words, confinement).await.unwrap_or_else(failed)
}

async fn try_run(
    keeper: &Keeper,
    spec: &CommandSpec,
    words: &[OsString],
    confinement: Option<&Confinement>,
) -> Result<Conclusion> {
    let (mut inlet, outlet) = inlet::channel();
    spec.close_stdin.then(|| inlet.close());
    let log = |stream| Log::create(RunDir(&keeper.spec.run_dir), stream);
    let stream = |stream| Ok::<_, Error>((log(stream)?, Splitter::new(LINE_BYTES)));
    let mut listener = Output {
        keeper,
        inlet,
        mailbox: Mailbox::default(),
        both: log(Stream::Transcript)?,
        streams: [stream(Stream::Stdout)?, stream(Stream::Stderr)?],
        last_words: LastWords::default(),
        matcher: spec.notify_on.as_deref().map(notify_pattern).transpose()?.map(Matcher::new),
    };
    let mut command = keeper.command(words, confinement)?;
    let wiring = Wiring::Pipes { input: outlet, listener: &mut listener };
    let process =
        supervise(keeper, Phase::Worker, &mut command, wiring).await.map_err(|cause| {
            let error = Error::io("start", Path::new(&words[0]), &cause);
            let looks_like_script = words.len() == 1 && spec.command[0].contains([' ', '|', ';']);
            let aside =
                if looks_like_script { "; there is no shell unless you pass --shell" } else { "" };
            Error::invalid(error.message + aside, "")
        })?;
    if let Some(matcher) = &mut listener.matcher {
        listener
            .streams
            .iter_mut()
            .for_each(|(_, lines)| lines.finish(|line| matcher.see(keeper, line)));
        matcher.flush(keeper);
    }
    Ok(process.conclude(ending(keeper, &process, &listener.last_words.after_colon())))
}

pub fn ending(keeper: &Keeper, process: &Supervised, last_words: &str) -> Ending {
    let failed = |kind, message: String| Ending::Failed(Failure::new(kind, message));
    let idle = keeper.spec.idle_seconds.unwrap_or_default();
    match (process.cause, process.exit.code) {
        (Some(Cause::Stop), _) => Ending::Stopped,
        (Some(Cause::Timeout), _) => Ending::TimedOut,
        (Some(Cause::Idle), _) => {
            failed(FailureKind::Idle, format!("the command printed nothing for {idle}s"))
        }
        (_, Some(0)) => Ending::Finished,
        _ => failed(
            FailureKind::ExitStatus,
            format!("the command ended with {}{last_words}", process.exit),
        ),
    }
}

struct Output<'a> {
    keeper: &'a Keeper,
    inlet: Inlet,
    mailbox: Mailbox,
    both: Log,
    /// Stdout and stderr.
    streams: [(Log, Splitter); 2],
    last_words: LastWords,
    matcher: Option<Matcher>,
}

impl Listener for Output<'_> {
    fn hear(&mut self, channel: Channel, bytes: &[u8]) -> Activity {
        let (keeper, (log, lines)) =
            (self.keeper, &mut self.streams[usize::from(channel == Channel::Stderr)]);
        for log in [log, &mut self.both] {
            log.write(bytes, &keeper.control);
        }
        if let Some(matcher) = &mut self.matcher {
            lines.feed(bytes, |_| false, |line| matcher.see(keeper, line));
        }
        self.last_words.add(bytes);
        keeper.control.progress(|seen| seen.progress.text = self.last_words.last_line());
        Activity::Working
    }

    fn heed(&mut self) -> Activity {
        while let Some((id, message)) = self.mailbox.take(self.keeper) {
            if !self.inlet.write(message.text, Some(id)) {
                self.keeper.control.receipt(id, Some("the command's stdin is closed".to_owned()));
            }
            message.eof.then(|| self.inlet.close());
        }
        Activity::Working
    }
}

struct Matcher {
    pattern: Regex,
    credit: f64,
    credited_at: Instant,
    /// How many have had no event, and the latest of them.
    unsaid: (u64, Vec<u8>),
}

impl Matcher {
    fn new(pattern: Regex) -> Self {
        Self { pattern, credit: MATCH_BURST, credited_at: Instant::now(), unsaid: <_>::default() }
    }

    fn see(&mut self, keeper: &Keeper, line: Line) {
        let parts = match line {
            Line::Whole(text) => [Some(text), None],
            Line::Overlong { head, tail, .. } => [Some(head), Some(tail)],
        };
        let Some(text) = parts.into_iter().flatten().find(|text| self.pattern.is_match(text))
        else {
            return;
        };
        self.unsaid.0 += 1;
        text.clone_into(&mut self.unsaid.1);
        let waited = std::mem::replace(&mut self.credited_at, Instant::now()).elapsed();
        self.credit = (self.credit + waited.as_secs_f64()).min(MATCH_BURST);
        if self.credit >= 1.0 {
            self.credit -= 1.0;
            self.flush(keeper);
        }
    }

    fn flush(&mut self, keeper: &Keeper) {
        let (lines, latest) = std::mem::take(&mut self.unsaid);
        let line = excerpt(&String::from_utf8_lossy(&latest), 500);
        match lines {
            0 => {}
            1 => keeper.control.notice(NoticeKind::Matched, line),
            _ => keeper.control.notice(
                NoticeKind::Matched,
                format!("{line} [and {} before it]", count(lines - 1, "line", "lines")),
            ),
        }
    }
}

/// Matching takes time in proportion to the line, whatever the pattern.
pub fn notify_pattern(text: &str) -> Result<Regex> {
    regex::bytes::RegexBuilder::new(text).size_limit(1 << 20).build().map_err(|error| {
        let said = error.to_string();
        let cause = said.rsplit("error: ").next().unwrap_or_default();
        Error::invalid(
            format!("`notifyOn` is not a usable regular expression: {}", excerpt(cause, 200)),
            r"Write it as in `(?i)error|listening on \d+`, with a backslash before a literal bracket.",
        )
    })
}
