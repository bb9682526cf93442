//! Streams between compute units, as XRT's monitors see them.

use crate::StreamProfile;
use crate::read::named::Named;
use crate::read::part::Part;

/// A monitor is named `writer/port-reader/port`. An end that is no compute unit has no slash.
pub(super) fn named(monitor: &str) -> StreamProfile {
    let unit = |end: &str| end.split_once('/').map(|(unit, _)| unit.trim().to_owned());
    let ends = monitor.split_once('-').map(|(writer, reader)| (unit(writer), unit(reader)));
    let (writer, reader) = ends.unwrap_or_default();
    StreamProfile { name: monitor.into(), writer, reader, ..StreamProfile::default() }
}

#[derive(Clone, Copy)]
pub(super) enum State {
    Flowing,
    Full,
    Empty,
}

#[derive(Default)]
struct Tally {
    monitor: String,
    /// By [`State`].
    nanos: [u64; 3],
}

/// Adds up the time that a trace shows each stream in each state.
#[derive(Default)]
pub(super) struct Streams(Named<Tally>);

impl Streams {
    pub fn add(&mut self, monitor: &str, state: State, nanos: u64) -> Result<(), String> {
        let tally = self.0.entry(monitor, || Tally { monitor: monitor.into(), nanos: [0; 3] })?;
        tally.nanos[state as usize] = tally.nanos[state as usize].saturating_add(nanos);
        Ok(())
    }

    /// A transaction's span includes the waits within it, but a stream also waits between them.
    pub fn finish(self, part: &mut Part) {
        for Tally { monitor, nanos } in self.0.items {
            let [flowing, full, empty] = nanos.map(|nanos| nanos as f64);
            let mut stream = named(&monitor);
            let running = |unit: &Option<String>| part.units.get(unit.as_ref()?)?.times.total_ns;
            let running = running(&stream.writer).max(running(&stream.reader)).unwrap_or(0);
            let whole = flowing.max(full + empty).max(running as f64).max(1.0);
            stream.full_percent = Some(100.0 * full / whole);
            stream.empty_percent = Some(100.0 * empty / whole);
            let _ = part.streams.entry(&monitor, || stream);
        }
    }
}
