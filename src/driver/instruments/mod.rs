//! The vendors' own profilers and sensors.

pub(crate) mod counters;
mod dump_files;
mod sensors;

use std::ffi::{CString, c_char, c_int};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub(crate) use dump_files::collect;
pub use dump_files::let_others_start;
use fpgart_base::sysfs::entries;
use fpgart_bitstream::Vendor;
use fpgart_opencl::instruments::Profiler;
use fpgart_opencl::{DeviceId, load_library};
use fpgart_report::ProfileError;
pub(super) use sensors::PROGRAMMING;
pub(crate) use sensors::sensor_of;

use super::{DeviceInfo, DeviceKind, Family, variable};
use crate::environment::set_default;
use crate::trace::DeviceTrace;

const INTEL_SWITCH: &str = "ACL_RUNTIME_PROFILING_ACTIVE";
/// It adds rows for transfers, and for kernels without counters.
const INTEL_TIMER_SWITCH: &str = "ACL_PROFILE_TIMER";
/// XRT takes a boolean key of `xrt.ini` from the environment too, and the rest from the user's file.
const XRT_SWITCHES: [&str; 2] = ["Debug.opencl_trace", "Debug.device_counters"];
const XRT_CORE: &str = "libxrt_coreutil.so.2";

/// Whether each vendor's profiler was turned on.
static INTEL: OnceLock<bool> = OnceLock::new();
static XRT: OnceLock<bool> = OnceLock::new();

/// Runs before a driver is loaded, with what its file name suggests.
pub(super) fn prepare(family: Option<Family>, library: &Path) {
    let is_safe = |guarded: Result<(), ProfileError>| {
        guarded.inspect_err(|error| log::warn!("the profiler stays off: {error}")).is_ok()
    };
    match family {
        Some(Family::Xrt) => XRT.get_or_init(|| {
            let is_on = counters::settle_request() && is_safe(redirect_xrt(library));
            XRT_SWITCHES.iter().filter(|_| is_on).for_each(|name| _ = set_default(name, "true"));
            is_on
        }),
        // Board makers ship Intel's runtime under names of their own.
        Some(Family::IntelBoard) | None => INTEL.get_or_init(|| {
            let is_switched_on = || variable(INTEL_SWITCH).as_deref() == Some("1");
            let is_wanted = is_switched_on() || counters::settle_request();
            if !is_wanted || !is_safe(dump_files::guard_intel()) {
                return false;
            }
            if set_default(INTEL_SWITCH, "1") {
                set_default(INTEL_TIMER_SWITCH, "1");
            }
            is_switched_on()
        }),
        Some(_) => return,
    };
}

/// Has XRT write into a folder of its own. In the current one it would truncate `summary.csv`,
/// which many hosts call their own results.
fn redirect_xrt(driver: &Path) -> Result<(), ProfileError> {
    type Set = unsafe extern "C" fn(*const c_char, *const c_char) -> c_int;
    let refused = |why| ProfileError::Write { path: ".".into(), cause: io::Error::other(why) };
    // Debian's XRT 2.25 has no profiler, and does not start if it is asked for one.
    if let Ok(modules) = driver.canonicalize().map(|real| real.with_file_name("xrt/module"))
        && entries(&modules, "libxdp_opencl_trace_plugin").is_empty()
    {
        let device = format!("the XRT of {}", driver.display());
        return Err(ProfileError::NoProfiler { device, why: "it has no plugins in xrt/module" });
    }
    // Only keys that are true or false can come from the environment.
    let core = load_library(&driver.with_file_name(XRT_CORE))
        .or_else(|_| load_library(XRT_CORE.as_ref()))
        .map_err(|why| refused(format!("{XRT_CORE} {why}")))?;
    // SAFETY: xrt_ini.h gives this function's name and signature.
    let set = unsafe { core.get::<Set>(c"xrtIniStringSet") };
    let set = set.map_err(|why| refused(why.to_string()))?;
    let folder = dump_files::guard_xrt()?.into_os_string().into_encoded_bytes();
    let folder = CString::new(folder).unwrap_or_default();
    // SAFETY: both are C strings, which the call copies.
    match unsafe { set(c"Debug.profiling_directory".as_ptr(), folder.as_ptr()) } {
        0 => Ok(()),
        _ => Err(refused("XRT has started already, and keeps to this folder".into())),
    }
}

/// Whether the driver's profiler needs no calls, and writes all that it has at the end.
pub(crate) fn profiles_by_itself(info: &DeviceInfo) -> bool {
    info.board.vendor == Vendor::Xilinx && XRT.get() == Some(&true)
}

/// The calls that dump a device's counters, or why there are none.
pub(crate) fn profiler_of(id: DeviceId, info: &DeviceInfo) -> Result<Profiler, ProfileError> {
    let lacking = |why| ProfileError::NoProfiler { device: info.to_string(), why };
    let is_switched_off = variable(INTEL_SWITCH).is_some_and(|value| value != "1");
    match (info.board.vendor, info.kind) {
        (Vendor::Xilinx, _) if XRT.get() != Some(&true) => Err(ProfileError::NotRequested),
        (Vendor::Xilinx, _) => Err(lacking("XRT writes its profile when the process ends")),
        (Vendor::Intel, DeviceKind::Emulator | DeviceKind::Noop) => {
            Err(lacking("an emulator has no counters; FPGART_TRACE times its kernels"))
        }
        (Vendor::Intel, _) if is_switched_off => {
            Err(lacking("ACL_RUNTIME_PROFILING_ACTIVE is set, and not to 1"))
        }
        (Vendor::Intel, _) if INTEL.get() != Some(&true) => Err(ProfileError::NotRequested),
        (Vendor::Intel, _) => {
            Profiler::of(id).ok_or_else(|| lacking("its runtime has no profiling calls"))
        }
        _ => Err(lacking("only an FPGA has counters; FPGART_TRACE times its kernels")),
    }
}

/// Where this process's `profile.mon` is now.
pub(crate) fn dump_path() -> PathBuf {
    dump_files::path_of(dump_files::INTEL_DUMP)
}

/// `None` if the timeline is off. A context on the device must be open until this is dropped,
/// since asking a closed Intel board for its power would open it and reset its kernels.
pub fn trace_of(id: DeviceId, info: &DeviceInfo) -> Option<DeviceTrace> {
    DeviceTrace::named(id.key(), info.to_string(), || sensor_of(id, info))
}
