//! What the rows of the summary's tables mean. Titles and columns changed over the years, so each
//! is known by how its name starts.

use std::collections::BTreeMap;

use fpgart_bitstream::MAX_ROWS;

use super::{is_load, streams};
use crate::model::sum;
use crate::read::intervals::{Interval, Intervals};
use crate::read::part::{Activity, Lane, Part, Source};
use crate::read::rows::Row;
use crate::read::text;
use crate::run::Target;
use crate::timeline::Shade;
use crate::{PortProfile, Stalls, Times};

#[derive(Clone, Copy)]
enum Topic {
    Calls,
    Kernels,
    Units,
    UnitStalls,
    HostTransfers,
    Syncs(&'static str),
    Ports,
    Streams,
    Guidance,
    EmulatedUnits,
    EmulatedFunctions,
    EmulatedPorts,
    EmulatedEvents,
}

const TOPICS: [(&str, Topic); 20] = [
    ("OpenCL API Calls", Topic::Calls),
    ("Native API Calls", Topic::Calls),
    ("HAL API Calls", Topic::Calls),
    ("Kernel Execution", Topic::Kernels),
    ("Hardware Functions", Topic::Kernels),
    ("Compute Unit Utilization", Topic::Units),
    ("Hardware Accelerators", Topic::Units),
    ("Compute Units: Stall Information", Topic::UnitStalls),
    ("Data Transfer: Host", Topic::HostTransfers),
    ("Host Reads from Global Memory", Topic::Syncs("read")),
    ("Host Writes to Global Memory", Topic::Syncs("write")),
    ("Data Transfer: Kernels", Topic::Ports),
    ("Data Transfer: Accelerators", Topic::Ports),
    ("Data Transfer: Streams", Topic::Streams),
    ("Guidance Parameters", Topic::Guidance),
    ("PRC Parameters", Topic::Guidance),
    ("Compute Units: Running Time and Stalls", Topic::EmulatedUnits),
    ("Functions: Running Time and Stalls", Topic::EmulatedFunctions),
    ("Compute Units: Port Data Transfer", Topic::EmulatedPorts),
    ("Kernel trace events", Topic::EmulatedEvents),
];

fn topic_of(title: &str) -> Option<Topic> {
    TOPICS.iter().find(|(start, _)| text::starts_with(title, start)).map(|&(_, topic)| topic)
}

pub(super) fn is_known(title: &str) -> bool {
    topic_of(title).is_some()
}

/// A row with its table's columns. Where a column has had several names, `|` separates them.
pub(super) struct Cells<'a> {
    pub columns: &'a [String],
    pub row: &'a Row<'a>,
}

impl Cells<'_> {
    pub fn at(&self, position: usize) -> &str {
        let cell = self.row.cell(position);
        text::strip_prefix(cell, "ENTRY:").filter(|_| position == 0).unwrap_or(cell)
    }

    /// A column of just that name comes before one whose name starts with it.
    fn position(&self, names: &str) -> Option<usize> {
        names.split('|').find_map(|name| {
            let exact = self.columns.iter().position(|column| column.eq_ignore_ascii_case(name));
            exact.or_else(|| self.columns.iter().position(|column| text::starts_with(column, name)))
        })
    }

    fn optional(&self, column: &str) -> Option<&str> {
        self.position(column).map(|at| self.at(at)).filter(|cell| !cell.is_empty())
    }

    fn text(&self, column: &str) -> Result<&str, String> {
        let first_name = column.split('|').next().unwrap_or(column);
        self.optional(column).ok_or_else(|| format!("the row has no \"{first_name}\""))
    }

    /// `None` where XRT has no figure, or this version's table has no such column.
    fn number(&self, column: &str) -> Result<Option<f64>, String> {
        let Some(at) = self.position(column) else { return Ok(None) };
        let what = format!("its \"{}\"", self.columns[at]);
        match at < self.row.len() {
            true => self.row.figure(self.at(at), &what),
            false => Err(format!("the row ends before {what}")),
        }
    }

    fn count(&self, column: &str) -> Result<u64, String> {
        Ok(self.number(column)?.ok_or("the row has no count")? as u64)
    }

    fn nanos(&self, column: &str) -> Result<Option<u64>, String> {
        let Some(at) = self.position(column) else { return Ok(None) };
        let unit = match self.columns[at].to_lowercase() {
            name if name.contains("(us)") => 1e3,
            name if name.contains("(ms)") || name == "value" => 1e6,
            _ => {
                return Err(format!(
                    "the column \"{}\" is in neither (ms) nor (us)",
                    self.columns[at]
                ));
            }
        };
        Ok(self.number(column)?.map(|time| (time * unit).round() as u64))
    }

    fn times(&self) -> Result<Times, String> {
        Ok(Times {
            total_ns: self.nanos("Total Time")?,
            min_ns: self.nanos("Minimum Time")?,
            mean_ns: self.nanos("Average Time")?,
            max_ns: self.nanos("Maximum Time")?,
        })
    }

    /// XRT's kilobyte has 1,000 bytes.
    fn bytes(&self, count: u64) -> Result<Option<u64>, String> {
        let mean = self.number("Average Buffer Size|Average Size")?;
        Ok(mean.map(|kilobytes| (kilobytes * 1e3 * count as f64).round() as u64))
    }

    /// The emulator gives them as shares of the running time, and the summary as times.
    fn stalls(&self, running: Option<u64>) -> Result<Stalls, String> {
        let stall = |column| match self.position(column) {
            Some(at) if self.columns[at].contains('%') => {
                let shares = self.number(column)?.zip(running);
                Ok(shares
                    .map(|(percent, running)| (percent / 100.0 * running as f64).round() as u64))
            }
            _ => self.nanos(column),
        };
        Ok(Stalls {
            memory_ns: stall("External Memory")?,
            channel_ns: stall("Inter-Kernel Pipe|External Stream")?,
            dataflow_ns: stall("Intra-Kernel Dataflow")?,
        })
    }
}

/// Holds what needs rows of several tables.
#[derive(Default)]
pub(super) struct Interpreter {
    /// By `unit/port`.
    port_widths: BTreeMap<String, u32>,
    /// By unit: the function that has run longest so far without a stall, and that time.
    busiest: BTreeMap<String, (String, u64)>,
    /// The kinds of transfer that the table for OpenCL hosts has given.
    host_transfers: Vec<String>,
    calls: Calls,
}

#[derive(Default)]
struct Calls {
    has_opencl: bool,
    has_hal_syncs: bool,
    has_starts: bool,
}

impl Interpreter {
    pub fn take(
        &mut self,
        title: &str,
        row: &Cells<'_>,
        part: &mut Part,
        intervals: &mut Intervals,
    ) -> Result<(), String> {
        match topic_of(title) {
            None => {}
            Some(Topic::Calls) => self.call(row, part)?,
            Some(Topic::Kernels) => {
                let (count, times) = (row.count("Number Of")?, row.times()?);
                part.kernel(row.text("Kernel|Function")?)?.add_launches(count, times);
            }
            Some(Topic::Units) => {
                let (count, times) = (row.count("Number Of Calls")?, row.times()?);
                let clock_mhz = row.number("Clock Frequency")?;
                let unit =
                    part.unit(row.text("Compute Unit|Accelerator")?, row.optional("Kernel"))?;
                unit.add_executions(Some(count), times);
                unit.clock_mhz = clock_mhz;
            }
            Some(Topic::UnitStalls | Topic::EmulatedUnits) => {
                let (count, total_ns) =
                    (row.number("Execution Count")?, row.nanos("Running Time")?);
                let stalls = row.stalls(total_ns)?;
                let unit = part.unit(row.text("Compute Unit")?, None)?;
                unit.stalls.add(stalls);
                if unit.times.total_ns.is_none() {
                    unit.executions = count.map(|count| count as u64);
                    unit.times.total_ns = total_ns;
                }
            }
            Some(Topic::HostTransfers) => {
                let kind = row.text("Transfer Type")?.to_lowercase();
                transfers(&kind, row, part)?;
                self.host_transfers.extend((!self.host_transfers.contains(&kind)).then_some(kind));
            }
            // An OpenCL host that is also traced natively has the same transfers in both tables.
            Some(Topic::Syncs(kind)) if self.host_transfers.iter().any(|known| known == kind) => {}
            Some(Topic::Syncs(kind)) => transfers(kind, row, part)?,
            Some(Topic::Ports) => port(row, part)?,
            Some(Topic::EmulatedPorts) => emulated_port(row, part)?,
            Some(Topic::Streams) => stream(row, part)?,
            Some(Topic::Guidance) => self.guidance(row, part)?,
            Some(Topic::EmulatedFunctions) => self.function(row)?,
            Some(Topic::EmulatedEvents) => emulated_event(row, part, intervals)?,
        }
        Ok(())
    }

    fn call(&mut self, row: &Cells<'_>, part: &mut Part) -> Result<(), String> {
        let name = row.text("API Name")?;
        self.calls.has_opencl |= name.starts_with("clEnqueue");
        self.calls.has_hal_syncs |= name == "xclSyncBO";
        self.calls.has_starts |= super::events::is_start(name);
        if is_load(name) {
            part.totals.loading = part.totals.loading.max(row.nanos("Total Time")?);
        }
        Ok(())
    }

    fn guidance(&mut self, row: &Cells<'_>, part: &mut Part) -> Result<(), String> {
        let element = row.at(1);
        match row.at(0).to_uppercase().as_str() {
            "APPLICATION_RUN_TIME_MS" => part.totals.wall = row.nanos("Value")?,
            "DEVICE_EXEC_TIME" => {
                part.totals.kernel_span = part.totals.kernel_span.max(row.nanos("Value")?)
            }
            "KERNEL_COUNT" if part.unit_counts.len() < MAX_ROWS => {
                part.unit_counts.insert(element.into(), row.count("Value")?);
            }
            "PORT_BIT_WIDTH" if self.port_widths.len() < MAX_ROWS => {
                self.port_widths.insert(element.into(), row.count("Value")? as u32);
            }
            "TRACE_BUFFER_FULL" if ["true", "1"].contains(&&*row.at(2).to_lowercase()) => {
                part.has_full_buffer = true;
            }
            _ => {}
        }
        Ok(())
    }

    /// A function is listed before those that it calls, and its time includes theirs. So one that
    /// it calls takes its place if that has most of its time.
    fn function(&mut self, row: &Cells<'_>) -> Result<(), String> {
        let (unit, function) = (row.text("Compute Unit")?, row.text("Function")?);
        let running = row.nanos("Running Time")?;
        let stalls = row.stalls(running)?;
        let waiting = sum([stalls.channel_ns, stalls.dataflow_ns]).unwrap_or(0);
        let own = running.unwrap_or(0).saturating_sub(waiting);
        if self.busiest.len() < MAX_ROWS {
            let (best, time) = self.busiest.entry(unit.into()).or_default();
            let is_inside =
                function.strip_prefix(&**best).is_some_and(|rest| rest.starts_with('/'));
            if own > *time || (is_inside && own > *time / 2) {
                (*best, *time) = (function.into(), own.max(*time));
            }
        }
        Ok(())
    }

    pub fn finish(self, part: &mut Part) {
        for port in &mut part.ports {
            port.width_bits =
                self.port_widths.get(&format!("{}/{}", port.unit, port.name)).copied();
        }
        for unit in &mut part.units.items {
            let function = self.busiest.get(&unit.name).map(|(function, _)| function.clone());
            unit.busiest_function = function.filter(|function| !function.is_empty());
        }
        if part.source != Source::Summary {
            part.target = Some(Target::HardwareEmulation);
        }
        let Calls { has_opencl, has_hal_syncs, has_starts } = self.calls;
        part.misses_kernels = has_starts && part.kernels.items.is_empty();
        part.counts_transfers_twice = has_opencl && has_hal_syncs;
    }
}

fn transfers(kind: &str, row: &Cells<'_>, part: &mut Part) -> Result<(), String> {
    let count = row.count("Number Of")?;
    let (times, bytes) = (row.times()?, row.bytes(count)?);
    if count > 0 {
        part.transfer(kind)?.add(count, times, bytes);
    }
    Ok(())
}

fn add_port(part: &mut Part, port: PortProfile) {
    part.ports.extend((part.ports.len() < MAX_ROWS).then_some(port));
}

/// Before 2017 the table had one row for the whole device, which names no port.
fn port(row: &Cells<'_>, part: &mut Part) -> Result<(), String> {
    let named =
        row.optional("Compute Unit/Port|Accelerator/Port").and_then(|it| it.split_once('/'));
    let Some((unit, name)) = named else { return Ok(()) };
    let bursts = row.count("Number Of Transfers")?;
    let (bytes, rate) = (row.bytes(bursts)?, row.number("Transfer Rate")?);
    // Before 2019.2 the rate was taken over all of the unit's time, and not over the port's.
    let is_own_rate = part.release.as_deref().is_none_or(|release| release >= "2019.2");
    let busy = |(bytes, rate): (u64, f64)| (bytes as f64 * 1e3 / rate) as u64;
    let port = PortProfile {
        unit: unit.into(),
        name: name.split('-').next().unwrap_or(name).into(),
        arguments: row.optional("Kernel Arguments").filter(|&all| all != "All").map(String::from),
        direction: row.text("Transfer Type")?.to_lowercase(),
        width_bits: None,
        bursts: Some(bursts),
        bytes,
        busy_ns: bytes.zip(rate.filter(|&rate| rate > 0.0 && is_own_rate)).map(busy),
    };
    add_port(part, port);
    Ok(())
}

fn emulated_port(row: &Cells<'_>, part: &mut Part) -> Result<(), String> {
    let (unit, name) = (row.text("Compute Unit")?, row.text("Port")?);
    for direction in ["read", "write"] {
        let Some(busy_ns @ 1..) = row.nanos(&format!("{direction} time"))? else { continue };
        let (unit, name, direction) = (unit.into(), name.into(), direction.into());
        let busy_ns = Some(busy_ns);
        add_port(part, PortProfile { unit, name, direction, busy_ns, ..Default::default() });
    }
    Ok(())
}

fn stream(row: &Cells<'_>, part: &mut Part) -> Result<(), String> {
    let ends = row.optional("Master Port").zip(row.optional("Slave Port"));
    let name = match ends {
        Some((writer, reader)) => format!("{writer}-{reader}"),
        None => row.optional("Compute Unit/Port").unwrap_or("(unnamed)").into(),
    };
    let (full, empty) = (row.number("Link Stall")?, row.number("Link Starve")?);
    let stream = part.streams.entry(&name, || streams::named(&name))?;
    (stream.full_percent, stream.empty_percent) = (full, empty);
    Ok(())
}

/// The function `top` is the unit itself. Of the others, only the rows that say when they were
/// running are drawn: the rest tell XRT's viewer how to lay those out.
fn emulated_event(
    row: &Cells<'_>,
    part: &mut Part,
    intervals: &mut Intervals,
) -> Result<(), String> {
    let (kernel, unit) = (row.text("Kernel")?, row.text("Compute Unit")?);
    let times = row.nanos("Start Time")?.zip(row.nanos("End Time")?);
    let interval =
        times.map(|(start, end)| Interval::new(start, end)).ok_or("the row has no time")?;
    match row.text("Data Type")?.to_lowercase().as_str() {
        "top" => {
            let lane = Lane::new(Activity::Execution, Shade::Kernel, kernel);
            part.count(Lane { row: unit, ..lane }, interval, intervals)
        }
        "outstanding" if row.count("Value")? > 0 => {
            let name = format!("{unit}/{}", row.text("Function")?);
            part.add(Lane::new(Activity::Detail, Shade::Other, &name), interval, intervals)
        }
        _ => part.unit(unit, Some(kernel)).map(drop),
    }
}
