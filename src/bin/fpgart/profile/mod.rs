//! `fpgart profile`.

#[derive(clap::Args)]
pub struct Profile {}

impl Profile {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("not available")
    }
}
