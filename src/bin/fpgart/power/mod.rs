//! `fpgart power`.

#[derive(clap::Args)]
pub struct Power {}

impl Power {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("not available")
    }
}
