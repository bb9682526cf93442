//! The virtual Xilinx card.
//!
//! This library is preloaded into a host, where it plays the kernel driver `xocl` under the
//! unmodified XRT: its files in sysfs, its device file, and its ioctls. Each process has cards of
//! its own. A card takes its units, registers and banks from the xclbin that is loaded, and
//! computes each unit on the fallback, from the design's source.

mod buffer;
mod design;
mod driver;
mod hooks;
mod ioctl;
mod launch;
mod memory;
mod packet;
mod scheduler;
mod stand_in;
mod symbols;
mod syncs;
mod sysfs;
mod transfer;
mod unit;

use std::sync::OnceLock;
use std::{io, process};

use fpgart::shim::{self, CardSettings, Settings};
use nix::errno::Errno;

use self::driver::Card;
use self::sysfs::Tree;

/// An ioctl's outcome. What the real driver would leave in dmesg has been logged by then.
type Answer<T = ()> = Result<T, Errno>;

struct Machine {
    cards: Vec<Card>,
    tree: Tree,
    /// `None` unless `fpgart exec` has started the host.
    exec: Option<Settings>,
    /// A forked child has the parent's cards, but must leave their files and locks alone.
    process: u32,
}

static MACHINE: OnceLock<Option<Machine>> = OnceLock::new();

/// Makes the cards when XRT first looks for them.
fn machine() -> Option<&'static Machine> {
    let made = MACHINE.get_or_init(|| {
        shim::start_logging();
        Machine::new().inspect_err(|cause| log::error!("there is no virtual card: {cause}")).ok()
    });
    made.as_ref()
}

impl Machine {
    fn new() -> io::Result<Self> {
        let cards = CardSettings::from_environment().map_err(io::Error::other)?;
        let (tree, exec) = (Tree::new()?, Settings::from_environment());
        let add = |(number, mut settings): (usize, CardSettings)| {
            let name = exec.as_ref().and_then(|exec| exec.device_name.clone());
            settings.name = settings.name.or(name);
            Ok(Card::new(tree.add_card(number, &settings)?, settings, exec.is_some()))
        };
        let cards = cards.into_iter().enumerate().map(add).collect::<io::Result<_>>()?;
        match &exec {
            Some(exec) => shim::report_channels_at_exit(exec),
            None => fpgart::shim::trace::ignore_environment(),
        }
        Ok(Self { cards, tree, exec, process: process::id() })
    }

    fn is_own(&self) -> bool {
        self.process == process::id()
    }
}
