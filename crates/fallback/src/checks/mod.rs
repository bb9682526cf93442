//! The fallback's side of the checks that kernels carry.
//!
//! The checks that are always on call here only when something is wrong. `exact` has the others.

mod actor;
mod dependences;
mod exact;
mod findings;
mod hls;
mod origins;
mod pages;
mod races;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use fpgart_dataflow::layout::Layout;
use fpgart_dataflow::{FIRST_SERVICE, Item, Region, UNSET_BYTE};
use fpgart_frontend::checks::{Action, Request, Site, Space};
use fpgart_frontend::{KernelFacts, Parameter};
use parking_lot::Mutex;

use self::actor::Actor;
use self::exact::Exact;
pub use self::findings::{FINDING_TARGET, has_findings};
pub(crate) use self::hls::RaceChecked;
use crate::layer::shared_allocation;

/// A read this close to a buffer is taken for one whose value the kernel discards. A board has
/// room there too, as it aligns its buffers to at least this.
const PADDING_BYTES: u64 = 256;
/// That of any OpenCL type.
const ALIGNMENT: usize = 128;

/// Which checks a program has.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mode {
    pub is_exact: bool,
    /// Whether a read outside a buffer is what the design means to do.
    pub allows_overread: bool,
}

/// What does not change while a design runs.
pub(crate) struct Facts {
    sites: Vec<Site>,
    layout: Arc<Layout>,
    /// For each of the layout's kernels, its arguments.
    arguments: Vec<Vec<Parameter>>,
    allows_overread: bool,
}

pub(crate) struct Checks {
    facts: Facts,
    /// The sites that have been warned of.
    warned: Mutex<BTreeSet<usize>>,
    exact: Option<Mutex<Exact>>,
}

/// An access that is outside the memory that it is meant to be in.
struct Stray {
    /// The buffer's name, or the variable's.
    name: String,
    address: u64,
    size: u64,
    /// It is empty if that memory is not known.
    within: Region,
}

impl Stray {
    /// In elements of the size that is accessed.
    fn index(&self) -> i64 {
        (self.address.wrapping_sub(self.within.start) as i64).div_euclid(self.size.max(1) as i64)
    }

    fn is_in_padding(&self) -> bool {
        let Region { start, size } = self.within;
        start != 0
            && Region { start: start - PADDING_BYTES, size: size + 2 * PADDING_BYTES }
                .holds(self.address, self.size)
    }

    fn describe(&self, site: &Site) -> String {
        let verb = if site.action == Action::Read { "reads" } else { "writes" };
        let (name, what) = (&self.name, if is_buffer(site) { "buffer" } else { "array" });
        match self.within {
            Region { start: 0, .. } if site.argument.is_some() => {
                format!("{verb} through `{name}`, which is null")
            }
            Region { start: 0, .. } => format!("{verb} outside every {what}, through `{name}`"),
            Region { size, .. } => {
                let (index, count) = (self.index(), size / self.size.max(1));
                format!(
                    "{verb} outside {what} `{name}`: index {index}, and it has {count} elements of {} bytes",
                    self.size
                )
            }
        }
    }
}

fn is_buffer(site: &Site) -> bool {
    matches!(site.space, Space::Global | Space::Constant) && !site.is_variable
}

/// Memory of at least a size that stands in for what is out of bounds: one for reads, which holds
/// the pattern, and one for writes. Code may have the address at any time, so it is never freed.
fn stand_in(size: u64, is_written: bool) -> u64 {
    static ALL: Mutex<BTreeMap<(u64, bool), u64>> = Mutex::new(BTreeMap::new());
    let size = size.next_power_of_two();
    *ALL.lock().entry((size, is_written)).or_insert_with(|| {
        let bytes = vec![UNSET_BYTE; size as usize + ALIGNMENT].leak();
        bytes.as_mut_ptr().expose_provenance().next_multiple_of(ALIGNMENT) as u64
    })
}

impl Facts {
    fn kernel(&self, item: &Item) -> &str {
        &self.layout.kernels[item.kernel_number.get() as usize].name
    }

    /// The kernel, and the work-item if it has several.
    fn who(&self, item: &Item) -> String {
        let (kernel, sizes) = (self.kernel(item), item.local_size.iter().chain(&item.groups));
        match sizes.map(|size| size.get()).all(|size| size == 1) {
            true => format!("kernel {kernel}"),
            false => format!(
                "work-item {} of kernel {kernel}",
                Actor::ids_of(item, Actor::number_of(item))
            ),
        }
    }

    /// Finds the buffer or the local memory that an access through a pointer is meant to be in, and
    /// says whether it is. `start` is the pointer that its address was computed from.
    #[inline]
    fn locate(
        &self,
        item: &Item,
        site: &Site,
        start: u64,
        (address, size): (u64, u64),
    ) -> Result<Region, Stray> {
        // SAFETY: the item is waiting for this answer.
        let regions = unsafe { item.regions() };
        let meant = site.argument.or_else(|| regions.iter().position(|it| it.holds(start, 1)));
        let within = meant.map(|it| regions[it]).unwrap_or_default();
        if within.holds(address, size) {
            return Ok(within);
        }
        if site.argument.is_none() {
            // The pointer may itself have strayed into another buffer, or buffers may overlap.
            let is_likelier =
                |other: &&Region| meant.is_none() || address < start || other.holds(start, 1);
            let other =
                regions.iter().filter(is_likelier).find(|it| it.holds(address, size)).copied();
            let is_table = meant.is_none() && site.space == Space::Constant;
            let other = other.or_else(|| {
                shared_allocation(address).filter(|it| meant.is_none() && it.holds(address, size))
            });
            if let Some(other) = other.or(is_table.then_some(Region { start, size: u64::MAX })) {
                return Ok(other);
            }
        }
        let distance = |it: &Region| {
            address.abs_diff(it.start).min(address.abs_diff(it.start.saturating_add(it.size)))
        };
        let near = || {
            (0..regions.len())
                .filter(|&it| distance(&regions[it]) <= PADDING_BYTES && regions[it].size > 0)
                .min_by_key(|&it| distance(&regions[it]))
        };
        let meant = meant.or_else(near);
        if meant.is_none() && site.may_be_anywhere {
            return Ok(Region { start, size: u64::MAX });
        }
        let argument =
            meant.and_then(|it| self.arguments[item.kernel_number.get() as usize].get(it));
        Err(Stray {
            name: argument.map_or(&site.name, |it| &it.name).clone(),
            address,
            size,
            within: meant.map(|it| regions[it]).unwrap_or_default(),
        })
    }
}

impl Checks {
    pub fn new(sites: Vec<Site>, layout: Arc<Layout>, kernels: &[KernelFacts], mode: Mode) -> Self {
        let names = |name: &String| {
            kernels.iter().find(|it| it.name == *name).map(|it| it.arguments.clone())
        };
        let arguments =
            layout.kernels.iter().map(|it| names(&it.name).unwrap_or_default()).collect();
        let facts = Facts { sites, layout, arguments, allows_overread: mode.allows_overread };
        Self {
            exact: mode.is_exact.then(|| Exact::new(&facts).into()),
            warned: Mutex::default(),
            facts,
        }
    }

    /// # Safety
    /// The item has just made a request of `guards.cl` or `tracking.cl`.
    pub unsafe fn serve(&self, item: &Item) -> Result<(), String> {
        let (request, number) =
            (Request::ALL[(item.request.get() - FIRST_SERVICE) as usize], item.site.get() as usize);
        let answer = match (request, &self.exact) {
            (Request::DivideByZero, _) => {
                return Err(format!("divides by zero at {}", self.facts.sites[number].place));
            }
            // SAFETY: by the caller.
            (_, Some(exact)) => unsafe { exact.lock().serve(&self.facts, request, item) }?,
            (_, None) => {
                // SAFETY: `fpgart_stray` passes the address of these three.
                let [size, start, room] =
                    unsafe { *std::ptr::with_exposed_provenance(item.extra[0].get() as usize) };
                self.stray(item, number, (item.subject.get(), size), Region { start, size: room })?
            }
        };
        item.subject.set(answer);
        Ok(())
    }

    /// The address to use for an access that has failed its check.
    fn stray(
        &self,
        item: &Item,
        number: usize,
        (address, size): (u64, u64),
        within: Region,
    ) -> Result<u64, String> {
        let site = &self.facts.sites[number];
        let stray = match site.is_variable || site.space == Space::Private {
            true => Stray { name: site.name.clone(), address, size, within },
            false => match self.facts.locate(item, site, within.start, (address, size)) {
                Ok(_) => return Ok(address),
                Err(stray) => stray,
            },
        };
        let is_meant = !is_buffer(site) || self.facts.allows_overread;
        if site.action != Action::Read || !(is_meant || stray.is_in_padding()) {
            return Err(format!("{}, at {}", stray.describe(site), site.place));
        }
        if !is_meant && self.warned.lock().insert(number) {
            let (kernel, what) = (self.facts.kernel(item), stray.describe(site));
            log::warn!(
                "{}: kernel {kernel} {what}. That is harmless only if it discards the value",
                site.place
            );
        }
        Ok(stand_in(size, false))
    }

    pub fn begin(&self, item: &Item, ready_at: Instant) {
        self.exact.iter().for_each(|exact| exact.lock().begin(item, ready_at));
    }

    pub fn end(&self, item: &Item) -> Result<(), String> {
        self.exact.as_ref().map_or(Ok(()), |exact| exact.lock().end(&self.facts, item))
    }
}
