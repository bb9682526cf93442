//! `fpgart devices`.

use anyhow::Result;
use fpgart::{DeviceInfo, Error, Selector};

use crate::output::{Output, size, yes_or_no};

/// List the devices
#[derive(clap::Args)]
pub struct Devices {
    /// Show all that is known about each
    #[arg(short, long)]
    long: bool,
    /// Print JSON, which `check --saved` reads
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub fn run(self) -> Result<()> {
        let mut output = Output::exclusive()?;
        let listing = fpgart::devices();
        if listing.devices.is_empty() {
            log::warn!(
                "{}",
                Error::NoDevice { selector: Selector::Auto, listing: listing.clone() }
            );
        } else {
            listing.problems.iter().for_each(|problem| log::warn!("{problem}"));
        }
        for card in fpgart::cards_on_bus() {
            if !listing
                .devices
                .iter()
                .any(|device| device.counts_as_card() && device.board.vendor == card.vendor)
            {
                log::warn!("no OpenCL driver offers {card}; see `fpgart doctor`");
            }
        }
        if self.json {
            return output.json(&listing.devices);
        }
        let rows = listing.devices.iter().enumerate().map(|(index, device)| summary(index, device));
        if !self.long {
            return output.table("", rows);
        }
        for (row, device) in rows.zip(&listing.devices) {
            output.table("", [row])?;
            output.table(
                "     ",
                details(device).into_iter().filter_map(|(name, value)| Some([name.into(), value?])),
            )?;
        }
        Ok(())
    }
}

fn summary(index: usize, device: &DeviceInfo) -> [String; 5] {
    let remarks = [
        device.board.pci_address.clone(),
        device.emulated.then(|| "emulated".into()),
        device.in_use_by.as_ref().map(|user| format!("in use by {user}")),
        device.missing.clone(),
    ];
    let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join("; ");
    [
        index.to_string(),
        device.board.vendor.to_string(),
        device.kind.to_string(),
        device.board.name.clone(),
        remarks,
    ]
}

fn details(device: &DeviceInfo) -> [(&'static str, Option<String>); 12] {
    let (board, shell) = (&device.board, device.board.shell.as_ref());
    let known = |value| Some(yes_or_no(value)).filter(|_| !board.unopened);
    [
        ("platform", Some(device.platform.clone())),
        ("serial number", device.serial.clone()),
        ("version", board.platform_version.clone()),
        ("library", Some(device.library.display().to_string())),
        ("driver", device.driver_version.clone()),
        ("runs builds for", board.runs.map(|target| target.to_string())),
        ("builds source", known(board.has_compiler)),
        ("interface", shell.and_then(|shell| Some(shell.interface_uuids.as_ref()?.join(", ")))),
        ("memory", device.memory.map(size)),
        ("largest buffer", device.largest_buffer.map(size)),
        ("local memory", device.local_memory.map(size)),
        ("shared virtual memory", known(device.shared_memory)),
    ]
}
