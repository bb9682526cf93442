//! The cards that the host has open, and the launches that are under way on them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_int;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use fpgart::power::{self, PowerError};
use fpgart::shim::trace::{self, DeviceTrace, Kind, Label, Stamp};
use fpgart_base::background::Turn;
use fpgart_base::sysfs::{attribute, entries, sysfs};

use super::packet::Packet;

struct Card {
    /// In sysfs.
    folder: PathBuf,
    name: String,
    trace: DeviceTrace,
    /// By index: the kernel's name and the unit's.
    units: BTreeMap<u32, (Arc<str>, String)>,
    /// By index: when the last launch that was put in that unit's row ended.
    free_since: BTreeMap<u32, Instant>,
}

struct Launch {
    card: usize,
    /// The descriptor and the handle of its packet.
    packet: (c_int, u32),
    units: u128,
    stamp: Stamp,
}

pub(super) struct Cards {
    /// Each is sampled until the process ends.
    cards: Vec<Card>,
    /// By descriptor, the position of its card.
    open: BTreeMap<c_int, usize>,
    packets: BTreeMap<(c_int, u32), Packet>,
    /// In the order in which they were submitted.
    launches: Vec<Launch>,
    /// By descriptor and handle: a buffer's number, in the order of their first transfers.
    buffers: BTreeMap<(c_int, u32), u64>,
    numbered_buffers: u64,
}

/// The folder of the card that has a descriptor's device file, if its driver is `xocl`.
fn folder_of(fd: c_int) -> Option<PathBuf> {
    let file = fs::read_link(format!("/proc/self/fd/{fd}")).ok()?;
    let node = file.file_name()?;
    let mut folders = entries(sysfs().join("bus/pci/drivers/xocl"), "").into_iter();
    folders.find(|folder| folder.join("drm").join(node).exists())
}

impl Card {
    fn open(folder: PathBuf) -> Option<Self> {
        let address = folder.file_name()?.to_string_lossy().into_owned();
        let shell = entries(&folder, "rom.").iter().find_map(|rom| attribute(rom.join("VBNV")));
        let name =
            format!("card {address}{}", shell.map_or(String::new(), |it| format!(" ({it})")));
        let sensor = || {
            let own = power::sensors().into_iter().find(|sensor| sensor.is_on_card(Some(&address)));
            let why = "sysfs has no sensor for it".into();
            own.ok_or(PowerError::NoSensor { device: name.clone(), why })
        };
        let trace = DeviceTrace::named(0, name.clone(), sensor)?;
        Some(Self { folder, name, trace, units: BTreeMap::new(), free_since: BTreeMap::new() })
    }

    /// The driver lists each unit as `[slot,]index,kernel:unit,address,status,uses`.
    fn read_units(&mut self) {
        let unit = |line: &str| {
            let mut cells = line.rsplit(',').skip(3);
            let (kernel, unit) = cells.next()?.split_once(':')?;
            Some((cells.next()?.trim().parse().ok()?, (kernel.into(), unit.into())))
        };
        let listing = attribute(self.folder.join("kds_custat_raw")).unwrap_or_default();
        self.units = listing.lines().filter_map(unit).collect();
    }

    /// The driver does not say which of the allowed units took a launch, so it goes to the one that
    /// has been free for longest. That row is named after the kernel, unless there was no choice.
    fn place(&mut self, units: u128) -> (u32, Label) {
        let allowed = (0..u128::BITS).filter(|index| units >> index & 1 != 0);
        let index = allowed.min_by_key(|index| self.free_since.get(index)).unwrap_or(0);
        if !self.units.contains_key(&index) {
            self.read_units();
        }
        let unnamed = || (format!("unit {index}").into(), format!("unit {index}"));
        let (kernel, unit) = self.units.entry(index).or_insert_with(unnamed);
        let row = if units.is_power_of_two() { &**unit } else { &**kernel };
        let track = self.trace.track(index as usize, row);
        (index, Label { track, name: kernel.clone(), kind: Kind::Kernel, bytes: None })
    }

    /// A launch starts when it is submitted, or when its unit has ended the one before.
    fn ended(&mut self, launch: &Launch, has_succeeded: bool) {
        let ((index, label), now) = (self.place(launch.units), Instant::now());
        let free_since = self.free_since.insert(index, now);
        match has_succeeded {
            true => {
                let start = free_since
                    .map_or(launch.stamp.enqueued(), |it| it.max(launch.stamp.enqueued()));
                self.trace.completed_between(label, &launch.stamp, start, now)
            }
            false => self.trace.failed(label, &launch.stamp),
        }
    }
}

impl Cards {
    pub const fn new() -> Self {
        Self {
            cards: Vec::new(),
            open: BTreeMap::new(),
            packets: BTreeMap::new(),
            launches: Vec::new(),
            buffers: BTreeMap::new(),
            numbered_buffers: 0,
        }
    }

    /// `None` if the descriptor leads to no card, or there is no timeline.
    pub fn open(&mut self, fd: c_int) -> Option<()> {
        let folder = folder_of(fd)?;
        let position = match self.cards.iter().position(|card| card.folder == folder) {
            Some(position) => position,
            None => {
                self.cards.push(Card::open(folder)?);
                self.cards.len() - 1
            }
        };
        self.open.insert(fd, position);
        Some(())
    }

    /// A mapping would keep the driver from letting go of the host's buffers and units.
    pub fn close(&mut self, fd: c_int) {
        self.collect();
        self.end_where(|launch, _| (launch.packet.0 == fd).then_some(false));
        self.packets.retain(|packet, _| packet.0 != fd);
        self.buffers.retain(|buffer, _| buffer.0 != fd);
        self.open.remove(&fd);
    }

    pub fn free(&mut self, fd: c_int, handle: u32) {
        self.end_where(|launch, _| (launch.packet == (fd, handle)).then_some(false));
        self.packets.remove(&(fd, handle));
        self.buffers.remove(&(fd, handle));
    }

    pub fn loaded(&mut self, fd: c_int, began: Instant) -> Option<()> {
        let card = &mut self.cards[*self.open.get(&fd)?];
        card.units.clear();
        trace::record_load(0, &card.name, began);
        Some(())
    }

    /// `ended` is `None` if the driver refused it.
    pub fn transferred(
        &mut self,
        fd: c_int,
        (kind, bytes, handle): (Kind, u64, u32),
        stamp: &Stamp,
        ended: Option<Instant>,
    ) -> Option<()> {
        // Each thread has a row, as their transfers may overlap.
        thread_local!(static ROW: u8 = const { 0 });
        let trace = &self.cards[*self.open.get(&fd)?].trace;
        let number = self.buffers.entry((fd, handle)).or_insert_with(|| {
            self.numbered_buffers += 1;
            self.numbered_buffers
        });
        let track = trace.track(ROW.with(|row| std::ptr::from_ref(row).addr()), "transfers");
        let name = format!("{} buffer {number}", kind.word()).into();
        let label = Label { track, name, kind, bytes: Some(bytes) };
        match ended {
            Some(ended) => trace.completed_between(label, stamp, stamp.enqueued(), ended),
            None => trace.failed(label, stamp),
        }
        Some(())
    }

    pub fn submit(&mut self, fd: c_int, handle: u32) {
        // XRT uses a packet again only once it has ended, and has then cleared its state.
        self.end_where(|launch, _| (launch.packet == (fd, handle)).then_some(true));
        let packet = match self.packets.entry((fd, handle)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => match Packet::map(fd, handle) {
                Some(packet) => place.insert(packet),
                None => {
                    return log::warn!(
                        "a launch is not on the timeline: its packet cannot be mapped"
                    );
                }
            },
        };
        if let Some((units, &card)) = packet.units().zip(self.open.get(&fd)) {
            self.launches.push(Launch { card, packet: (fd, handle), units, stamp: Stamp::now() });
        }
    }

    pub fn refused(&mut self, fd: c_int, handle: u32) -> Option<()> {
        self.end_where(|launch, _| (launch.packet == (fd, handle)).then_some(false));
        Some(())
    }

    /// Records the launches for which `outcome` says whether they have succeeded.
    fn end_where(&mut self, outcome: impl Fn(&Launch, Option<&Packet>) -> Option<bool>) {
        self.launches.retain(|launch| {
            let outcome = outcome(launch, self.packets.get(&launch.packet));
            outcome
                .map(|has_succeeded| self.cards[launch.card].ended(launch, has_succeeded))
                .is_none()
        });
    }

    pub fn collect(&mut self) {
        self.end_where(|_, packet| packet?.outcome());
    }

    pub fn latest_launch(&self) -> Option<Instant> {
        self.launches.last().map(|launch| launch.stamp.enqueued())
    }

    pub fn mark_unfinished(&mut self, turn: Turn) {
        // A mark is taken back by the next command of its row, so only the first of a row gets one.
        let mut marked = 0;
        for launch in &mut self.launches {
            let card = &mut self.cards[launch.card];
            let (index, label) = card.place(launch.units);
            if marked & 1_u128 << index == 0 {
                card.trace.mark(|| label, &mut launch.stamp, turn);
            }
            marked |= 1 << index;
        }
    }
}
