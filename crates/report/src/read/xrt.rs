//! XRT's `summary.csv` and its traces. XRT quotes no cell.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use fpgart_bitstream::MAX_ROWS;

use super::spans::{Shade, Span, Timeline};
use super::text::{self, Fault, Line, Named};
use super::{BadRows, Bottleneck, KernelProfile, Profile, Table, Times, TransferProfile};
use crate::ProfileError;

const KERNELS: &str = "Kernel Execution";
const STALLS: &str = "Compute Units: Stall Information";
/// Each column of that table, and what it suggests.
const STALL_KINDS: [(&str, &str); 3] = [
    ("External Memory Stalls", "it waits for memory"),
    ("Inter-Kernel Pipe Stalls", "it waits for a stream: another kernel is slower"),
    ("Intra-Kernel Dataflow Stalls", "its own stages wait for each other"),
];

pub(super) fn starts_like_summary(start: &str) -> bool {
    let titles = ["Profile Summary", "OpenCL API Calls", "Native API Calls", KERNELS];
    start.lines().any(|line| titles.iter().any(|title| line.contains(title)))
}

/// The files beside `xrt.run_summary` that it names.
pub(super) fn listed_files(index: &Path) -> Result<Vec<PathBuf>, ProfileError> {
    let json: serde_json::Value = serde_json::from_reader(text::open(index)?)
        .map_err(|cause| ProfileError::Unusable { path: index.into(), why: cause.to_string() })?;
    let names =
        json["files"].as_array().into_iter().flatten().filter_map(|file| file["name"].as_str());
    Ok(names.map(|name| index.with_file_name(super::sources::base_name(name))).collect())
}

fn cells(text: &str) -> Vec<String> {
    text.strip_suffix(',').unwrap_or(text).split(',').map(|cell| cell.trim().into()).collect()
}

/// Newer tables give each column a line, such as `COLUMN:<html>Total<br>Time (ms)</html>,float,…`.
fn column_name(line: &str) -> String {
    let name = line.trim_start_matches("COLUMN:").split(',').next().unwrap_or_default();
    name.replace("<br>", " ").replace("<html>", "").replace("</html>", "")
}

/// A row with its table's columns.
struct Cells<'a>(&'a [String], &'a [String]);

impl Cells<'_> {
    fn text(&self, column: &str) -> Result<&str, String> {
        let is_named = |name: &String| name.to_lowercase().starts_with(&column.to_lowercase());
        let cell = self.0.iter().position(is_named).and_then(|position| self.1.get(position));
        cell.map(String::as_str).ok_or_else(|| format!("the row has no \"{column}\""))
    }

    /// `None` where XRT has no figure.
    fn number(&self, column: &str) -> Result<Option<f64>, String> {
        match self.text(column)? {
            "N/A" | "nan" | "-nan" | "inf" => Ok(None),
            cell => match cell.parse::<f64>() {
                Ok(number) if number.is_finite() && number >= 0.0 => Ok(Some(number)),
                _ => Err(format!("expected a number under \"{column}\", but found {cell:.32?}")),
            },
        }
    }

    fn nanos(&self, column: &str) -> Result<Option<u64>, String> {
        Ok(self.number(column)?.map(nanos))
    }
}

fn nanos(milliseconds: f64) -> u64 {
    (milliseconds * 1e6).round() as u64
}

/// Adds what a row says about kernels and their stalls.
fn interpret(
    title: &str,
    row: &Cells<'_>,
    path: &Path,
    profile: &mut Profile,
) -> Result<(), String> {
    if title.starts_with(KERNELS) {
        profile.kernels.push(KernelProfile {
            name: row.text("Kernel")?.into(),
            file: path.display().to_string(),
            launches: row.number("Number Of Enqueues")?.ok_or("the row has no count")? as u64,
            times: Times {
                total_ns: row.nanos("Total Time")?,
                min_ns: row.nanos("Minimum Time")?,
                mean_ns: row.nanos("Average Time")?,
                max_ns: row.nanos("Maximum Time")?,
            },
            ..KernelProfile::default()
        });
    } else if title.starts_with(STALLS) {
        let running = row.nanos("Running Time")?.filter(|&running| running > 0);
        for (column, advice) in STALL_KINDS {
            let Some((stalled_ns, running)) = row.nanos(column)?.zip(running) else { continue };
            profile.bottlenecks.push(Bottleneck {
                kernel: row.text("Compute Unit")?.into(),
                place: column.trim_end_matches(" Stalls").to_lowercase(),
                code: None,
                kind: "stall".into(),
                stall_percent: 100.0 * stalled_ns as f64 / running as f64,
                occupancy_percent: None,
                bandwidth_mb_per_s: None,
                stalled_ns,
                advice: advice.into(),
            });
        }
    }
    Ok(())
}

/// A table is a title, a line of column names, and rows up to a blank line.
pub(super) fn read_summary(
    path: &Path,
    bad_rows: BadRows,
    profile: &mut Profile,
) -> Result<(), ProfileError> {
    let (mut tables, mut is_open) = (Vec::<Table>::new(), false);
    let notes = text::each_line(path, bad_rows, |Line { text, is_whole, .. }| {
        match tables.last_mut().filter(|_| is_open) {
            _ if text.trim_matches(',').is_empty() => is_open = false,
            None => {
                let title = text.trim_start_matches("TITLE:").trim_end_matches(',').into();
                tables.push(Table { title, ..Table::default() });
                is_open = true;
            }
            // The head of the file is lines of `key: value`.
            Some(table) if table.title.contains("Profile Summary") => {}
            Some(_) if text.starts_with("SECTION:") => {}
            Some(table) if text.starts_with("COLUMN:") => table.columns.push(column_name(text)),
            Some(table) if table.columns.is_empty() && !text.contains(',') => {
                table.title = text.into()
            }
            Some(table) if table.columns.is_empty() => table.columns = cells(text),
            Some(_) if !is_whole && !text.ends_with(',') => {
                return Err(Fault::Row("the row has no end".into()));
            }
            Some(table) => {
                let row = cells(text.trim_start_matches("ENTRY:"));
                interpret(&table.title, &Cells(&table.columns, &row), path, profile)?;
                table.rows.extend((table.rows.len() < MAX_ROWS).then_some(row));
            }
        }
        Ok(true)
    })?;
    profile.notes.extend(notes);
    if !tables.iter().any(|table| table.title.starts_with(KERNELS)) {
        profile.notes.push(format!("{} has no table of kernels", path.display()));
    }
    profile.tables.extend(tables.into_iter().filter(|table| !table.rows.is_empty()));
    Ok(())
}

#[derive(Default)]
struct Trace {
    part: String,
    rows: HashMap<String, String>,
    /// By id: when the span began, and its bytes.
    open: HashMap<u64, (u64, Option<u64>)>,
    kernels: Named<KernelProfile>,
    transfers: Named<TransferProfile>,
}

impl Trace {
    /// An event is `id,start id,ms,row,TYPE,…`, and a start id of 0 opens a span.
    fn event(&mut self, text: &str, file: &str, timeline: &mut Timeline) -> Result<(), String> {
        let fields: Vec<&str> = text.split(',').collect();
        let [id, opener, time, row, kind, rest @ ..] = &fields[..] else {
            return Err("an event needs five fields".into());
        };
        let (Ok(id), Ok(opener), Ok(time)) = (id.parse(), opener.parse(), time.parse()) else {
            return Err("an event starts with two ids and a time".into());
        };
        let transfer = kind.strip_suffix("_BUFFER").map(str::to_lowercase);
        if transfer.is_none() && !["KERNEL_ENQUEUE", "KERNEL"].contains(kind) {
            return Ok(());
        }
        if opener == 0 {
            let bytes = rest.first().filter(|_| transfer.is_some()).and_then(|n| n.parse().ok());
            self.open.insert(id, (nanos(time), bytes));
            return Ok(());
        }
        let Some((start, bytes)) = self.open.remove(&opener) else { return Ok(()) };
        let span = Span { bytes, ..Span::new(start, nanos(time), Shade::Kernel) };
        if let Some(name) = &transfer {
            let new =
                || TransferProfile { name: name.clone(), file: file.into(), ..Default::default() };
            self.transfers.entry(name, new)?.add(span.busy, bytes);
            timeline.add(0, name, Span { shade: Shade::of_transfer(name), ..span });
        } else {
            // A kernel's row is named `device:xclbin:kernel`.
            let name = self.rows.get(*row).and_then(|name| name.rsplit(':').next()).unwrap_or(row);
            let new =
                || KernelProfile { name: name.into(), file: file.into(), ..Default::default() };
            self.kernels.entry(name, new)?.add_launch(span.busy);
            timeline.add(0, name, span);
        }
        Ok(())
    }
}

/// With a summary at hand, the kernel table comes from that.
pub(super) fn read_trace(
    path: &Path,
    bad_rows: BadRows,
    has_summary: bool,
    profile: &mut Profile,
) -> Result<(), ProfileError> {
    let file = path.display().to_string();
    let (mut trace, mut timeline) = (Trace::default(), Timeline::titled(file.clone()));
    let notes = text::each_line(path, bad_rows, |Line { text, .. }| {
        match (trace.part.as_str(), text) {
            (_, "HEADER" | "STRUCTURE" | "MAPPING" | "EVENTS" | "DEPENDENCIES") => {
                trace.part = text.into()
            }
            (_, "") => {}
            ("EVENTS", _) => trace.event(text, &file, &mut timeline)?,
            ("STRUCTURE", _) => match &cells(text)[..] {
                [kind, id, name, ..] if kind.contains("_Row") => {
                    drop(trace.rows.insert(id.clone(), name.clone()))
                }
                _ => {}
            },
            _ => {}
        }
        Ok(true)
    })?;
    profile.notes.extend(notes);
    profile.kernels.extend(trace.kernels.items.into_iter().filter(|_| !has_summary));
    profile.transfers.extend(trace.transfers.items);
    timeline.device(0).name = "XRT".into();
    profile.timelines.push(timeline);
    Ok(())
}
