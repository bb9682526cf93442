//! The design that a card holds: the xclbin's description, and its source on the fallback.

use std::sync::Arc;

use fpgart::shim::Settings;
use fpgart::{DesignSpec, Device, Result};
use fpgart_bitstream::source::{BuildOptions, TranslationUnit};
use fpgart_bitstream::{Bitstream, Board, Description, Shell, Vendor};
use parking_lot::Mutex;

use super::launch::{GROUP_PRELUDE, Kernel};
use super::{CardSettings, machine};

/// Hosts swap between a few designs, and a build takes far longer than anything else in a load.
const KEPT_DESIGNS: usize = 8;

pub(super) struct Design {
    pub xclbin: Description,
    /// In the order of the xclbin's. The error says why the source cannot stand for that kernel.
    pub kernels: Vec<Result<Arc<Kernel>, String>>,
    pub built: fpgart::Design,
}

/// Whether the card's shell takes the file. A card that was given no shell takes any.
pub(super) fn check_fit(file: &Bitstream, card: &CardSettings) -> Result<(), String> {
    if file.description().is_for_fallback
        || (card.interface_uuid.is_none() && card.timestamp.is_none())
    {
        return Ok(());
    }
    let (mut shell, mut board) = (Shell::default(), Board::any(Vendor::Xilinx));
    shell.interface_uuids = card.interface_uuid.clone().map(|uuid| vec![uuid]);
    shell.timestamp = card.timestamp;
    (board.name, board.shell) = (card.name().into(), Some(shell));
    file.choose(&board).map(drop).map_err(|misfit| misfit.to_string())
}

impl Design {
    /// `bytes` are the file's, and nothing of the result refers to them.
    pub fn of(file: &Bitstream, bytes: &'static [u8]) -> Result<Arc<Self>> {
        static RECENT: Mutex<Vec<(String, Arc<Design>)>> = Mutex::new(Vec::new());
        let identity = file.identity();
        if let Some((_, known)) = RECENT.lock().iter().find(|(known, _)| *known == identity) {
            return Ok(known.clone());
        }
        let design = Arc::new(Self::new(file, bytes)?);
        // Channels and autorun kernels have state, which a load must reset.
        if design.built.dataflow().is_none() {
            let mut recent = RECENT.lock();
            recent.insert(0, (identity, design.clone()));
            recent.truncate(KEPT_DESIGNS);
        }
        Ok(design)
    }

    fn new(file: &Bitstream, bytes: &'static [u8]) -> Result<Self> {
        let xclbin = file.description();
        let plain = Settings::default();
        let settings = machine().and_then(|machine| machine.exec.as_ref()).unwrap_or(&plain);
        let device = Device::open(Vendor::Fallback)?;
        let source = file
            .kept_source()
            .map_or_else(|| settings.design_for(bytes, &device.info().board), Ok)?;
        let has_groups = xclbin.kernels.iter().any(Kernel::runs_by_groups);
        let built = build(&device, &source, if has_groups { GROUP_PRELUDE } else { "" }, settings)?;
        let kernel = |kernel| {
            Kernel::new(kernel, built.description(), source.origin(), has_groups).map(Arc::new)
        };
        Ok(Self {
            kernels: xclbin.kernels.iter().map(kernel).collect(),
            xclbin: xclbin.clone(),
            built,
        })
    }
}

/// Loads a source, with `prelude` before its OpenCL C.
pub(super) fn build(
    device: &Device,
    source: &Bitstream,
    prelude: &str,
    settings: &Settings,
) -> Result<fpgart::Design> {
    if source.description().is_cpp {
        return device.load(DesignSpec::from(source.clone()).options(settings.build_options()));
    }
    // The text names copies of the headers, which last only as long as the unit does.
    let (unit, options) = flattened(source, settings)?;
    device.load(DesignSpec::source(format!("{prelude}{}", unit.text)).options(unit.flags(&options)))
}

pub(super) fn flattened(
    source: &Bitstream,
    settings: &Settings,
) -> Result<(TranslationUnit, BuildOptions)> {
    source.verify()?;
    let mut options = BuildOptions::default();
    options.parse(&settings.build_options())?;
    Ok((source.source().flatten(&options)?, options))
}
