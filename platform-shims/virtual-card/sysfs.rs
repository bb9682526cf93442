//! The files that the kernel driver would have under `/sys` and `/dev`, in a temporary folder.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, io};

use fpgart_base::sysfs::entries;
use nix::fcntl::{Flock, FlockArg};

use super::CardSettings;
use super::unit::REGISTER_BYTES;

/// A PCI domain and device numbers that no real machine is likely to have.
pub(super) const PCI_DOMAIN: &str = "0fa0:";
pub(super) const DEVICE_FILE_STEM: &str = "/dev/dri/renderD7";
/// XRT 2.25 takes a card only if its real path starts with `/sys/devices`.
pub(super) const DEVICES: &str = "/sys/devices/fpgart";

const PREFIX: &str = "fpgart-card-";
/// It is written once the tree is locked.
const OWNED: &str = "owned";

pub(super) struct Tree {
    /// It stands for `/`.
    pub root: PathBuf,
    _lock: Flock<File>,
}

fn lock(root: &Path) -> io::Result<Flock<File>> {
    Flock::lock(File::open(root)?, FlockArg::LockExclusiveNonblock).map_err(|(_, why)| why.into())
}

impl Tree {
    pub fn new() -> io::Result<Self> {
        // A process that is killed leaves its tree behind, for the next one to remove.
        for root in entries(env::temp_dir(), PREFIX) {
            if root.join(OWNED).exists() && lock(&root).is_ok() {
                let _ = fs::remove_dir_all(root);
            }
        }
        let root = tempfile::Builder::new().prefix(PREFIX).tempdir()?.keep().canonicalize()?;
        let tree = Self { _lock: lock(&root)?, root };
        fs::write(tree.root.join(OWNED), "")?;
        for folder in ["sys/bus/pci/devices", "sys/bus/pci/drivers/xocl", "dev/dri"] {
            fs::create_dir_all(tree.root.join(folder))?;
        }
        Ok(tree)
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.root);
    }

    pub fn add_card(&self, number: usize, settings: &CardSettings) -> io::Result<CardFiles> {
        let address = format!("{PCI_DOMAIN}{:02x}:00.1", number + 1);
        let card = CardFiles { folder: self.root.join(&DEVICES[1..]).join(&address), address };
        let node = format!("{DEVICE_FILE_STEM}{number:02}");
        fs::write(self.root.join(&node[1..]), "")?;
        fs::create_dir_all(card.folder.join(node.replace("/dev/dri", "drm")))?;
        let bus = self.root.join("sys/bus/pci");
        symlink(&card.folder, bus.join("devices").join(&card.address))?;
        symlink(&card.folder, bus.join("drivers/xocl").join(&card.address))?;
        symlink(bus.join("drivers/xocl"), card.folder.join("driver"))?;
        // Old shells are told by their timestamp, and have no uuid.
        let rom_uuid = if settings.timestamp.is_some() { "" } else { "f96a" };
        for (name, value) in [
            ("vendor", "0x10ee"),
            ("device", "0x5005"),
            ("class", "0x120000"),
            ("ready", "0x1"),
            ("userbar", "0"),
            ("nodma", "0"),
            ("dev_offline", "0"),
            // Hosts print the clocks, or divide by them. These are Vitis's defaults, in MHz.
            ("icap.u.0/clock_freqs", "300\n500"),
            ("kds_mode", "1"),
            ("kds_numcdmas", "0"),
            ("xclbinuuid", "00000000-0000-0000-0000-000000000000"),
            ("rom.u.0/VBNV", settings.name()),
            ("rom.u.0/uuid", rom_uuid),
            ("rom.u.0/timestamp", &settings.timestamp.unwrap_or(0).to_string()),
            ("rom.u.0/ddr_bank_size", "16"),
            ("rom.u.0/ddr_bank_count_max", "4"),
            ("xmc.u.0/serial_num", &format!("VIRTUAL{number}")),
        ] {
            card.write(name, [value])?;
        }
        for name in ["kds_custat_raw", "kds_scustat_raw"] {
            card.write(name, [""; 0])?;
        }
        card.write("interface_uuids", &settings.interface_uuid)?;
        if !settings.no_copy_engine {
            fs::create_dir(card.folder.join("m2m.u.0"))?;
        }
        if let Some(watts) = settings.watts {
            let microwatts = ((watts * 1e6) as u64).to_string();
            card.write("hwmon/hwmon0/name", [format!("{}_user", settings.name())])?;
            card.write("hwmon/hwmon0/power1_label", ["POWER"])?;
            card.write("hwmon/hwmon0/power1_input", [&microwatts])?;
            card.write("xmc.u.0/xmc_power", [&microwatts])?;
        }
        Ok(card)
    }
}

pub(super) struct CardFiles {
    pub address: String,
    folder: PathBuf,
}

impl CardFiles {
    fn write(&self, name: &str, lines: impl IntoIterator<Item: AsRef<str>>) -> io::Result<()> {
        let path = self.folder.join(name);
        // The card's own folder is not made again, once the end of the process has removed it.
        for inner in Path::new(name).ancestors().skip(1).collect::<Vec<_>>().iter().rev().skip(1) {
            let _ = fs::create_dir(self.folder.join(inner));
        }
        fs::write(
            path,
            String::from_iter(lines.into_iter().map(|line| line.as_ref().to_owned() + "\n")),
        )
    }

    /// Each unit has its name and its address, in the order of their indices.
    pub fn show_design(&self, uuid: &str, units: &[(String, u64)]) -> io::Result<()> {
        for index in 0..units.len() {
            if !self.folder.join(format!("CU.{index}")).exists() {
                self.write(&format!("CU.{index}/name"), [format!("CU[{index}]")])?;
                self.write(&format!("CU.{index}/size"), [REGISTER_BYTES.to_string()])?;
                self.write(&format!("CU.{index}/read_range"), ["0x0 0x0"])?;
            }
        }
        let line = |(index, (name, address)): (usize, &(String, u64))| {
            format!("0,{index},{name},{address:#x},0x4,0")
        };
        self.write("kds_custat_raw", units.iter().enumerate().map(line))?;
        self.write("xclbinuuid", [uuid])
    }

    /// For each unit, the number of contexts that are open on it.
    pub fn show_users(&self, users: impl Iterator<Item = usize>) -> io::Result<()> {
        let line = |(index, users)| format!("  CU[{index}] refcnt({users})");
        self.write("kds_stat", users.enumerate().map(line))
    }
}
