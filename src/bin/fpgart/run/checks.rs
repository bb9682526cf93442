//! The flags that look for mistakes in kernels.

use fpgart::DesignSpec;

const HEADING: &str = "On the fallback";

#[derive(clap::Args)]
pub struct CheckFlags {
    /// Look for accesses out of bounds, values that were never set, races and more. It is slower
    #[arg(long, help_heading = HEADING)]
    check: bool,
    /// Let kernels read outside their buffers, where they get junk as on a board
    #[arg(long, help_heading = HEADING)]
    allow_overread: bool,
    /// Build kernels for gdb
    #[arg(short = 'g', help_heading = HEADING)]
    debug: bool,
}

impl CheckFlags {
    pub fn apply(&self, spec: DesignSpec) -> DesignSpec {
        let spec = if self.check { spec.check() } else { spec };
        let spec = if self.allow_overread { spec.allow_overread() } else { spec };
        if self.debug { spec.options("-g") } else { spec }
    }

    /// The variables that do the same in another program.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let flags = [
            ("FPGART_CHECK", self.check),
            ("FPGART_ALLOW_OVERREAD", self.allow_overread),
            ("FPGART_DEBUG", self.debug),
        ];
        flags.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| (name, "1"))
    }
}
