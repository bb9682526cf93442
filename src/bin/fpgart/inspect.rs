//! `fpgart inspect`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use fpgart::bitstream::{Bitstream, Description, Format, KernelInfo};
use fpgart::fallback::{ChannelInfo, Review};
use serde::Serialize;

use crate::files::seekable;
use crate::output::{Output, size, yes_or_no};
use crate::run::SourceFlags;

/// Show what a bitstream, a bundle or a source holds; needs no device
#[derive(clap::Args)]
pub struct Inspect {
    /// An xclbin, aocx, aocr, QOCLPB, bundle or .cl file
    file: PathBuf,
    #[command(flatten)]
    source: SourceFlags,
    /// Read all of a bundle, and check its CRC-32 sums
    #[arg(long)]
    verify: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct SourceDescription<'a> {
    #[serde(flatten)]
    design: &'a Description,
    channels: &'a [ChannelInfo],
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let file = Bitstream::open(seekable(&self.file)?)?;
        let design = file.description();
        if design.format == Format::Source {
            return self.show_source(&file);
        }
        if !matches!(design.format, Format::Xclbin | Format::Aocx | Format::Qoclpb | Format::Bundle)
        {
            bail!(
                "{} is {}, not an xclbin, an aocx, a QOCLPB container, a bundle or OpenCL C",
                file.origin(),
                design.format
            );
        }
        if let Some((entry, damage)) =
            design.entries.iter().find_map(|entry| Some((entry, entry.damage.as_ref()?)))
        {
            bail!("cannot use {} in {}: {damage}", entry.name, file.origin());
        }
        if self.verify {
            file.verify()?;
        }
        warn_of_changed_sources(&file);
        let mut output = Output::shared()?;
        if self.json {
            return output.json(design);
        }
        output.line(format!("{}: {}, {}", file.origin(), design.format, size(file.size())))?;
        if design.entries.is_empty() {
            return print(&mut output, design);
        }
        for entry in &design.entries {
            let device = entry.device_vendor.as_ref().zip(entry.address_bits);
            let device =
                device.map_or(String::new(), |(vendor, bits)| format!(" ({vendor}, {bits}-bit)"));
            output.line(format!(
                "\n{}{device}: {}, {}",
                entry.name,
                entry.description.format,
                size(entry.size)
            ))?;
            print(&mut output, &entry.description)?;
        }
        Ok(())
    }

    fn show_source(&self, file: &Bitstream) -> Result<()> {
        let review = self.source.add_to(file.clone().into()).review(None)?;
        let Review { kernels, channels, findings, .. } = &review;
        if kernels.is_empty() && review.has_errors() {
            let lines = findings.iter().map(|finding| format!("\n{finding}"));
            bail!("cannot read the kernels of {}{}", file.origin(), String::from_iter(lines));
        }
        let (mut output, mut design) = (Output::shared()?, file.description().clone());
        design.kernels.clone_from(kernels);
        if self.json {
            return output.json(&SourceDescription { design: &design, channels });
        }
        output.line(format!("{}: {}, {}", file.origin(), design.format, size(file.size())))?;
        print(&mut output, &design)?;
        output.table("  ", channels.iter().map(channel_row))
    }
}

fn channel_row(channel: &ChannelInfo) -> [String; 3] {
    let ChannelInfo { name, type_name, bounds, depth, port, writers, readers, .. } = channel;
    let bounds = String::from_iter(bounds.iter().map(|bound| format!("[{bound}]")));
    let other = || port.as_ref().map_or("nothing".into(), |port| format!("port {port}"));
    let [from, to] =
        [writers, readers].map(|end| joined(end.iter().cloned()).unwrap_or_else(other));
    [
        format!("channel {type_name} {name}{bounds}"),
        depth.map(|depth| format!("depth {depth}")).unwrap_or_default(),
        format!("from {from} to {to}"),
    ]
}

pub fn warn_of_changed_sources(file: &Bitstream) {
    for source in file.changed_sources() {
        log::warn!("{} has changed since {} was built from it", source.display(), file.origin());
    }
}

fn joined(items: impl Iterator<Item = String>) -> Option<String> {
    Some(items.collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
}

fn print(output: &mut Output, design: &Description) -> Result<()> {
    let banks = design.banks.iter().filter(|bank| bank.used);
    let facts = [
        ("target", design.target.map(|target| target.to_string())),
        ("code", (!design.has_code).then(|| "none, only metadata".into())),
        ("board", design.board.clone()),
        ("stands for", design.stands_for.clone()),
        ("part", design.part.clone()),
        ("id", design.id.clone()),
        ("interface", joined(design.interface_uuids.iter().cloned())),
        (
            "shell timestamp",
            design.shell_timestamp.filter(|&time| time != 0).map(|time| time.to_string()),
        ),
        ("tool version", design.tool_version.clone()),
        ("signed", design.signed.then(|| "yes".into())),
        (
            "clocks",
            joined(design.clocks.iter().map(|clock| {
                format!("{} {} MHz", clock.name, (clock.mhz * 100.0).round() / 100.0)
            })),
        ),
        ("banks in use", joined(banks.map(|bank| format!("{} ({})", bank.name, size(bank.size))))),
        ("profiling counters", design.profiling_counters.map(yes_or_no)),
        ("embedded source", joined(design.sources.iter().cloned())),
    ];
    let streams = design.streams.iter().map(|stream| {
        let ends = joined(stream.ends.iter().map(|end| end.unit.clone()));
        ("stream", Some(format!("{} joins {}", stream.name, ends.unwrap_or_default())))
    });
    let notes = design.notes.iter().map(|note| ("note", Some(note.clone())));
    let rows = facts.into_iter().chain(streams).chain(notes);
    output.table("  ", rows.filter_map(|(name, value)| Some([name.into(), value?])))?;
    design.kernels.iter().try_for_each(|kernel| print_kernel(output, design, kernel))
}

fn print_kernel(output: &mut Output, design: &Description, kernel: &KernelInfo) -> Result<()> {
    let shape = match kernel.required_local_size {
        _ if kernel.autorun => "  autorun".into(),
        Some([x, y, z]) if kernel.ndrange => format!("  NDRange, local size {x}x{y}x{z}"),
        _ if kernel.ndrange => "  NDRange".into(),
        _ => String::new(),
    };
    output.line(format!("  kernel {kernel}{shape}"))?;
    let wiring = |(index, banks): (&u32, &Vec<u32>)| {
        let name =
            kernel.args.iter().find(|arg| arg.index == *index).and_then(|arg| arg.name.clone());
        let banks: Vec<&str> =
            banks.iter().filter_map(|&bank| Some(design.bank(bank)?.name.as_str())).collect();
        format!("{} on {}", name.unwrap_or_else(|| format!("#{index}")), banks.join(" or "))
    };
    let units = kernel.units.iter().map(|unit| {
        [format!("unit {}", unit.name), joined(unit.banks.iter().map(wiring)).unwrap_or_default()]
    });
    output.table("    ", units)
}
