//! Marks a card as in use, for every other fpgart process to see.
//!
//! The mark is a socket in Linux's abstract namespace: it needs no writable folder, works between
//! users, and goes when its process does.

use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, io, process, thread};

use fpgart_base::sysfs::attribute;
use fpgart_bitstream::Vendor;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt};

use super::{DeviceInfo, DeviceKind, variable};
use crate::{Error, Result};

/// Keeps other programs off a board for as long as it lives.
#[derive(Debug, Default)]
pub struct Claim {
    _socket: Option<UnixListener>,
}

/// A tree that stands in for /sys stands for another machine, with cards of its own. Virtual cards
/// are each process's own.
fn full_name(name: &str) -> String {
    let tree = variable("FPGART_SYSFS").map(|tree| fpgart_bitstream::crc32(0, tree.as_bytes()));
    let machine = tree.or_else(|| variable("FPGART_CARDS").map(|_| process::id())).unwrap_or(0);
    format!("fpgart/{machine:x}/{name}")
}

impl Claim {
    /// For one user alone. The error names the holder.
    pub(super) fn take(name: &str) -> Result<Self, String> {
        let name = full_name(name);
        match SocketAddr::from_abstract_name(&name)
            .and_then(|address| UnixListener::bind_addr(&address))
        {
            Ok(socket) => Ok(Self { _socket: Some(socket) }),
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => {
                Err(holder(&name).map_or("another fpgart process".into(), describe))
            }
            Err(cause) => {
                log::warn!("cannot mark a card as in use: {cause}");
                Ok(Self::default())
            }
        }
    }

    /// For every process that has the same design on a Xilinx card. Each binds a name of its own,
    /// which says what it holds.
    pub fn share(device: &DeviceInfo, design: &str) -> Result<Self> {
        static CLAIMS: AtomicUsize = AtomicUsize::new(0);
        // An emulated card is a process's own, except on a make-believe machine.
        let is_common = device.kind == DeviceKind::Fpga || variable("FPGART_SYSFS").is_some();
        if device.board.vendor != Vendor::Xilinx || !is_common {
            return Ok(Self::default());
        }
        let card = format!("xilinx-{}", device.board.pci_address.as_deref().unwrap_or("fabric"));
        let in_use = |user| Error::InUse { device: device.to_string(), user };
        let mut gate = Self::take(&card);
        for _ in 0..1000 {
            if gate.is_err() {
                thread::sleep(Duration::from_millis(2));
                gate = Self::take(&card);
            }
        }
        let _gate = gate.map_err(in_use)?;
        let (design, prefix) = (
            format!("{:08x}", fpgart_bitstream::crc32(0, design.as_bytes())),
            format!("@{}/", full_name(&card)),
        );
        let sockets = fs::read("/proc/net/unix").unwrap_or_default();
        for line in String::from_utf8_lossy(&sockets).lines() {
            if let Some((_, rest)) = line.split_once(&prefix)
                && let [held, process, _] = rest.split('/').collect::<Vec<_>>()[..]
                && held != design
            {
                return Err(in_use(format!("{}, with another design", describe(process))));
            }
        }
        Self::take(&format!(
            "{card}/{design}/{}/{}",
            process::id(),
            CLAIMS.fetch_add(1, Ordering::Relaxed)
        ))
        .map_err(in_use)
    }
}

fn holder(name: &str) -> Option<i32> {
    let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
    let caller = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None).ok()?;
    socket::connect(caller.as_raw_fd(), &UnixAddr::new_abstract(name.as_bytes()).ok()?).ok()?;
    Some(socket::getsockopt(&caller, sockopt::PeerCredentials).ok()?.pid())
}

fn describe(process: impl std::fmt::Display) -> String {
    let program = attribute(format!("/proc/{process}/comm")).unwrap_or_else(|| "unknown".into());
    format!("process {process} ({program})")
}
