//! `--port NAME=FILE`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fpgart::Design;
use fpgart::data::Layout;
use fpgart::fallback::{Dataflow, Port};

use crate::Usage;
use crate::files::{Files, Filling};

pub fn parse(text: &str) -> Result<(String, PathBuf)> {
    let (name, file) = text.split_once('=').context("expected NAME=FILE")?;
    Ok((name.into(), file.into()))
}

/// The ports that have been given files.
#[derive(Default)]
pub struct Ports {
    dataflow: Option<Dataflow>,
    outputs: Vec<Port>,
}

impl Ports {
    pub fn connect(
        design: &Design,
        given: &[(String, PathBuf)],
        files: &mut Files,
    ) -> Result<Self> {
        if given.is_empty() {
            return Ok(Self::default());
        }
        let no_ports = || format!("{} has no ports on {}", design.origin(), design.device().info());
        let (dataflow, mut outputs) = (design.dataflow().with_context(no_ports)?, Vec::new());
        for (position, (name, file)) in given.iter().enumerate() {
            let is_new = given[..position].iter().all(|(earlier, _)| earlier != name);
            ensure!(is_new, Usage(format!("port {name} is given twice")));
            let mut port = dataflow.port(name)?;
            if port.data_type().element.is_none() {
                port = port.with_type(design.port_type(name));
            }
            if port.is_output() {
                port.drain_into(files.create(file, Layout::new(port.data_type(), None))?)?;
                outputs.push(port);
            } else {
                port.feed_from(files.claim(file)?)?;
            }
        }
        Ok(Self { dataflow: Some(dataflow), outputs })
    }

    /// Waits until the autorun kernels have worked off the input, and reports what is left.
    pub fn settle(&self, timeout: Option<Duration>) -> Result<()> {
        let Some(dataflow) = &self.dataflow else { return Ok(()) };
        dataflow.finish(timeout)?.iter().for_each(|leftover| log::warn!("{leftover}"));
        Ok(())
    }

    /// For each output, what waits until all its elements are written.
    pub fn results(&self) -> impl Iterator<Item = Filling<'_>> {
        self.outputs.iter().map(|port| -> Filling<'_> {
            Box::new(|| port.disconnect()?.context("a port has lost its file"))
        })
    }
}
