//! What the C libraries in `platform-shims` share with each other and with `fpgart exec`, and the
//! parts of the runtime that they build on. It is not a stable interface.

mod cards;
mod design;
mod next;
mod process;
mod settings;

pub use fpgart_fallback::link_sources as link;

pub use self::cards::{CARDS_VARIABLE, CardSettings, Ending};
pub use self::design::explain;
pub use self::next::Next;
pub use self::process::{give_up, hint_for, report_channels_at_exit, start_logging};
pub use self::settings::{Disguise, Settings};
pub use crate::driver::instruments::{let_others_start, trace_of};
pub use crate::driver::{
    Claim, Driver, candidates, is_one_of_several, xrt_library_folder, xrt_needs_root,
};
pub use crate::runtime::{Loader, cache_folder, for_board, pause_after, vendor_macro};

/// The live timeline.
pub mod trace {
    pub use crate::trace::{
        DeviceTrace, Kind, Label, Stamp, Track, ignore_environment, is_on, record_load, watch,
    };
}
