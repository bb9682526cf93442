//! Holding a source against the rules of a vendor's compiler.

use fpgart_bitstream::{Board, Format, Vendor};
use fpgart_fallback::Review;

use crate::{DesignSpec, Error, Result};

/// The option for the macro by which a source knows a vendor's compiler.
pub fn vendor_macro(vendor: Option<Vendor>) -> &'static str {
    match vendor {
        Some(Vendor::Xilinx) => "-D__xilinx__",
        Some(Vendor::Intel) => "-DINTELFPGA_CL=224",
        _ => "",
    }
}

impl DesignSpec {
    /// Lists the source's kernels and channels, and what a vendor's compiler would say of it. With
    /// `None`, the vendor is the one whose dialect the source is in. It needs clang, but no device.
    ///
    /// ```
    /// use fpgart::{DesignSpec, bitstream::Vendor};
    ///
    /// let source = "__attribute__((autorun)) kernel void tick(void) {}";
    /// let review = DesignSpec::source(source).review(Vendor::Intel)?;
    /// assert!(review.has_errors());
    /// assert!(review.findings[0].message.contains("max_global_work_dim(0)"));
    /// # Ok::<(), fpgart::Error>(())
    /// ```
    pub fn review(&self, vendor: impl Into<Option<Vendor>>) -> Result<Review> {
        let (vendor, file) = (vendor.into(), self.choose(&Board::any(Vendor::Fallback))?);
        let failure = |log| Error::Review { design: file.origin().into(), log };
        let format = file.description().format;
        if format != Format::Source {
            return Err(failure(format!("it is {format}, not {}", Format::Source)));
        }
        file.verify()?;
        let mut options = self.build_options()?;
        options.parse(vendor_macro(vendor))?;
        let unit = file.source().flatten(&options)?;
        fpgart_fallback::review(&unit, &options.flags, vendor).map_err(failure)
    }
}
