//! Where each undefined byte of on-chip memory comes from. The front end's `tracking` explains.

use super::pages::{PAGE_BYTES, Pages};

/// 0 for a value that is defined. Otherwise it has the site of the read that gave the value, whether
/// that read was out of bounds, and its index. It needs no table, and kernels copy it as a number.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub(super) struct Origin(pub u64);

impl Origin {
    pub const DEFINED: Self = Self(0);
    /// That of memory which has not been read yet.
    pub const NEVER_SET: Self = Self(1);
    const SITE_SHIFT: u32 = 44;
    const OUTSIDE: u64 = 1 << 43;

    pub fn new(site: usize, is_outside: bool, index: i64) -> Self {
        let outside = if is_outside { Self::OUTSIDE } else { 0 };
        Self((site as u64 + 1) << Self::SITE_SHIFT | outside | (index as u64 & (Self::OUTSIDE - 1)))
    }

    pub fn is_defined(self) -> bool {
        self == Self::DEFINED
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_defined() { other } else { self }
    }

    /// Gives bytes that were never set the origin of the read at hand.
    pub fn read_as(self, read: impl FnOnce() -> Self) -> Self {
        if self == Self::NEVER_SET { read() } else { self }
    }

    /// What it was made of.
    pub fn parts(self) -> (usize, bool, i64) {
        let unused = 65 - Self::SITE_SHIFT;
        let site = ((self.0 >> Self::SITE_SHIFT) as usize).saturating_sub(1);
        (site, self.0 & Self::OUTSIDE != 0, (self.0 << unused) as i64 >> unused)
    }
}

/// It has no bytes while all are defined.
#[derive(Default)]
struct Page(Vec<Origin>);

#[derive(Default)]
pub(super) struct Origins(Pages<Page>);

impl Origins {
    #[inline]
    pub fn set(&mut self, address: u64, size: u64, origin: Origin) {
        self.0.visit(address, size as usize, |Page(bytes), offsets| {
            if offsets.len() == PAGE_BYTES && origin.is_defined() {
                bytes.clear();
            } else if !(bytes.is_empty() && origin.is_defined()) {
                bytes.resize(PAGE_BYTES, Origin::DEFINED);
                bytes[offsets].fill(origin);
            }
        });
    }

    /// The first origin among some bytes, and whether all of them have one.
    #[inline]
    pub fn first(&mut self, address: u64, size: u64) -> (Origin, bool) {
        let (mut first, mut are_all) = (Origin::DEFINED, true);
        self.0.visit(address, size as usize, |Page(bytes), offsets| {
            are_all &= !bytes.is_empty();
            for &origin in bytes.get(offsets).unwrap_or_default() {
                (first, are_all) = (first.or(origin), are_all && !origin.is_defined());
            }
        });
        (first, are_all)
    }

    pub fn copy(&mut self, to: u64, from: u64, size: u64) {
        if self.first(from, size).0.is_defined() {
            return self.set(to, size, Origin::DEFINED);
        }
        // The two may overlap.
        let mut origins = Vec::with_capacity(size as usize);
        self.0.visit(from, size as usize, |Page(bytes), offsets| match bytes.is_empty() {
            true => origins.resize(origins.len() + offsets.len(), Origin::DEFINED),
            false => origins.extend_from_slice(&bytes[offsets]),
        });
        let mut rest = &origins[..];
        self.0.visit(to, size as usize, |Page(bytes), offsets| {
            let own;
            (own, rest) = rest.split_at(offsets.len());
            bytes.resize(PAGE_BYTES, Origin::DEFINED);
            bytes[offsets].copy_from_slice(own);
        });
    }
}
