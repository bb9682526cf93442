//! The flags and the report for designs with channels.

use std::path::PathBuf;

use anyhow::Result;
use fpgart::Design;
use fpgart::fallback::Dataflow;
use fpgart::profile::ChannelReport;

use crate::output::Output;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "On the fallback")]
pub struct ChannelFlags {
    /// Add a file with the C models of RTL functions
    #[arg(long, value_name = "FILE")]
    pub model: Vec<PathBuf>,
    /// Vary the schedule, to show results that depend on it
    #[arg(long, value_name = "NUMBER")]
    pub seed: Option<u64>,
    /// Let a full channel grow where it would deadlock, and report the depths needed
    #[arg(long)]
    pub deepen: bool,
    /// Report each channel's items, peak fill and stalls
    #[arg(long)]
    pub channels: bool,
}

impl ChannelFlags {
    pub fn apply(&self, design: &Design) -> Result<Option<Dataflow>> {
        let Some(dataflow) = design.dataflow() else {
            let (name, device) = (design.origin(), design.device().info());
            if self.seed.is_some() || self.deepen || self.channels {
                log::warn!("{name} has no channels that fpgart schedules on {device}");
            }
            return Ok(None);
        };
        self.seed.map_or(Ok(()), |seed| dataflow.set_seed(seed))?;
        if self.deepen {
            dataflow.deepen()?;
        }
        if self.channels {
            dataflow.set_threads(1)?;
        }
        Ok(Some(dataflow))
    }

    pub fn print(&self, output: &mut Output, channels: &[ChannelReport]) -> Result<()> {
        fpgart::fallback::channel_table(channels, self.channels)
            .lines()
            .try_for_each(|line| output.line(line))
    }
}
