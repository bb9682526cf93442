//! `fpgart doctor`.

use anyhow::{Result, bail};
use fpgart::doctor::{self, Level};

use crate::output::{Output, exit_now};

/// Examine the cards, drivers and environment, and say how to fix what is wrong
#[derive(clap::Args)]
pub struct Doctor {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self) -> Result<()> {
        let mut output = Output::exclusive()?;
        let findings = doctor::examine();
        if self.json {
            output.json(&findings)?;
        }
        for finding in findings.iter().filter(|_| !self.json) {
            output.line(format!(
                "{:9}{}",
                format!("{:?}", finding.level).to_lowercase(),
                finding.what
            ))?;
            finding.fix.iter().try_for_each(|fix| output.line(format!("{:9}fix: {fix}", "")))?;
        }
        match findings.iter().filter(|finding| finding.level == Level::Problem).count() {
            // A driver may yet crash in its exit handler.
            0 => exit_now(0),
            1 => bail!("found a problem"),
            count => bail!("found {count} problems"),
        }
    }
}
