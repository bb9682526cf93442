//! The one way in which a file becomes a program, for the Rust API and for hosts under `exec`.

use std::sync::Arc;
use std::time::Instant;

use fpgart_bitstream::source::{BuildOptions, CANCEL_FLAG, CHECK_FLAG, OVERREAD_FLAG};
use fpgart_bitstream::{Bitstream, Format};
use fpgart_opencl::Context;

use super::compile::{self, Built};
use super::signature;
use crate::driver::{Confirmation, Driver};
use crate::{DeviceInfo, Error, Result};

/// An open device.
#[allow(missing_docs, reason = "the types say what they are")]
pub struct Loader<'a> {
    pub context: &'a Arc<Context>,
    pub info: &'a DeviceInfo,
    pub driver: &'static dyn Driver,
}

impl Loader<'_> {
    /// The checks that need no driver, and so come before the device gives up its design.
    pub fn check(&self, file: &Bitstream) -> Result<()> {
        if let Some(missing) = &self.info.missing {
            return Err(Error::NotReady {
                device: self.info.to_string(),
                missing: missing.clone(),
            });
        }
        Ok(file.verify()?)
    }

    /// Loads a file that fits the device and has passed [`Self::check`].
    pub fn load(&self, file: &Bitstream, options: &BuildOptions) -> Result<(Built, Confirmation)> {
        let options = &self.with_switches(file, options)?;
        let start = Instant::now();
        let (mut built, confirmation) = match file.description().format {
            Format::Source => (compile::source(self, file, options)?, Confirmation::Confirmed),
            Format::Spirv => (compile::spirv(self, file, options)?, Confirmation::Confirmed),
            _ => self.binary(file)?,
        };
        crate::trace::record_load(self.context.device.key(), self.info, start);
        if self.driver.quirks().refuses_other_source {
            file.match_original(&mut built.kernels).map_err(Error::other_source(file.origin()))?;
        }
        match &confirmation {
            Confirmation::Confirmed => log::info!("loaded {} on {}", file.origin(), self.info),
            Confirmation::Unconfirmed(why) => {
                log::info!("loaded {} on {}, unconfirmed: {why}", file.origin(), self.info)
            }
        }
        Ok((built, confirmation))
    }

    /// The options with the switches that the environment turns on, as far as the driver has them.
    /// A run that was meant to be checked must not pass unchecked.
    fn with_switches(&self, file: &Bitstream, given: &BuildOptions) -> Result<BuildOptions> {
        let (mut options, has_checks) = (given.clone(), self.driver.quirks().has_checks);
        options.add_switches();
        let is_checkable = has_checks && file.description().format == Format::Source;
        if !is_checkable && options.flags.iter().any(|flag| flag == CHECK_FLAG) {
            let feature = "exact checks for this design, as they need its source and the fallback";
            return Err(Error::Unsupported { device: self.info.to_string(), feature });
        }
        if !has_checks {
            options.flags = given
                .flags
                .iter()
                .filter(|flag| ![OVERREAD_FLAG, CANCEL_FLAG].contains(&flag.as_str()))
                .cloned()
                .collect();
        }
        Ok(options)
    }

    fn binary(&self, file: &Bitstream) -> Result<(Built, Confirmation)> {
        let (program, confirmation) = self.driver.load(self.context, self.info, file)?;
        let mut kernels = file.description().kernels.clone();
        if kernels.is_empty() && file.description().format != Format::Xclbin {
            kernels = signature::ask_driver(&program).map_err(Error::loading(file))?;
        }
        let (log, files) = Default::default();
        Ok((Built { program, kernels, log, from_cache: false, files }, confirmation))
    }
}
