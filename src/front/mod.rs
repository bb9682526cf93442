//! The OpenCL platform that `fpgart exec` puts in front of a device, for hosts that know nothing
//! of fpgart. It is public only for the library that exports it.
//!
//! The host gets the driver's own handles, each with its first word pointed at this dispatch table,
//! so that any ICD loader sends its calls here. Each `unsafe` function has the contract of the
//! OpenCL call that it stands for.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on what the host vouched for")]

mod commands;
mod design;
mod disguise;
mod errors;
mod exports;
mod kernels;
mod objects;
mod programs;
mod settings;
mod timeout;
mod trace;
mod unaligned;

use std::io::Write;
use std::sync::{LazyLock, OnceLock};

pub(crate) use design::explain;
pub use exports::{extension, list_platforms};
pub use settings::{Disguise, Settings};
pub(crate) use timeout::give_up;

use crate::bitstream::Vendor;
use crate::driver::{self, Claim, Driver};
pub use crate::driver::{xrt_library_folder, xrt_needs_root};
pub use crate::opencl::api::{Absent, Api, Callback, EventCallback, Handle, NativeKernel, Notify};
use crate::opencl::layer::Table;
use crate::opencl::{DeviceId, Platform};
pub use crate::runtime::cache_folder;
use crate::{DeviceInfo, Result, Selector, fallback};

struct Front {
    platform: Platform,
    devices: Vec<Offered>,
    settings: Settings,
}

/// A device that the host sees.
struct Offered {
    id: DeviceId,
    info: DeviceInfo,
    driver: &'static dyn Driver,
    _claim: Claim,
}

static FRONT: OnceLock<Front> = OnceLock::new();

/// The host has no handle to call with before this is set.
fn front() -> &'static Front {
    FRONT.wait()
}

fn below() -> Api {
    front().platform.api
}

impl Front {
    fn open() -> Result<Self> {
        let (mut devices, mut failures) = (Vec::<Offered>::new(), Vec::new());
        for found in driver::candidates(Selector::Auto)? {
            match found.claim_for_host() {
                Ok((id, ..))
                    if devices
                        .first()
                        .is_some_and(|first| first.id.platform.raw != id.platform.raw) =>
                {
                    break;
                }
                Ok((id, _claim, info)) => {
                    devices.push(Offered { id, info, driver: found.driver(), _claim });
                    if driver::is_one_of_several() {
                        break;
                    }
                }
                Err(error) => failures.push(error),
            }
        }
        driver::instruments::let_others_start();
        let Some(Offered { id: first, info, .. }) = devices.first() else {
            return Err(crate::Error::NoDeviceFits(failures));
        };
        log::info!("the host runs on {info}");
        let mut settings = Settings::from_environment().unwrap_or_default();
        settings.disguise.take_if(|_| info.board.vendor != Vendor::Fallback);
        Ok(Self { platform: first.platform, devices, settings })
    }

    fn is_fallback(&self) -> bool {
        self.devices[0].info.board.vendor == Vendor::Fallback
    }

    fn device(&self, device: Handle) -> &Offered {
        self.devices.iter().find(|known| known.id.raw.0 == device).unwrap_or(&self.devices[0])
    }
}

/// The dispatch table that the host gets: `answers`, with each failure explained.
pub fn table() -> Api {
    static TABLE: LazyLock<Api> = LazyLock::new(errors::table);
    *TABLE
}

/// [`plain`], and the calls that the front answers itself.
fn answers() -> Api {
    static TABLE: LazyLock<Api> = LazyLock::new(|| {
        let parts = [
            commands::answer,
            disguise::answer,
            exports::answer,
            kernels::answer,
            objects::answer,
            programs::answer,
            unaligned::answer,
        ];
        parts.into_iter().fold(Table::over::<Front>(), |table, answer| answer(table)).finish()
    });
    *TABLE
}

/// The driver's table, with what the front does for every command.
fn plain() -> Api {
    static TABLE: LazyLock<Api> = LazyLock::new(|| Table::over::<Front>().finish());
    *TABLE
}

/// Finds the device, once. Returns whether there is one.
pub fn start() -> bool {
    static STARTED: LazyLock<bool> = LazyLock::new(|| {
        start_logging();
        let Ok(front) = Front::open().inspect_err(|error| log::error!("{error}")) else {
            return false;
        };
        let handles =
            front.devices.iter().map(|device| device.id.raw.0).chain([front.platform.raw.0]);
        for handle in handles {
            unsafe { objects::adopt(handle) };
        }
        report_channels_at_exit(&front.settings);
        FRONT.get_or_init(|| front);
        true
    });
    *STARTED
}

/// Sends the log to standard error, at the level that `FPGART_LOG` gives, for a host that has no logger.
pub fn start_logging() {
    let levels = env_logger::Env::new()
        .filter_or("FPGART_LOG", format!("warn,{}=info", fallback::FAULT_TARGET));
    let _ = env_logger::Builder::from_env(levels)
        .format(|out, record| writeln!(out, "fpgart: {}", record.args()))
        .try_init();
}

/// Does what `--channels` and `--deepen` ask for.
pub(crate) fn report_channels_at_exit(settings: &Settings) {
    static WANTS_ALL: OnceLock<bool> = OnceLock::new();
    extern "C" fn print() {
        for channels in fallback::kept_reports() {
            let table = fallback::channel_table(&channels, WANTS_ALL.get() == Some(&true));
            if !table.is_empty() {
                log::warn!("the design's channels:\n{}", table.trim_end());
            }
        }
    }
    let is_wanted = settings.reports_channels || std::env::var_os("FPGART_DEEPEN").is_some();
    if is_wanted && WANTS_ALL.set(settings.reports_channels).is_ok() {
        fallback::keep_reports();
        unsafe { nix::libc::atexit(print) };
    }
}
