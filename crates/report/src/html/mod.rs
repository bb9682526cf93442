//! The report: one page with no script and no outside resource. `maud` escapes all text.

mod graph;
mod hardware;
mod layout;
mod source;
mod timeline;
mod verdict;

use std::io::Write;
use std::path::Path;

use fpgart_base::text::size;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::words::time;
use crate::{Profile, ProfileError, Table, Times};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const PAGE_MARK: &str = "fpgart report";
/// Longer tables are cut, and say so.
const LONGEST_TABLE: usize = 2000;
const SHOWN_BOTTLENECKS: usize = 12;

fn figure(value: Option<f64>, decimals: usize, unit: &str) -> String {
    value.map_or(String::new(), |value| format!("{value:.decimals$}{unit}"))
}

fn bar(percent: f64, class: &str) -> Markup {
    html! { span.bar { i class=(class) style={ "width:" (format!("{:.1}", percent.clamp(0.0, 100.0))) "%" } {} } }
}

fn times(times: &Times) -> Markup {
    html! {
        @for nanos in [times.total_ns, times.mean_ns, times.min_ns, times.max_ns] {
            td.n { (nanos.map(time).unwrap_or_default()) }
        }
    }
}

/// A column whose name starts with `#` holds numbers.
fn table(columns: &[&str], rows: impl ExactSizeIterator<Item = Markup>) -> Markup {
    let hidden = rows.len().saturating_sub(LONGEST_TABLE);
    html! {
        div.wide { table {
            thead { tr { @for name in columns { th.n[name.starts_with('#')] { (name.trim_start_matches('#')) } } } }
            tbody { @for row in rows.take(LONGEST_TABLE) { tr { (row) } } }
        } }
        @if hidden > 0 { p.quiet { (hidden) " more rows are in the JSON output." } }
    }
}

impl Profile {
    /// The report as one self-contained page.
    pub fn html(&self) -> String {
        let mut timelines =
            self.timelines.iter().enumerate().map(|(number, one)| timeline::section(number, one));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="generator" content=(PAGE_MARK);
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "fpgart profile: " (self.files.join(", ")) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    header { h1 { "fpgart profile" } span.quiet { (self.files.join(" · ")) } }
                    (verdict::section(&self.verdict))
                    @if !self.notes.is_empty() { ul.notes { @for note in self.notes.iter().take(LONGEST_TABLE) { li { (note) } } } }
                    (timelines.next().unwrap_or_default())
                    (self.power_section())
                    (self.kernel_section())
                    (self.bottleneck_section())
                    (source::sections(self))
                    @for set in &self.channels { (graph::section(set, self.verdict.limiting_kernel.as_deref())) }
                    (self.transfer_section())
                    (hardware::sections(self))
                    @for other in timelines { (other) }
                    @if !self.tables.is_empty() {
                        section #xrt { h2 { "XRT's summary" } @for one in &self.tables { (vendor_table(one)) } }
                    }
                }
            }
        };
        page.into_string()
    }

    /// Writes [`Self::html`]. It replaces an earlier report, and no other kind of file.
    pub fn save_html(&self, path: impl AsRef<Path>) -> Result<(), ProfileError> {
        let path = path.as_ref();
        let refused = |cause| ProfileError::Write { path: path.into(), cause };
        let is_report = || super::read::start_of(path).is_ok_and(|start| start.contains(PAGE_MARK));
        if path.metadata().is_ok_and(|file| !file.is_file() || file.len() > 0) && !is_report() {
            return Err(refused(std::io::Error::other("it exists, and is not an earlier report")));
        }
        let page = self.html();
        fpgart_base::atomic::write(path, |file: &mut dyn Write| file.write_all(page.as_bytes()))
            .map_err(refused)
    }

    fn power_section(&self) -> Markup {
        let columns = ["Board", "#Energy", "#Over", "#Mean", "#Peak", "#Hottest", "Source"];
        let rows = self.power.iter().map(|energy| html! {
            td { (energy.board) }
            td.n { (energy.joules.map_or("too short for the sensor".into(), |joules| format!("{joules:.2} J"))) }
            td.n { (time((energy.seconds * 1e9) as u64)) }
            td.n { (figure(Some(energy.watts), 2, " W")) }
            td.n { (figure(Some(energy.peak_watts), 2, " W")) }
            td.n { (figure(energy.peak_celsius, 1, " °C")) }
            td.quiet { (energy.source) }
        });
        html! { @if !self.power.is_empty() { section #power { h2 { "Power" } (table(&columns, rows)) } } }
    }

    fn kernel_section(&self) -> Markup {
        let mut kernels: Vec<_> = self.kernels.iter().collect();
        kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.times.total_ns));
        let longest = kernels.first().and_then(|kernel| kernel.times.total_ns).unwrap_or(0).max(1);
        let has_clock = kernels.iter().any(|kernel| kernel.clock_mhz.is_some());
        let has_energy = kernels.iter().any(|kernel| kernel.joules.is_some());
        let has_files = kernels.iter().any(|kernel| kernel.file != kernels[0].file);
        let mut columns =
            vec!["Kernel", "#Launches", "", "#Total", "#Mean", "#Shortest", "#Longest"];
        let has_waits = kernels.iter().any(|kernel| kernel.waited_ns.is_some());
        let optional = [
            (has_waits, "#Waited"),
            (has_clock, "#Clock"),
            (has_energy, "#Energy"),
            (has_files, "From"),
        ];
        columns
            .extend(optional.into_iter().filter_map(|(is_shown, name)| is_shown.then_some(name)));
        let rows = kernels.iter().map(|kernel| html! {
            td.code { (kernel.name) }
            td.n {
                @if kernel.autorun { "autorun" } @else if let Some(count) = kernel.counted_launches { (count) }
                @if kernel.unfinished > 0 { span.alarm { " + " (kernel.unfinished) " unfinished" } }
            }
            td { (bar(100.0 * kernel.times.total_ns.unwrap_or(0) as f64 / longest as f64, "kernel")) }
            (times(&kernel.times))
            @if has_waits { td.n { (kernel.waited_ns.map(time).unwrap_or_default()) } }
            @if has_clock { td.n { (figure(kernel.clock_mhz, 1, " MHz")) } }
            @if has_energy { td.n { (figure(kernel.joules, 2, " J")) } }
            @if has_files { td.quiet { (kernel.file) } }
        });
        html! { @if !kernels.is_empty() { section #kernels { h2 { "Kernels" } (table(&columns, rows)) } } }
    }

    fn bottleneck_section(&self) -> Markup {
        let columns = ["Kernel", "Where", "What", "#Stall", "", "#Stalled for", "Why"];
        let rows = self.bottlenecks.iter().take(SHOWN_BOTTLENECKS).map(|one| {
            html! {
                td.code { (one.kernel) }
                td.code title=[&one.code] { (one.place) }
                td { (one.kind) }
                td.n { (figure(Some(one.stall_percent), 1, "%")) }
                td { (bar(one.stall_percent, if one.is_effect { "idle" } else { "stall" })) }
                td.n { (time(one.stalled_ns)) }
                td.quiet[one.is_effect] { (one.advice) }
            }
        });
        html! { @if rows.len() > 0 { section #bottlenecks { h2 { "Bottlenecks" } (table(&columns, rows)) } } }
    }

    fn transfer_section(&self) -> Markup {
        let columns = [
            "Kind",
            "#Count",
            "#Bytes",
            "#Rate",
            "#Total",
            "#Mean",
            "#Shortest",
            "#Longest",
            "From",
        ];
        let rows = self.transfers.iter().map(|one| {
            html! {
                td { (one.name) }
                td.n { (one.count) }
                td.n { (one.bytes.map(size).unwrap_or_default()) }
                td.n { (figure(one.mb_per_s(), 1, " MB/s")) }
                (times(&one.times))
                td.quiet { (one.file) }
            }
        });
        html! { @if rows.len() > 0 { section #transfers { h2 { "Transfers" } (table(&columns, rows)) } } }
    }
}

fn vendor_table(Table { title, columns, rows }: &Table) -> Markup {
    let columns: Vec<&str> = columns.iter().map(String::as_str).collect();
    let rows = rows.iter().map(|row| html! { @for cell in row { td { (cell) } } });
    html! { details { summary { (title) } (table(&columns, rows)) } }
}
