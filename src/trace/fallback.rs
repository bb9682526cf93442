//! The fallback's reports on a design.

use fpgart_base::{ArgumentTraffic, ChannelReport, RunningTime};
use fpgart_fallback::Observer;
use serde_json::{Value, json};

use super::{Recorder, Report, recorder};

pub const OBSERVER: Observer =
    Observer { channels: record_channels, times: || recorder().and(Some(record_times)) };

impl Recorder {
    fn replace(
        &self,
        event: &'static str,
        subject: String,
        args: impl Fn() -> Value + Send + 'static,
    ) {
        self.queue(|backlog| {
            backlog.reports.retain(|known| (known.event, &known.subject) != (event, &subject));
            backlog.reports.push(Report { event, subject, args: Box::new(args) });
        });
    }
}

/// Records the state of a design's channels. The last call for a design counts.
fn record_channels(design: &str, report: &dyn Fn() -> Vec<ChannelReport>) {
    let Some(recorder) = recorder() else { return };
    let (name, channels) = (design.to_owned(), report());
    let args = move || json!({"design": name, "channels": channels});
    recorder.replace("fpgart_channels", design.into(), args);
}

/// Records how long each kernel has run. The last call for a load counts.
fn record_times(load: u64, kernels: Vec<RunningTime>) {
    let Some(recorder) = recorder().filter(|_| !kernels.is_empty()) else { return };
    let args = move || json!({"load": load, "kernels": kernels});
    recorder.replace("fpgart_kernels", load.to_string(), args);
}

/// Records the bytes through each kernel's arguments. The last call for a program counts.
pub fn record_traffic(program: u64, report: &dyn Fn() -> Vec<ArgumentTraffic>) {
    let Some(recorder) = recorder() else { return };
    let arguments = report();
    let args = move || json!({"program": program, "arguments": arguments});
    recorder.replace("fpgart_arguments", program.to_string(), args);
}
