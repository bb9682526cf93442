//! The tables of compute units, ports, streams, buffers and arguments.

use fpgart_base::text::size;
use maud::{Markup, html};

use super::{figure, table, times};
use crate::Profile;
use crate::words::time;

fn titled(title: &str, columns: &[&str], rows: impl ExactSizeIterator<Item = Markup>) -> Markup {
    html! { @if rows.len() > 0 { section { h2 { (title) } div.tall { (table(columns, rows)) } } } }
}

pub(super) fn sections(profile: &Profile) -> Markup {
    let units = profile.units.iter().map(|unit| {
        html! {
            td.code { (unit.name) }
            td.code { (unit.kernel.as_deref().unwrap_or_default()) }
            td.n { @if let Some(count) = unit.executions { (count) } }
            (times(&unit.times))
            td.n { (figure(unit.clock_mhz, 0, " MHz")) }
        }
    });
    let ports = profile.ports.iter().map(|port| {
        html! {
            td.code { (port.unit) "/" (port.name) }
            td.code { (port.arguments.as_deref().unwrap_or_default()) }
            td { (port.direction) }
            td.n { (figure(port.width_bits.map(f64::from), 0, " bits")) }
            td.n { @if let Some(bursts) = port.bursts { (bursts) } }
            td.n { (port.bytes.map(size).unwrap_or_default()) }
            td.n { (port.busy_ns.map(time).unwrap_or_default()) }
        }
    });
    let streams = profile.streams.iter().map(|stream| {
        html! {
            td.code { (stream.name) }
            td.n { (figure(stream.full_percent, 1, "%")) }
            td.n { (figure(stream.empty_percent, 1, "%")) }
        }
    });
    let buffers = profile.buffers.iter().map(|buffer| html! {
        td.code { (buffer.name) }
        @for bytes in [buffer.written_bytes, buffer.read_bytes, buffer.other_bytes] { td.n { (size(bytes)) } }
    });
    let arguments = profile.arguments.iter().map(|one| {
        html! {
            td.code { (one.kernel) }
            td.code { (one.argument) }
            @for bytes in [one.loaded_bytes, one.stored_bytes] { td.n { (size(bytes)) } }
        }
    });
    html! {
        (titled("Compute units", &["Unit", "Kernel", "#Runs", "#Total", "#Mean", "#Shortest", "#Longest", "#Clock"], units))
        (titled("Ports to memory", &["Port", "Arguments", "Direction", "#Width", "#Bursts", "#Bytes", "#Busy"], ports))
        (titled("Streams", &["Stream", "#Full", "#Empty"], streams))
        (titled("Buffers", &["Buffer", "#Written by the host", "#Read by the host", "#Copied, mapped or migrated"], buffers))
        (titled("Loads and stores", &["Kernel", "Argument", "#Loaded", "#Stored"], arguments))
    }
}
