//! What the cards are like.

use std::env;

use serde::Deserialize;

/// Holds a JSON list of [`CardSettings`]. The default is one plain card.
pub const CARDS_VARIABLE: &str = "FPGART_CARDS";

const MOST_CARDS: usize = 16;

/// One virtual card.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CardSettings {
    /// The name of its shell, which is the device's name.
    pub name: Option<String>,
    /// With either of these, it refuses an xclbin that was built for another shell.
    pub interface_uuid: Option<String>,
    pub timestamp: Option<u64>,
    /// What its power sensor reads, if it has one.
    pub watts: Option<f64>,
    /// Leaves XRT to copy between buffers through the host.
    pub no_copy_engine: bool,
    pub faults: Vec<Fault>,
    /// The number of the allocation, load or transfer that fails, from 1.
    pub failing_call: Option<u64>,
}

/// Commands that go wrong.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub kernel: String,
    /// Which of that kernel's commands since the load, from 1. The default is all.
    pub command: Option<u64>,
    pub ends: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Error,
    Abort,
    Never,
}

impl CardSettings {
    /// The error says what is wrong with [`CARDS_VARIABLE`].
    pub fn from_environment() -> Result<Vec<Self>, String> {
        let json = env::var(CARDS_VARIABLE).ok().filter(|json| !json.trim().is_empty());
        let mut cards: Vec<Self> = serde_json::from_str(json.as_deref().unwrap_or("[{}]"))
            .map_err(|why| format!("{CARDS_VARIABLE} is not a JSON list of cards: {why}"))?;
        // The default is as many plain cards as `emconfigutil` was asked for.
        if json.is_none_or(|json| json == "[{}]") {
            let count = crate::driver::xrt_emulated_devices().map_or(1, |(_, count)| count);
            cards.resize_with(count.clamp(1, MOST_CARDS), Self::default);
        }
        match cards.len() {
            ..=MOST_CARDS => Ok(cards),
            count => Err(format!("{CARDS_VARIABLE} lists {count} cards; the most is {MOST_CARDS}")),
        }
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("xilinx_fpgart_virtual_1_0")
    }

    /// How a kernel's command of this number is to go wrong, if it is.
    pub fn fault(&self, kernel: &str, number: u64) -> Option<Ending> {
        let applies = |fault: &&Fault| {
            fault.kernel == kernel && fault.command.is_none_or(|only| only == number)
        };
        self.faults.iter().find(applies).map(|fault| fault.ends)
    }
}
