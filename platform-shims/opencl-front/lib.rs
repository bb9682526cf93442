//! The OpenCL platform that `fpgart exec` puts in front of a device, for hosts that know nothing
//! of fpgart.
//!
//! The host gets the driver's own handles, each with its first word pointed at this dispatch table,
//! so that any ICD loader sends its calls here. Each `unsafe` function has the contract of the
//! OpenCL call that it stands for.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on what the host vouched for")]

mod aliases;
mod commands;
mod disguise;
mod errors;
mod kernels;
mod native;
mod objects;
mod platform;
mod programs;
mod symbols;
mod timeout;
mod trace;
mod unaligned;

use std::sync::{LazyLock, OnceLock};

use fpgart::shim::{
    self, Claim, Disguise, Driver, Settings, explain, report_channels_at_exit, start_logging,
};
use fpgart::{DeviceInfo, Result, Selector};
use fpgart_bitstream::Vendor;
use fpgart_opencl::api::{Api, Callback, EventCallback, Handle, Notify};
use fpgart_opencl::layer::Table;
use fpgart_opencl::{DeviceId, Platform};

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
#[inline]
fn front() -> &'static Front {
    // `wait` makes a call even when it is set.
    FRONT.get().unwrap_or_else(|| FRONT.wait())
}

fn below() -> Api {
    front().platform.api
}

impl Front {
    fn open() -> Result<Self> {
        let (mut devices, mut failures) = (Vec::<Offered>::new(), Vec::new());
        for found in shim::candidates(Selector::Auto)? {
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
                    if shim::is_one_of_several() {
                        break;
                    }
                }
                Err(error) => failures.push(error),
            }
        }
        shim::let_others_start();
        let Some(Offered { id: first, info, .. }) = devices.first() else {
            return Err(fpgart::Error::NoDeviceFits(failures));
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
fn table() -> Api {
    static TABLE: LazyLock<Api> = LazyLock::new(errors::table);
    *TABLE
}

/// [`plain`], and the calls that the front answers itself.
fn answers() -> Api {
    static TABLE: LazyLock<Api> = LazyLock::new(|| {
        let parts = [
            commands::answer,
            disguise::answer,
            platform::answer,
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
fn start() -> bool {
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
