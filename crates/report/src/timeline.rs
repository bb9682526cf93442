//! The timeline that the page draws. Commands too close to tell apart are merged as they are
//! read, so its size does not grow with their number.

use std::collections::BTreeMap;

use fpgart_bitstream::MAX_ROWS;

const SPANS_IN_ALL: usize = 40_000;
const SPANS_IN_A_ROW: std::ops::RangeInclusive<usize> = 16..=4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shade {
    Kernel,
    ToDevice,
    FromDevice,
    Load,
    Stall,
    Other,
    Unfinished,
}

impl Shade {
    pub fn of_transfer(name: &str) -> Self {
        match name {
            "write" => Self::ToDevice,
            "read" => Self::FromDevice,
            _ => Self::Other,
        }
    }
}

/// One command, or several in a row. Times are nanoseconds.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub start: u64,
    pub end: u64,
    pub shade: Shade,
    pub count: u64,
    /// The time that the commands took, without the gaps between them.
    pub busy: u64,
    pub queued: Option<u64>,
    pub bytes: Option<u64>,
    /// That of the first command, where it differs from the row's.
    pub name: Option<Box<str>>,
}

impl Span {
    pub fn new(start: u64, end: u64, shade: Shade) -> Self {
        let (end, busy) = (end.max(start), end.saturating_sub(start));
        Self { start, end, shade, count: 1, busy, queued: None, bytes: None, name: None }
    }

    /// Takes in `next` if both fit within `grain`.
    fn absorb(&mut self, next: &Self, grain: u64) -> bool {
        let (start, end) = (self.start.min(next.start), self.end.max(next.end));
        let fits = grain > 0 && end - start <= grain;
        if fits {
            (self.start, self.end, self.count) = (start, end, self.count + next.count);
            self.busy = self.busy.saturating_add(next.busy);
            self.bytes = self.bytes.into_iter().chain(next.bytes).reduce(u64::saturating_add);
            self.shade = if self.shade == next.shade { self.shade } else { Shade::Other };
        }
        fits
    }
}

#[derive(Debug, Default)]
pub(crate) struct Row {
    pub spans: Vec<Span>,
    grain: u64,
}

impl Row {
    fn add(&mut self, span: Span, name: Option<&str>, room: usize) {
        if !self.spans.last_mut().is_some_and(|last| last.absorb(&span, self.grain)) {
            self.spans.push(Span { name: name.map(Box::from), ..span });
        }
        if self.spans.len() > room {
            self.thin_to(room / 2);
        }
    }

    fn thin_to(&mut self, room: usize) {
        while self.spans.len() > room {
            let grain = self.grain.saturating_mul(2).max(1);
            self.spans.dedup_by(|next, kept| kept.absorb(next, grain));
            self.grain = grain;
        }
    }
}

/// A board's power: nanoseconds and watts.
#[derive(Debug, Default)]
pub(crate) struct Curve {
    pub source: String,
    pub points: Vec<(u64, f64)>,
}

#[derive(Debug, Default)]
pub(crate) struct Device {
    pub name: String,
    pub rows: BTreeMap<String, Row>,
    pub power: Option<Curve>,
}

/// Devices on one clock.
#[derive(Debug, Default)]
pub(crate) struct Timeline {
    pub title: String,
    pub devices: BTreeMap<u64, Device>,
    rows: usize,
}

impl Timeline {
    pub fn titled(title: String) -> Self {
        Self { title, ..Self::default() }
    }

    pub fn device(&mut self, number: u64) -> &mut Device {
        let new = || Device { name: format!("device {}", number as u32), ..Device::default() };
        self.devices.entry(number).or_insert_with(new)
    }

    /// Spans come in the order of their starts.
    pub fn add(&mut self, device: u64, row: &str, name: &str, span: Span) {
        let (room, name) =
            (self.room(), Some(name).filter(|name| !name.is_empty() && *name != row));
        let known = self.devices.get_mut(&device).and_then(|device| device.rows.get_mut(row));
        if let Some(row) = known {
            row.add(span, name, room);
        } else if self.rows < MAX_ROWS {
            self.rows += 1;
            self.device(device).rows.entry(row.into()).or_default().add(span, name, room);
        }
    }

    fn room(&self) -> usize {
        (SPANS_IN_ALL / self.rows.max(1)).clamp(*SPANS_IN_A_ROW.start(), *SPANS_IN_A_ROW.end())
    }

    /// The first and the last moment.
    pub fn extent(&self) -> Option<(u64, u64)> {
        let spans = self.devices.values().flat_map(|device| device.rows.values());
        let spans = spans.flat_map(|row| &row.spans).map(|span| (span.start, span.end));
        let curves = self.devices.values().flat_map(|device| &device.power);
        let points = curves.flat_map(|curve| &curve.points).map(|&(at, _)| (at, at));
        spans.chain(points).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }
}
