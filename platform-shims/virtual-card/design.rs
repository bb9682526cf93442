//! The design that a card holds: the xclbin's description, and its source on the fallback.

use std::sync::Arc;

use fpgart::shim::Settings;
use fpgart::{DesignSpec, Device, Result};
use fpgart_bitstream::source::BuildOptions;
use fpgart_bitstream::{Bitstream, Board, Description, Shell, Vendor, xclbin};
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
    if card.interface_uuid.is_none() && card.timestamp.is_none() {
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
        let design = Arc::new(Self::new(file.description(), bytes)?);
        // Channels and autorun kernels have state, which a load must reset.
        if design.built.dataflow().is_none() {
            let mut recent = RECENT.lock();
            recent.insert(0, (identity, design.clone()));
            recent.truncate(KEPT_DESIGNS);
        }
        Ok(design)
    }

    fn new(xclbin: &Description, bytes: &'static [u8]) -> Result<Self> {
        let plain = Settings::default();
        let settings = machine().and_then(|machine| machine.exec.as_ref()).unwrap_or(&plain);
        let device = Device::open(Vendor::Fallback)?;
        let source = match xclbin::kept_source(bytes) {
            Some(text) => Bitstream::from_source(text),
            None => settings.design_for(bytes, &device.info().board)?,
        };
        let has_groups = xclbin.kernels.iter().any(Kernel::runs_by_groups);
        let (prelude, (text, flags)) =
            (if has_groups { GROUP_PRELUDE } else { "" }, flattened(&source, settings)?);
        let built = device.load(DesignSpec::source(format!("{prelude}{text}")).options(flags))?;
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

/// The source with its headers and macros in one text, and the flags to build that with.
pub(super) fn flattened(source: &Bitstream, settings: &Settings) -> Result<(String, String)> {
    source.verify()?;
    let mut options = BuildOptions::default();
    options.parse(&settings.build_options())?;
    let unit = source.source().flatten(&options)?;
    let flags = unit.flags(&options);
    Ok((unit.text, flags))
}
