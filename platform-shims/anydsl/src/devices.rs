//! AnyDSL's numbers for devices, and its profiling modes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, CString, c_char};
use std::sync::LazyLock;

use fpgart::bitstream::Vendor;
use fpgart::{Device, DeviceInfo, DeviceKind, Selector};
use parking_lot::Mutex;

use crate::{fail, or_fail};

const HOST: i32 = 0;
const OPENCL: i32 = 2;
const PLATFORMS: [&str; 6] = ["CPU", "CUDA", "OpenCL", "HSA", "PAL", "Level Zero"];

static OPEN: Mutex<BTreeMap<usize, (&Device, &CStr)>> = Mutex::new(BTreeMap::new());

fn profiles(mode: &str) -> bool {
    env::var("ANYDSL_PROFILE")
        .is_ok_and(|modes| modes.split_whitespace().any(|word| word.eq_ignore_ascii_case(mode)))
}

/// Runs before any driver is loaded.
fn start() {
    static STARTED: LazyLock<()> = LazyLock::new(|| {
        fpgart::shim::start_logging();
        if profiles("FPGA_DYNAMIC")
            && let Err(error) =
                fpgart::profile::request_counters(fpgart::profile::Dumps::AfterEachLaunch)
        {
            log::warn!("ANYDSL_PROFILE=FPGA_DYNAMIC has no effect: {error}");
        }
    });
    *STARTED
}

fn is_chosen() -> bool {
    env::var_os("FPGART_DEVICE").is_some_and(|device| !device.is_empty())
}

/// Each device with its index in fpgart's listing, in the order of Debian's ICD loader: platforms
/// with more GPUs first, then those with more CPUs. The device that `FPGART_DEVICE` names leads.
fn numbering() -> Vec<(usize, DeviceInfo)> {
    let all = fpgart::devices().devices;
    let rank = |device: &DeviceInfo| {
        let count = |kind| {
            all.iter().filter(|other| other.library == device.library && other.kind == kind).count()
        };
        Reverse((count(DeviceKind::Gpu), count(DeviceKind::Cpu)))
    };
    let chosen = is_chosen().then(|| or_fail(fpgart::selected_devices(Selector::Auto)).remove(0));
    let first = all.iter().position(|device| Some(device) == chosen.as_ref());
    let mut devices: Vec<_> = all.iter().cloned().enumerate().collect();
    devices.sort_by_key(|(index, device)| (Some(*index) != first, rank(device)));
    devices
}

fn open(number: usize) -> Device {
    start();
    if number == 0 && is_chosen() {
        return or_fail(Device::open(Selector::Auto));
    }
    let devices = numbering();
    let Some((index, info)) = devices.get(number) else {
        or_fail(fpgart::selected_devices(Selector::Auto));
        fail(format!("there is no OpenCL device {number}; there are {}", devices.len()))
    };
    // A card whose driver is broken must not leave the program on the CPU unnoticed.
    if info.board.vendor == Vendor::Fallback && !is_chosen() {
        for card in or_fail(fpgart::selected_devices(Selector::Auto))
            .iter()
            .filter(|device| device.counts_as_card())
        {
            log::warn!("OpenCL device {number} is {info}; FPGART_DEVICE can make {card} device 0");
        }
    }
    or_fail(Device::open(*index))
}

fn entry(mask: i32) -> Option<(&'static Device, &'static CStr)> {
    match (mask & 0xf, (mask >> 4) as usize) {
        (HOST, 0) => None,
        (HOST, number) => fail(format!("there is no CPU device {number}")),
        (OPENCL, number) => Some(*OPEN.lock().entry(number).or_insert_with(|| {
            let device = Box::leak(Box::new(open(number)));
            (device, Box::leak(CString::new(&*device.info().board.name).unwrap_or_default().into()))
        })),
        (platform, _) => {
            let name = PLATFORMS
                .get(platform as usize)
                .map_or(format!("platform {platform}"), |name| name.to_string());
            fail(format!("fpgart's libruntime.so serves the host and OpenCL, not {name}"))
        }
    }
}

/// `None` for the host.
pub fn device(mask: i32) -> Option<&'static Device> {
    entry(mask).map(|(device, _)| device)
}

pub fn opencl_device(mask: i32, call: &str) -> &'static Device {
    device(mask).unwrap_or_else(|| fail(format!("{call} needs an OpenCL device, not the host")))
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_info() {
    start();
    let devices = numbering();
    let mut text = format!(
        "Available platforms:\n    * CPU: 1 device(s)\n      + (0) host\n    * OpenCL: {} device(s)\n",
        devices.len()
    );
    for (number, (_, device)) in devices.iter().enumerate() {
        text += &format!("      + ({number}) {}\n", device.board.name);
    }
    unsafe { libc::printf(c"%s".as_ptr(), CString::new(text).unwrap_or_default().as_ptr()) };
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_device_name(mask: i32) -> *const c_char {
    entry(mask).map_or(c"host", |(_, name)| name).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_device_check_feature_support(mask: i32, _feature: *const c_char) -> bool {
    device(mask);
    false
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_synchronize(mask: i32) {
    or_fail(opencl_device(mask, "anydsl_synchronize").finish());
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_get_kernel_time() -> u64 {
    let time = |(device, _): &(&Device, _)| {
        let time = device.kernel_time();
        time.or_else(|| {
            log::warn!("{} does not time its kernels, so they are left out", device.info());
            None
        })
    };
    OPEN.lock()
        .values()
        .filter(|_| profiles("FULL"))
        .filter_map(time)
        .sum::<std::time::Duration>()
        .as_micros() as u64
}
