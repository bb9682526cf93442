//! One card, as its kernel driver offers it to clients. A client is an open descriptor.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fmt::Display;
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use fpgart::power::{self, PowerError};
use fpgart::shim::pause_after;
use fpgart::shim::trace::{self, DeviceTrace};
use fpgart_base::background::Ticker;
use fpgart_base::text::size;
use fpgart_bitstream::{Bitstream, hex};
use nix::errno::Errno;
use nix::sys::signal::SigSet;
use parking_lot::{Condvar, Mutex};

use super::buffer::{Buffer, Place, XCL_BO_FLAGS_EXECBUF};
use super::design::{self, Design};
use super::memory::AddressSpace;
use super::packet::{
    Completions, ERT_ABORT, ERT_CONFIGURE, ERT_CU_STAT, ERT_START_CU, Packet, State,
};
use super::scheduler::Scheduler;
use super::syncs::Syncs;
use super::sysfs::CardFiles;
use super::unit::Unit;
use super::{Answer, CardSettings, machine};

const XRT_BO_FLAGS_BANK_MASK: u32 = 0xffff;
/// The pages of the device file before this one are the units' registers.
const FIRST_BUFFER_PAGE: u64 = 256;

/// How often the card's own thread looks at the units, for a host that does not wait in `poll`.
const TICK: Duration = Duration::from_micros(250);
/// It keeps looking this many times after the last work, so that a launch need not wake it.
const IDLE_TICKS: u32 = 200;

const MAILBOX_PATIENCE: Duration = Duration::from_secs(2);

struct Context {
    client: c_int,
    unit: u32,
    is_exclusive: bool,
}

#[derive(Default)]
struct Shared {
    scheduler: Option<Scheduler>,
    /// By client and handle.
    buffers: BTreeMap<(c_int, u32), Arc<Buffer>>,
    last_handle: u32,
    contexts: Vec<Context>,
    completions: Completions,
}

pub(super) struct Card {
    pub settings: CardSettings,
    files: CardFiles,
    /// It is locked before `space`.
    shared: Mutex<Shared>,
    has_work: Condvar,
    pub space: Mutex<AddressSpace>,
    /// `None` where the host is not to be advised.
    pub syncs: Option<Syncs>,
    /// Set by the first load.
    trace: OnceLock<Option<(DeviceTrace, Option<Ticker>)>>,
    calls: AtomicU64,
}

fn page_size() -> u64 {
    // SAFETY: it only reads a constant.
    unsafe { nix::libc::sysconf(nix::libc::_SC_PAGESIZE) as u64 }
}

impl Card {
    /// The index in a context that only keeps the design loaded.
    pub const WHOLE_DESIGN: u32 = u32::MAX;

    pub fn new(files: CardFiles, settings: CardSettings, advises: bool) -> Self {
        let (shared, has_work, space, trace, calls) = Default::default();
        Self {
            settings,
            files,
            shared,
            has_work,
            space,
            syncs: advises.then(Syncs::default),
            trace,
            calls,
        }
    }

    /// XRT says only "see dmesg", so this takes that log's place.
    fn refuse(&self, errno: Errno, why: impl Display) -> Errno {
        log::error!("virtual card {}: {why}", self.files.address);
        errno
    }

    pub fn count_call(&self, what: &str) -> Answer {
        let number = self.calls.fetch_add(1, Ordering::Relaxed) + 1;
        match self.settings.failing_call == Some(number) {
            true => Err(self.refuse(Errno::EIO, format_args!("{what} fails on request"))),
            false => Ok(()),
        }
    }

    pub fn trace(&self) -> Option<&DeviceTrace> {
        Some(&self.trace.get()?.as_ref()?.0)
    }

    pub fn load(&'static self, bytes: &[u8]) -> Answer {
        self.count_call("a load")?;
        // SAFETY: nothing that outlives this call refers to the bytes.
        let bytes: &'static [u8] = unsafe { &*std::ptr::from_ref(bytes) };
        let file = Bitstream::from_bytes(bytes).map_err(|why| self.refuse(Errno::EINVAL, why))?;
        let new = file.description();
        let uuid =
            new.id.as_ref().ok_or_else(|| self.refuse(Errno::EINVAL, "the xclbin has no uuid"))?;
        design::check_fit(&file, &self.settings)
            .map_err(|why| self.refuse(Errno::EOPNOTSUPP, why))?;
        let mut shared = self.shared.lock();
        if let Some(old) = &shared.scheduler {
            let (is_same, is_in_use) =
                (old.design.xclbin.id == new.id, !shared.contexts.is_empty());
            let has_buffers = shared.buffers.values().any(|buffer| buffer.place.is_some());
            if is_same && (is_in_use || !old.has_failed) {
                return Ok(());
            } else if is_in_use {
                let why = "another xclbin is loaded, and the host still has kernels of it";
                return Err(self.refuse(Errno::EBUSY, why));
            } else if has_buffers && old.design.xclbin.banks != new.banks {
                let why =
                    "this xclbin has other banks, and the host still has buffers in the old ones";
                return Err(self.refuse(Errno::EPERM, why));
            }
        }
        shared.scheduler = None;
        let design = Design::of(&file, bytes)
            .map_err(|error| self.refuse(Errno::EINVAL, fpgart::shim::explain(&error)))?;
        let scheduler = shared.scheduler.insert(Scheduler::new(design));
        let units =
            scheduler.units.iter().filter_map(|unit| Some((unit.name.clone(), unit.info.address?)));
        self.files
            .show_design(uuid, &Vec::from_iter(units))
            .map_err(|why| self.refuse(Errno::EIO, why))?;
        self.has_work.notify_one();
        self.trace.get_or_init(|| self.start_threads());
        Ok(())
    }

    /// Returns the card's place on the timeline.
    fn start_threads(&'static self) -> Option<(DeviceTrace, Option<Ticker>)> {
        if let Err(cause) = thread::Builder::new().name("fpgart-card".into()).spawn(|| self.run()) {
            log::warn!("units will end only while the host waits for them: {cause}");
        }
        let name = format!("virtual card {} ({})", self.files.address, self.settings.name());
        let sensor = || {
            let sensors = machine().map(|machine| power::sensors_in(machine.tree.root.join("sys")));
            let own =
                sensors.into_iter().flatten().find(|it| it.is_on_card(Some(&self.files.address)));
            own.ok_or(PowerError::NoSensor {
                device: name.clone(),
                why: "it was given no watts".into(),
            })
        };
        let trace = DeviceTrace::named(0, name.clone(), sensor)?;
        let watch = move |turn| {
            if let Some((mut shared, trace)) =
                self.shared.try_lock_for(200 * TICK).zip(self.trace())
            {
                shared.units().for_each(|unit| unit.mark_unfinished(trace, turn));
            }
        };
        Some((trace, trace::watch(watch)))
    }

    fn run(&self) {
        // Signals are the host's.
        let _ = SigSet::all().thread_block();
        let mut idle_ticks = 0;
        loop {
            thread::sleep(TICK);
            let mut shared = self.shared.lock();
            let Shared { scheduler, completions, .. } = &mut *shared;
            if let Some(scheduler) =
                scheduler.as_mut().filter(|it| it.units.iter().any(Unit::is_active))
            {
                scheduler.advance(self, completions);
                scheduler.watch_registers(self, completions);
                idle_ticks = 0;
            } else if idle_ticks < IDLE_TICKS {
                idle_ticks += 1;
            } else {
                self.has_work.wait(&mut shared);
                idle_ticks = 0;
            }
        }
    }

    pub fn close(&self, client: c_int) {
        let mut shared = self.shared.lock();
        shared.buffers.retain(|(owner, _), _| *owner != client);
        shared.contexts.retain(|context| context.client != client);
        self.show_users(&shared);
    }

    pub fn unit_index(&self, name: &str) -> Answer<u32> {
        let position = self.shared.lock().units().position(|unit| unit.name == name);
        position.map(|index| index as u32).ok_or(Errno::ENOENT)
    }

    pub fn open_context(
        &self,
        client: c_int,
        uuid: Option<[u8; 16]>,
        unit: u32,
        is_exclusive: bool,
    ) -> Answer {
        let mut shared = self.shared.lock();
        let scheduler = shared.scheduler.as_ref().ok_or(Errno::EINVAL)?;
        let held = scheduler.design.xclbin.id.as_deref().unwrap_or_default().replace('-', "");
        if uuid.is_some_and(|uuid| hex(&uuid) != held) {
            return Err(self
                .refuse(Errno::EBUSY, "the host asks for a unit of an xclbin that is not loaded"));
        }
        if unit != Self::WHOLE_DESIGN {
            let name = &scheduler.units.get(unit as usize).ok_or(Errno::EINVAL)?.info.name;
            let conflicts =
                |other: &Context| other.unit == unit && (is_exclusive || other.is_exclusive);
            if shared.contexts.iter().any(conflicts) {
                let why =
                    format!("compute unit {name} is in use, and one of its users wants it alone");
                return Err(self.refuse(Errno::EBUSY, why));
            }
        }
        shared.contexts.push(Context { client, unit, is_exclusive });
        self.show_users(&shared);
        Ok(())
    }

    pub fn close_context(&self, client: c_int, unit: u32) -> Answer {
        let mut shared = self.shared.lock();
        let position = shared.contexts.iter().position(|it| (it.client, it.unit) == (client, unit));
        shared.contexts.swap_remove(position.ok_or(Errno::EINVAL)?);
        self.show_users(&shared);
        Ok(())
    }

    /// XRT does not read these counts, and their file is gone while the process ends.
    fn show_users(&self, shared: &Shared) {
        let units = shared.scheduler.as_ref().map_or(0, |scheduler| scheduler.units.len() as u32);
        let users = |unit| shared.contexts.iter().filter(|context| context.unit == unit).count();
        let _ = self.files.show_users((0..units).map(users));
    }

    /// A descriptor that has four bytes to read whenever the unit has ended.
    pub fn open_interrupt(&self, unit: u32) -> Answer<c_int> {
        let (ours, theirs) = UnixStream::pair().or(Err(Errno::EMFILE))?;
        ours.set_nonblocking(true).or(Err(Errno::EIO))?;
        self.shared.lock().units().nth(unit as usize).ok_or(Errno::EINVAL)?.interrupt = Some(ours);
        Ok(theirs.into_raw_fd())
    }

    /// `host` is the address of the host's own memory, if it brings any.
    pub fn allocate(
        &'static self,
        client: c_int,
        bytes: u64,
        flags: u32,
        host: Option<usize>,
    ) -> Answer<u32> {
        let length =
            usize::try_from(bytes).ok().filter(|&length| length > 0).ok_or(Errno::EINVAL)?;
        let mut shared = self.shared.lock();
        if flags & XCL_BO_FLAGS_EXECBUF != 0 {
            return Ok(shared
                .add(client, Arc::new(Buffer::new(length, XCL_BO_FLAGS_EXECBUF, None, None)?)));
        }
        self.count_call("an allocation")?;
        let Some(design) = shared.scheduler.as_ref().map(|scheduler| &scheduler.design.xclbin)
        else {
            return Err(self.refuse(Errno::EINVAL, "there are no banks until an xclbin is loaded"));
        };
        let index = flags & XRT_BO_FLAGS_BANK_MASK;
        let Some(bank) = design.bank(index).filter(|bank| bank.used) else {
            let used = design.banks.iter().filter(|bank| bank.used);
            let used = Vec::from_iter(used.map(|bank| format!("{} ({})", bank.index, bank.name)))
                .join(", ");
            return Err(self.refuse(
                Errno::EINVAL,
                format!("the design uses no bank {index}; it uses {used}"),
            ));
        };
        let room = self.space.lock().room_in(bank, bytes);
        let Some(address) = room else {
            let [wanted, all, used] = [bytes, bank.size, self.space.lock().used_in(bank)].map(size);
            let why =
                format!("{} has no room for {wanted}: it has {all}, with {used} in use", bank.name);
            return Err(self.refuse(Errno::ENOMEM, why));
        };
        let place = Place { address, bank: bank.name.clone(), space: &self.space };
        let buffer = Arc::new(Buffer::new(length, flags, host, Some(place))?);
        self.space.lock().insert(&buffer);
        self.syncs.iter().for_each(|syncs| syncs.created(&buffer));
        Ok(shared.add(client, buffer))
    }

    pub fn import(&self, client: c_int, fd: c_int) -> Answer<u32> {
        let buffer = Buffer::import(fd)?;
        Ok(self.shared.lock().add(client, buffer))
    }

    pub fn free(&self, client: c_int, handle: u32) -> Answer {
        let freed = self.shared.lock().buffers.remove(&(client, handle));
        freed.map(drop).ok_or(Errno::EINVAL)
    }

    pub fn buffer(&self, client: c_int, handle: u32) -> Answer<Arc<Buffer>> {
        self.shared.lock().buffers.get(&(client, handle)).cloned().ok_or(Errno::ENOENT)
    }

    /// Where in the device file a buffer is.
    pub fn map_offset(handle: u32) -> u64 {
        (FIRST_BUFFER_PAGE + u64::from(handle)) * page_size()
    }

    pub fn map(&self, client: c_int, bytes: usize, offset: u64) -> Answer<*mut c_void> {
        let page = offset / page_size();
        if let Some(handle) = page.checked_sub(FIRST_BUFFER_PAGE) {
            return self.buffer(client, handle as u32)?.map(bytes);
        }
        let (index, mut shared) =
            (page.checked_sub(1).ok_or(Errno::EINVAL)? as u32, self.shared.lock());
        if !shared.contexts.iter().any(|it| (it.client, it.unit) == (client, index)) {
            return Err(self.refuse(
                Errno::EINVAL,
                "the host has not reserved the unit whose registers it wants",
            ));
        }
        self.has_work.notify_one();
        shared.units().nth(index as usize).ok_or(Errno::EINVAL)?.map_registers(bytes)
    }

    pub fn execute(&self, client: c_int, handle: u32) -> Answer {
        let Shared { scheduler, buffers, completions, .. } = &mut *self.shared.lock();
        let buffer =
            buffers.get(&(client, handle)).filter(|buffer| buffer.flags == XCL_BO_FLAGS_EXECBUF);
        let packet = Packet { buffer: buffer.ok_or(Errno::EINVAL)?.clone(), client, handle };
        let scheduler = scheduler.as_mut().ok_or(Errno::EINVAL)?;
        match packet.opcode() {
            ERT_START_CU => scheduler.submit(self, packet, completions),
            ERT_ABORT => scheduler.abort(packet, completions),
            ERT_CONFIGURE | ERT_CU_STAT => completions.end(packet, State::Completed),
            opcode => {
                log::info!("the virtual card takes no command with the opcode {opcode}");
                return Err(Errno::EINVAL);
            }
        }
        self.has_work.notify_one();
        Ok(())
    }

    pub fn write_mailboxes(&self) {
        self.shared.lock().units().for_each(|unit| unit.take_mail(self));
    }

    /// XRT does not wait for a mailbox, since a board restarts within a few cycles. So this waits
    /// for a run with the host's latest values, unless the kernel is held up by a stream.
    pub fn read_mailboxes(&self) {
        let start = Instant::now();
        loop {
            let mut shared = self.shared.lock();
            let Shared { scheduler, completions, .. } = &mut *shared;
            scheduler.iter_mut().for_each(|scheduler| scheduler.advance(self, completions));
            let behind = shared.units().map(Unit::post_results).filter(|&it| it).count();
            drop(shared);
            if behind == 0 || start.elapsed() >= MAILBOX_PATIENCE {
                return;
            }
            pause_after(start.elapsed());
        }
    }

    /// Returns whether one of the client's commands has ended. The waiting thread looks for itself,
    /// which is quicker than being woken.
    pub fn wait_for_command(&self, client: c_int, patience: Duration) -> bool {
        let start = Instant::now();
        loop {
            let mut shared = self.shared.lock();
            let Shared { scheduler, completions, .. } = &mut *shared;
            scheduler.iter_mut().for_each(|scheduler| scheduler.advance(self, completions));
            let has_ended = completions.take(client);
            drop(shared);
            if has_ended || start.elapsed() >= patience {
                return has_ended;
            }
            pause_after(start.elapsed());
        }
    }
}

impl Shared {
    fn add(&mut self, client: c_int, buffer: Arc<Buffer>) -> u32 {
        self.last_handle += 1;
        self.buffers.insert((client, self.last_handle), buffer);
        self.last_handle
    }

    fn units(&mut self) -> impl Iterator<Item = &mut Unit> {
        self.scheduler.iter_mut().flat_map(|scheduler| &mut scheduler.units)
    }
}
