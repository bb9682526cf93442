//! The timeline, with each device's power curve under its rows. Zooming is a wider, scrolled box.

use std::fmt::Write;

use fpgart_base::text::size;
use maud::{Markup, html};

use crate::timeline::{Curve, Device, Shade, Span, Timeline};
use crate::words::time;

/// The style sheet has a rule for each.
const ZOOMS: [u64; 4] = [1, 5, 25, 125];
const TICKS_IN_VIEW: u64 = 10;
const CURVE_POINTS: usize = 2000;
const SHADES: [(Shade, &str, &str); 7] = [
    (Shade::Kernel, "kernel", "kernel"),
    (Shade::ToDevice, "write", "to the device"),
    (Shade::FromDevice, "read", "from the device"),
    (Shade::Load, "load", "loading"),
    (Shade::Stall, "stall", "stall"),
    (Shade::Other, "other", "other or mixed"),
    (Shade::Unfinished, "unfinished", "unfinished or failed"),
];

#[derive(Clone, Copy)]
struct Axis {
    start: u64,
    length: u64,
}

impl Axis {
    fn percent(self, at: u64) -> f64 {
        100.0 * at.saturating_sub(self.start) as f64 / self.length as f64
    }

    fn ticks(self, zoom: u64) -> Markup {
        let rough = (self.length / (TICKS_IN_VIEW * zoom)).max(1);
        let decade = 10_u64.pow(rough.ilog10());
        let step = [1, 2, 5].map(|factor| factor * decade).into_iter().find(|&step| step >= rough);
        let step = step.unwrap_or(decade.saturating_mul(10));
        let ticks = (0..=self.length / step).map(|number| number * step);
        html! {
            div class={ "ticks zoom" (zoom) } {
                @for at in ticks {
                    span style=(format!("left:{:.4}%", 100.0 * at as f64 / self.length as f64)) {
                        @if at == 0 { "0" } @else { (format!("{:?}", std::time::Duration::from_nanos(at))) }
                    }
                }
            }
        }
    }
}

pub(super) fn section(number: usize, timeline: &Timeline) -> Markup {
    let Some((start, end)) = timeline.extent() else { return html! {} };
    let axis = Axis { start, length: (end - start).max(1) };
    let spans =
        || timeline.devices.values().flat_map(|one| one.rows.values()).flat_map(|row| &row.spans);
    html! {
        section.timeline {
            h2 { "Timeline " span.quiet { (timeline.title) ", " (time(axis.length)) } }
            @for zoom in ZOOMS {
                @let id = format!("zoom-{number}-{zoom}");
                input type="radio" id=(id) name={ "zoom-" (number) } class={ "zoom" (zoom) } checked[zoom == 1];
                label for=(id) { (zoom) "×" }
            }
            @for (shade, class, meaning) in SHADES {
                @if spans().any(|span| span.shade == shade) { span.key { i class=(class) {} (meaning) } }
            }
            div.scroll { div.sheet {
                div.row.axis { div.name {} div.lane { @for zoom in ZOOMS { (axis.ticks(zoom)) } } }
                @for one in timeline.devices.values().filter(|it| !it.rows.is_empty() || it.power.is_some()) { (device(one, axis)) }
            } }
        }
    }
}

fn device(device: &Device, axis: Axis) -> Markup {
    let mut rows: Vec<_> = device.rows.iter().collect();
    rows.sort_by_cached_key(|(_, row)| row.spans.iter().map(|span| span.start).min());
    html! {
        div.device { span { (device.name) } }
        @for (name, row) in rows {
            div.row {
                div.name.code title=(name) { (name) }
                svg.lane { @for span in &row.spans { (bar(name, span, axis)) } }
            }
        }
        @if let Some(curve) = &device.power { (power(curve, axis)) }
    }
}

fn bar(row: &str, span: &Span, axis: Axis) -> Markup {
    let (left, length) = (axis.percent(span.start), span.end - span.start);
    // A rectangle of no width would not be drawn, and its outline keeps it a pixel wide.
    let width = (axis.percent(span.end) - left).max(1e-4);
    let class = SHADES.iter().find(|known| known.0 == span.shade).map_or("", |known| known.1);
    let mut tip = match span.count {
        1 => format!("{}: {}", span.name.as_deref().unwrap_or(row), time(length)),
        count => format!("{count} commands: busy for {} of {}", time(span.busy), time(length)),
    };
    let _ = write!(tip, ", from {}", time(span.start - axis.start));
    if let Some(queued) = span.queued.filter(|_| span.count == 1) {
        let _ = write!(tip, ", after {} in the queue", time(span.start.saturating_sub(queued)));
    }
    tip.extend(span.bytes.map(|bytes| format!(", {}", size(bytes))));
    let density = (span.count > 1).then(|| 0.25 + 0.75 * span.busy as f64 / length.max(1) as f64);
    html! {
        rect class=(class) x=(format!("{left:.4}%")) width=(format!("{width:.4}%")) y="3" height="14"
            opacity=[density.map(|density| format!("{:.2}", density.min(1.0)))] { title { (tip) } }
    }
}

fn power(curve: &Curve, axis: Axis) -> Markup {
    let peak = curve.points.iter().map(|&(_, watts)| watts).fold(f64::MIN_POSITIVE, f64::max);
    // Each stretch keeps its lowest and its highest sample, so that no spike is lost.
    let stretch = curve.points.len().div_ceil(CURVE_POINTS).max(1);
    let extremes = |points: &[(u64, f64)]| {
        let by_watts = |a: &&(u64, f64), b: &&(u64, f64)| a.1.total_cmp(&b.1);
        let mut pair = [points.iter().min_by(by_watts), points.iter().max_by(by_watts)]
            .map(Option::<&_>::copied);
        pair.sort_by_key(|point| point.map(|(at, _)| at));
        pair
    };
    let mut points: Vec<(u64, f64)> =
        curve.points.chunks(stretch).flat_map(extremes).flatten().collect();
    points.dedup();
    let place = |&(at, watts): &(u64, f64)| {
        format!("{:.4},{:.2} ", axis.percent(at), 100.0 - 92.0 * watts / peak)
    };
    let line: String = points.iter().map(place).collect();
    let [first, last] = [points.first(), points.last()]
        .map(|end| end.map(|&(at, _)| place(&(at, 0.0))).unwrap_or_default());
    html! {
        div.row.power {
            div.name title=(curve.source) { span.top { (format!("{peak:.1} W")) } "power" span.bottom { "0 W" } }
            svg.lane viewBox="0 0 100 100" preserveAspectRatio="none" {
                title { (curve.source) }
                polygon points={ (first) (line) (last) } {}
                polyline points=(line) {}
            }
        }
    }
}
