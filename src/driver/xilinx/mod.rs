//! Xilinx's XRT.

mod edge;
mod install;
mod registers;
mod stale_units;

use std::ffi::c_void;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{ptr, thread};

use cl_sys::{CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES};
use fpgart_base::sysfs::{attribute, entries, sysfs};
use fpgart_bitstream::{Bank, Bitstream, Description, Shell, Target};
use fpgart_opencl::xrt::{self, UnitRegisters};
use fpgart_opencl::{CallError, Context, DeviceId, Memory, Program, Progress, Queue};
use install::missing_tools;
#[cfg(feature = "fallback")]
pub use install::{emulated_devices, library_folder, needs_root};
pub(super) use install::{emulation_config, emulation_mode, library_in_system, library_under_root};

use super::{Confirmation, DeviceInfo, DeviceKind, Driver, PLAIN, Quirks};
use crate::{Error, Result};

const CL_MEM_EXT_PTR_XILINX: u64 = 1 << 31;
const XCL_MEM_TOPOLOGY: u32 = 1 << 31;
const XCL_MEM_EXT_HOST_ONLY: u32 = 1 << 29;
const CL_DEVICE_PCIE_BDF: u32 = 0x1120;
/// What emulators and systems on a chip give for their PCI address.
const NO_ADDRESS: &str = "0000:00:00.0";
/// XRT's threads let go of the previous design a moment after the host does.
const SWAP_PAUSES_MS: [u64; 4] = [1, 4, 20, 100];

/// `cl_mem_ext_ptr_t`.
#[repr(C)]
struct BufferExtension {
    flags: u32,
    host: *mut c_void,
    kernel: *mut c_void,
}

pub(super) struct Xrt;

impl Driver for Xrt {
    fn quirks(&self) -> Quirks {
        // The no-op device reports a copy as done without making it.
        let copies = emulation_mode().as_deref() != Some("noop");
        Quirks {
            needs_flush: false,
            holds_one_design: true,
            needs_bank: true,
            retains_args: true,
            copies,
            hidden_failures: xrt::failed_commands,
            recovery: Some(
                "end this process, and reset the card with `xrt-smi reset --device ADDRESS` (`xbutil reset` in older releases)",
            ),
            ..PLAIN
        }
    }

    fn prepare(&self) {
        edge::enable_flat_loads();
    }

    fn describe(&self, device: DeviceId, info: &mut DeviceInfo) {
        const VITIS: (&str, &str) = ("XILINX_VITIS", "Vitis");
        let (kind, runs, missing) = match emulation_mode().as_deref() {
            Some(mode @ "sw_emu") => {
                (DeviceKind::Emulator, Some(Target::Emulation), missing_tools(mode, &[VITIS]))
            }
            Some(mode @ "hw_emu") => {
                let missing = missing_tools(mode, &[VITIS, ("XILINX_VIVADO", "Vivado")]);
                (DeviceKind::Simulator, Some(Target::Simulation), missing)
            }
            Some("noop") => (DeviceKind::Noop, None, None),
            _ => (DeviceKind::Fpga, Some(Target::Hardware), None),
        };
        info.set_kind(kind);
        info.missing = missing;
        // XRT answers with constants that no design is bound by.
        (info.local_memory, info.largest_buffer) = (None, None);
        let board = &mut info.board;
        (board.runs, board.has_compiler) = (runs, false);
        board.is_virtual =
            ["FPGART_EXEC", "FPGART_CARDS"].iter().all(|it| std::env::var_os(it).is_some());
        if kind == DeviceKind::Noop {
            board.name = "XRT no-op device".into();
        } else {
            board.pci_address =
                device.text(CL_DEVICE_PCIE_BDF).filter(|address| address != NO_ADDRESS);
            let card = board
                .pci_address
                .iter()
                .map(|address| sysfs().join("bus/pci/devices").join(address));
            let mut controllers = card.flat_map(|card| entries(card, "xmc."));
            info.serial = controllers
                .find_map(|xmc| attribute(xmc.join("serial_num")))
                .filter(|serial| !serial.is_empty());
            board.shell = board.pci_address.as_deref().map(|address| shell(&sysfs(), address));
        }
    }

    fn environment_fault(&self) -> Option<String> {
        install::environment_fault()
    }

    fn load(
        &self,
        context: &Arc<Context>,
        info: &DeviceInfo,
        design: &Bitstream,
    ) -> Result<(Arc<Program>, Confirmation)> {
        if matches!(info.kind, DeviceKind::Emulator | DeviceKind::Simulator)
            && emulation_config().is_none()
        {
            log::warn!(
                "there is no emconfig.json in EMCONFIG_PATH or beside the program, so XRT emulates its default card"
            );
        }
        let is_vague = |error: &CallError| {
            [CL_OUT_OF_RESOURCES, CL_OUT_OF_HOST_MEMORY].contains(&error.status.0)
        };
        // Only the no-op device gives the other code for this.
        let too_soon =
            if info.kind == DeviceKind::Noop { CL_OUT_OF_HOST_MEMORY } else { CL_OUT_OF_RESOURCES };
        xrt::watch_commands(&info.library);
        let mut program = Program::from_binary(context, design.bytes());
        for pause in SWAP_PAUSES_MS {
            // XRT skips its checks on a second try, which a flawed file must not get.
            if !program.as_ref().is_err_and(|error| error.status.0 == too_soon)
                || !design.description().notes.is_empty()
            {
                break;
            }
            thread::sleep(Duration::from_millis(pause));
            program = Program::from_binary(context, design.bytes());
        }
        let program = program.map_err(|mut error| {
            if is_vague(&error) {
                error = error.noting("XRT gives this code for any fault, such as a card that another process holds; see dmesg");
            }
            error.notes.extend(design.description().notes.iter().cloned());
            Error::loading(design)(error)
        })?;
        if let Some(unit) = stale_units::misplaced_unit(context, info) {
            return Err(Error::Occupied {
                wanted: design.origin().into(),
                held: format!("the record of an earlier design's unit {unit}"),
                obstacle: crate::Obstacle::StaleUnits,
            });
        }
        let program = Arc::new(program);
        check_pipes(&program, design)?;
        let confirmation = match info.emulated {
            true => {
                Confirmation::Unconfirmed("XRT's emulated devices do not say what they hold".into())
            }
            false => confirm(&sysfs(), info.board.pci_address.as_deref(), design)?,
        };
        Ok((program, confirmation))
    }

    fn allocate(
        &self,
        context: &Arc<Context>,
        size: usize,
        bank: Option<&Bank>,
    ) -> Result<Memory, CallError> {
        let Some(bank) = bank else { return context.buffer(size, 0) };
        let host_only = if bank.name.starts_with("HOST[") { XCL_MEM_EXT_HOST_ONLY } else { 0 };
        let flags = XCL_MEM_TOPOLOGY | host_only | bank.index;
        let mut extension =
            BufferExtension { flags, host: ptr::null_mut(), kernel: ptr::null_mut() };
        // SAFETY: this flag makes XRT read the struct, and only during the call.
        let memory = unsafe {
            context.buffer_with(size, CL_MEM_EXT_PTR_XILINX, (&raw mut extension).cast())
        }?;
        make_resident(context, &memory).map(|()| memory)
    }

    fn registers(
        &self,
        device: DeviceId,
        info: &DeviceInfo,
        design: &Description,
        unit: &str,
    ) -> Result<UnitRegisters, String> {
        registers::open(device, info, design, unit)
    }
}

/// XRT loads such a design, and then refuses each kernel that has a pipe with a code that says nothing.
fn check_pipes(program: &Arc<Program>, design: &Bitstream) -> Result<()> {
    for kernel in design.description().kernels.iter().filter(|kernel| kernel.has_pipes) {
        program.kernel(&kernel.name).map_err(|error| {
            let why = format!(
                "kernel {} uses an OpenCL pipe, which XRT takes only up to release 2.9; join the kernels with AXI streams",
                kernel.name
            );
            Error::loading(design)(error.noting(why))
        })?;
    }
    Ok(())
}

/// Until XRT counts a buffer as resident, a write reaches only its copy on the host. Each launch
/// then uploads all of that, over the results of units that started earlier, and a copy between
/// buffers reads what the card never got.
fn make_resident(context: &Arc<Context>, memory: &Memory) -> Result<(), CallError> {
    let queue = Queue::new(context)?;
    // SAFETY: the command has ended when this returns. It moves no data, so it cannot hang.
    let event = unsafe { queue.migrate_undefined(memory) }?;
    queue.finish();
    match event.progress() {
        Progress::Failed(status) => CallError::check("clEnqueueMigrateMemObjects", status.0),
        Progress::Complete | Progress::Unfinished => Ok(()),
    }
}

/// Reads one of the kernel driver's files for a card or, with no address, for the fabric.
fn driver_attribute(sysfs: &Path, address: Option<&str>, name: &str) -> Option<String> {
    let folders = match address {
        Some(address) => vec![sysfs.join("bus/pci/devices").join(address)],
        None => Vec::from_iter(
            entries(sysfs.join("class/drm"), "renderD").iter().map(|node| node.join("device")),
        ),
    };
    folders.iter().find_map(|folder| attribute(folder.join(name)))
}

fn shell(sysfs: &Path, address: &str) -> Shell {
    let card = sysfs.join("bus/pci/devices").join(address);
    let rom = |name: &str| entries(&card, "rom.").iter().find_map(|rom| attribute(rom.join(name)));
    let has_rom_uuid = rom("uuid").is_some_and(|uuid| !uuid.is_empty());
    let is_aws = rom("VBNV").is_some_and(|name| name.contains("aws-"));
    let interfaces = attribute(card.join("interface_uuids")).filter(|lines| !lines.is_empty());
    let driver_version = attribute(sysfs.join("module/xocl/version"));
    let mut shell = Shell::default();
    shell.interface_uuids = interfaces.map(|lines| lines.lines().map(str::to_owned).collect());
    shell.timestamp =
        rom("timestamp").filter(|_| !has_rom_uuid && !is_aws).and_then(|time| time.parse().ok());
    shell.driver_major = driver_version.and_then(|version| version.split('.').next()?.parse().ok());
    shell
}

/// Asks the kernel driver, which lists a uuid for each slot.
fn confirm(sysfs: &Path, address: Option<&str>, design: &Bitstream) -> Result<Confirmation> {
    let name = if address.is_some() { "xclbinuuid" } else { "xclbinid" };
    // The driver of XRT 2.13 and 2.14 for the fabric lists nothing if any slot is empty.
    let held = driver_attribute(sysfs, address, name).filter(|held| !held.is_empty());
    let (Some(held), Some(wanted)) = (held, &design.description().id) else {
        return Ok(Confirmation::Unconfirmed(
            "the kernel driver does not say which xclbin it holds".into(),
        ));
    };
    if held.replace('-', "").contains(&wanted.replace('-', "")) {
        let untouched = || edge::untouched_fabric(design.description(), design.origin());
        let why_not = address.is_none().then(untouched).flatten();
        return Ok(why_not.map_or(Confirmation::Confirmed, Confirmation::Unconfirmed));
    }
    Err(Error::WrongDesign {
        design: design.origin().into(),
        wanted: wanted.clone(),
        held: held.replace('\n', ", "),
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const ADDRESS: &str = "0000:3b:00.1";

    fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path =
                root.path().join(name.replace("CARD", &format!("bus/pci/devices/{ADDRESS}")));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        root
    }

    #[test]
    fn the_timestamp_counts_only_on_old_shells() {
        let stamp = ("CARD/rom.u.0/timestamp", "1561465320\n");
        let old =
            tree(&[stamp, ("CARD/rom.u.0/uuid", "\n"), ("module/xocl/version", "2.13.466,\n")]);
        let facts = |it: Shell| (it.interface_uuids, it.timestamp, it.driver_major);
        assert_eq!(facts(shell(old.path(), ADDRESS)), (None, Some(1_561_465_320), Some(2)));

        let new =
            tree(&[stamp, ("CARD/rom.u.0/uuid", "f8da\n"), ("CARD/interface_uuids", "aa\nbb\n")]);
        assert_eq!(
            facts(shell(new.path(), ADDRESS)),
            (Some(vec!["aa".into(), "bb".into()]), None, None)
        );

        let aws = tree(&[stamp, ("CARD/rom.u.0/VBNV", "xilinx_aws-vu9p-f1_dynamic_5_0\n")]);
        assert_eq!(shell(aws.path(), ADDRESS).timestamp, None);
    }

    #[test]
    fn a_load_is_confirmed_by_the_uuid_in_sysfs() {
        let mut header = [b"xclbin2\0".as_slice(), &[0; 448]].concat();
        header[304..306].copy_from_slice(&456_u16.to_le_bytes());
        header[416..432].fill(0xab);
        let design = Bitstream::from_bytes(header).unwrap();
        let uuid = "abababab-abab-abab-abab-abababababab";
        let verdict = |files: &[_], address| confirm(tree(files).path(), address, &design);

        assert_eq!(
            verdict(&[("CARD/xclbinuuid", uuid)], Some(ADDRESS)).unwrap(),
            Confirmation::Confirmed
        );
        let edge = [("class/drm/renderD128/device/xclbinid", &*format!("0 {uuid}\n"))];
        let on_edge = verdict(&edge, None).unwrap();
        assert!(matches!(on_edge, Confirmation::Unconfirmed(why) if why.contains("only metadata")));
        let silent = [("class/drm/renderD128/device/xclbinid", "")];
        assert!(matches!(verdict(&silent, None), Ok(Confirmation::Unconfirmed(_))));
        assert!(matches!(verdict(&[], Some(ADDRESS)), Ok(Confirmation::Unconfirmed(_))));
        let error =
            verdict(&[("CARD/xclbinuuid", "0123-4567")], Some(ADDRESS)).unwrap_err().to_string();
        assert!(error.contains(uuid) && error.contains("0123-4567"), "{error}");
    }
}
