//! Noticing a `sync` that the host has forgotten.
//!
//! The card cannot see which bytes a kernel reads, and it is right for a host to fill an output
//! and never sync that. So it goes by evidence, which is cheap enough to gather at every launch.

use std::collections::BTreeSet;
use std::mem;

use parking_lot::Mutex;

use super::buffer::{Buffer, JUNK};

const CURE: &str = "call sync(XCL_BO_SYNC_BO_TO_DEVICE) after writing it";
const SAMPLED_WORDS: usize = 32;

/// Words from all over the host's copy, which show most changes to it.
type Sample = [u32; SAMPLED_WORDS];

/// What has happened to one buffer.
#[derive(Default)]
pub(super) struct History {
    /// The host's copy when the buffer was made or last synced.
    sample: Sample,
    /// Whether a sync or a copy has written to it on the card.
    has_data: bool,
    /// Whether a kernel has had the chance to.
    was_output: bool,
    is_reported: bool,
    /// The buffer that XRT copied it from, because that is in a bank out of a unit's reach.
    pub copy_of: Option<String>,
}

fn sample(buffer: &Buffer) -> Sample {
    let Ok(start) = buffer.host_bytes(0, 4) else { return Sample::default() };
    let position = |at: usize| {
        ((buffer.size / 4 - 1) as u64 * at as u64 / (SAMPLED_WORDS as u64 - 1)) as usize
    };
    // SAFETY: each word is inside the host's copy.
    std::array::from_fn(|at| unsafe { start.cast::<u32>().add(position(at)).read_unaligned() })
}

fn is_uniform(sample: &Sample) -> bool {
    sample.iter().all(|word| *word == sample[0])
}

/// A buffer as one argument of a launch.
pub(super) struct Use<'a> {
    pub buffer: &'a Buffer,
    /// Such as ``argument `a` of kernel vadd``.
    pub name: &'a str,
    /// The argument's index in the xclbin, and the address that it was given.
    pub index: u32,
    pub address: u64,
    pub is_const: bool,
    /// Whether its elements have at least four bytes.
    pub has_words: bool,
}

/// One card's record. Each buffer and each argument is reported once.
#[derive(Default)]
pub(super) struct Syncs {
    reported: Mutex<BTreeSet<String>>,
    results: Mutex<Results>,
}

#[derive(Default)]
enum Results {
    #[default]
    None,
    /// A buffer that a kernel has written, while nothing has been read from the card.
    Unread(String),
    Read,
}

impl Syncs {
    pub fn created(&self, buffer: &Buffer) {
        buffer.history.lock().sample = sample(buffer);
    }

    pub fn written(&self, buffer: &Buffer) {
        let mut history = buffer.history.lock();
        (history.sample, history.has_data) = (sample(buffer), true);
    }

    pub fn read(&self, buffer: &Buffer) {
        buffer.history.lock().sample = sample(buffer);
        *self.results.lock() = Results::Read;
    }

    /// Returns whether it takes [`Self::after_first_launch`] to tell.
    pub fn before_launch(&self, used @ Use { buffer, name, .. }: &Use<'_>) -> bool {
        let mut history = buffer.history.lock();
        if let Some(original) = history.copy_of.take() {
            drop(history);
            self.report(used, format!(
                "{original} is out of the reach of {name}, so XRT has given the kernel a copy in another bank, \
                which the host's syncs miss; allocate it in the bank that kernel.group_id({}) gives", used.index
            ));
            return false;
        }
        if !buffer.has_two_copies() || history.is_reported {
            return false;
        }
        let (now, is_junk) = (sample(buffer), !history.has_data && !history.was_output);
        // Hosts clear their copy of an output, and that needs no sync.
        let has_news = now != history.sample && (used.is_const || !is_uniform(&now));
        let is_stale = has_news && history.has_data;
        history.was_output |= !used.is_const;
        drop(history);
        if is_junk && (used.is_const || has_news) {
            self.never_synced(used);
        } else if is_stale {
            self.report(used, format!(
                "the host has changed {buffer} since its last sync, so {name} has the earlier data; {CURE}"
            ));
        }
        is_junk && !used.is_const
    }

    /// For a buffer that was all junk, and that the kernel was free to write.
    pub fn after_first_launch(&self, used @ Use { buffer, name, .. }: &Use<'_>) {
        let Ok(start) = buffer.on_card() else { return };
        // SAFETY: each word is inside the card's copy.
        let words =
            || (0..buffer.size / 4).map(|at| unsafe { start.cast::<[u8; 4]>().add(at).read() });
        // A sum that starts from junk keeps its top byte.
        if words().any(|[.., top]| top != JUNK) {
            if let results @ Results::None = &mut *self.results.lock() {
                *results = Results::Unread(format!("{buffer}, which is {name},"));
            }
            return;
        }
        let now = sample(buffer);
        let was_read = match words().any(|word| word != [JUNK; 4]) {
            // After a finding, it may be only the sum of an input that was junk.
            true => used.has_words && self.reported.lock().is_empty(),
            // What the kernel leaves alone is an input, if the host has put anything into it.
            false => now != buffer.history.lock().sample || !is_uniform(&now),
        };
        if was_read {
            self.never_synced(used);
        }
    }

    /// Runs as the process ends. A scratch buffer is never read either, so only a host that has
    /// read nothing at all is told.
    pub fn finish(&self) {
        if let Some(Results::Unread(buffer)) = self.results.try_lock().as_deref() {
            log::warn!(
                "{buffer} was never synced from the card, so the host has not seen the results; \
                call sync(XCL_BO_SYNC_BO_FROM_DEVICE) before reading it"
            );
        }
    }

    fn never_synced(&self, used @ Use { buffer, name, .. }: &Use<'_>) {
        self.report(
            used,
            format!("{buffer} was never synced to the card, so {name} holds junk; {CURE}"),
        );
    }

    fn report(&self, used: &Use<'_>, finding: String) {
        let is_new = !mem::replace(&mut used.buffer.history.lock().is_reported, true);
        if is_new && self.reported.lock().insert(used.name.into()) {
            log::warn!("{finding}");
        }
    }
}
