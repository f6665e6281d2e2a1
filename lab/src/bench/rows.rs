//! The table of results, printed a row at a time so that a run that is cut short has shown all that it finished.

use crate::numbers::{figure, or_dash};
use crate::results::{Accuracy, Case, PeerSpeed, Record, ResultFile, Speed};

/// Text from a file, made safe for a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A column that says which case a row is.
type Label = (&'static str, fn(&Case) -> String);
/// A column of figures.
type Figure = (&'static str, fn(&Record) -> String);

const FIGURE_WIDTH: usize = 7;

const LABELS: [Label; 7] = [
    ("name", |case| printable(&case.name)),
    ("shape", |case| case.operation.as_deref().map_or_else(|| case.shape.to_string(), printable)),
    ("layout", |case| printable(&case.layout)),
    ("data", |case| printable(&case.data)),
    ("type", |case| printable(&case.dtype)),
    ("output", |case| printable(&case.out_dtype)),
    ("variant", |case| printable(&case.variant)),
];

const CANDIDATE: &[Figure] = &[
    ("rank", |r| or_dash(r.candidate, |rank| rank.to_string())),
    ("est. µs", |r| or_dash(r.estimate_us, figure)),
    ("µs", |r| or_dash(r.burst.time_ms.as_ref(), |time| figure(1e3 * time.median))),
    ("peer µs", |r| of_peer(&r.burst, |peer| figure(1e3 * peer.time_ms.median))),
    ("ratio", |r| of_peer(&r.burst, |peer| format!("{:.3}", peer.ratio))),
];
const BURST: &[Figure] = &[
    CANDIDATE[2],
    ("TFLOP/s", |r| or_dash(r.burst.tflops, figure)),
    ("cuBLAS", |r| of_peer(&r.burst, |peer| figure(peer.tflops))),
    CANDIDATE[4],
    ("±", |r| of_peer(&r.burst, |peer| format!("{:.1}%", 100.0 * (peer.interval[1] / peer.ratio - 1.0)))),
    ("MHz", |r| clock(&r.burst)),
];
const SUSTAINED: &[Figure] = &[
    ("sustained", |r| or_dash(r.sustained.as_ref().and_then(|speed| speed.tflops), figure)),
    ("ratio", |r| or_dash(r.sustained.as_ref().and_then(Speed::ratio), |ratio| format!("{ratio:.3}"))),
    ("MHz", |r| or_dash(r.sustained.as_ref(), clock)),
];
const CHECK: &[Figure] = &[("check", |r| or_dash(r.check.as_ref(), |check| error(check.max_error)))];
const ERRORS: &[Figure] = &[
    ("rms", |r| of_accuracy(r, |accuracy| Some(accuracy.ours.rms))),
    ("worst", |r| of_accuracy(r, |accuracy| Some(accuracy.ours.worst))),
];
const PEER_ERRORS: &[Figure] = &[
    ("cuBLAS f32 rms", |r| of_accuracy(r, |accuracy| Some(accuracy.cublas_f32?.rms))),
    ("worst", |r| of_accuracy(r, |accuracy| Some(accuracy.cublas_f32?.worst))),
];

fn of_peer(speed: &Speed, write: fn(&PeerSpeed) -> String) -> String {
    or_dash(speed.cublas.as_ref(), write)
}

fn of_accuracy(record: &Record, pick: fn(&Accuracy) -> Option<Option<f64>>) -> String {
    or_dash(record.accuracy.as_ref().and_then(pick), error)
}

fn error(size: Option<f64>) -> String {
    size.map_or("inf".into(), |size| format!("{size:.1e}"))
}

/// The lowest clock seen, starred if the card said that it was throttling.
fn clock(speed: &Speed) -> String {
    or_dash(speed.clocks.as_ref(), |clocks| {
        format!("{}{}", clocks.sm_mhz[0], if clocks.throttle.is_empty() { "" } else { "*" })
    })
}

pub struct Rows {
    labels: Vec<(Label, usize)>,
    figures: Vec<Figure>,
    /// Candidates of a case stand under a line that names it.
    nested: bool,
    last_case: Option<Case>,
}

impl Rows {
    pub fn new(file: &ResultFile) -> Self {
        let cases: Vec<_> = file.results.iter().map(|record| &record.case).chain(&file.pending).collect();
        let is_needed = |(title, _): &Label| match *title {
            "name" => cases.iter().any(|case| !case.name.is_empty()),
            "layout" => cases.iter().any(|case| case.operation.is_none()),
            "data" => cases.iter().any(|case| case.data != "uniform"),
            "output" => cases.iter().any(|case| case.out_dtype != case.dtype && case.dtype != "tf32"),
            _ => true,
        };
        let width =
            |(title, cell): Label| cases.iter().map(|case| cell(case).chars().count()).fold(title.len(), usize::max);
        let labels = LABELS.into_iter().filter(is_needed).map(|label| (label, width(label))).collect();

        let (nested, timed) = (file.settings.candidates.is_some(), file.machine.backend == "gpu");
        let accuracy = file.kind == "accuracy";
        let parts = [
            (CANDIDATE, nested),
            (ERRORS, accuracy),
            (PEER_ERRORS, accuracy && timed),
            (BURST, timed && !nested),
            (SUSTAINED, timed && file.settings.sustained_s.is_some()),
            (CHECK, !(accuracy || nested && timed)),
        ];
        let figures = parts.into_iter().filter(|(_, shown)| *shown).flat_map(|(part, _)| part).copied().collect();
        Self { labels, figures, nested, last_case: None }
    }

    pub fn print_header(&self, file: &ResultFile) {
        let (machine, settings) = (&file.machine, &file.settings);
        let conditions = match &machine.cublas {
            _ if machine.backend != "gpu" => "on the emulator, which checks and does not time".into(),
            Some(version) => format!("{} cache, against cuBLAS {version}", settings.cache),
            None => format!("{} cache", settings.cache),
        };
        outln!("{}: α {}, β {}, {conditions}", machine.device, settings.alpha, settings.beta);
        let labels = if self.nested { String::new() } else { self.labels(|(title, _)| title.into()) };
        outln!("{labels}{}plan", self.figures(|(title, _)| title.into()));
    }

    pub fn print(&mut self, record: &Record) {
        let mut labels = self.labels(|(_, cell)| cell(&record.case));
        if self.nested {
            if self.last_case.replace(record.case.clone()).as_ref() != Some(&record.case) {
                outln!("{}", labels.trim_end());
            }
            labels.clear();
        }
        let plan = printable(record.plan.as_deref().unwrap_or_default());
        let line = match (&record.error, &record.check) {
            (Some(error), _) => format!("{labels}NOT RUN: {}  {plan}", printable(error)),
            (None, Some(check)) if !check.passed => format!("{labels}{}  {plan}", printable(&check.text)),
            _ => format!("{labels}{}{plan}", self.figures(|(_, cell)| cell(record))),
        };
        outln!("{}", line.trim_end());
    }

    fn labels(&self, text: impl Fn(Label) -> String) -> String {
        self.labels.iter().map(|&(label, width)| format!("{:width$}  ", text(label))).collect()
    }

    fn figures(&self, text: impl Fn(Figure) -> String) -> String {
        let cell = |&figure: &Figure| format!("{:>1$}  ", text(figure), figure.0.chars().count().max(FIGURE_WIDTH));
        self.figures.iter().map(cell).collect()
    }
}
