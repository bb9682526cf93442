//! Findings, and the sources of the rules behind them.

use std::fmt;

use serde::Serialize;

/// How much a finding weighs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The vendor's compiler would refuse the source.
    Error,
    /// It is likely a mistake, or only some releases of that compiler take it.
    Warning,
}

/// A place where a source breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The user's file.
    pub file: String,
    /// The line in that file.
    pub line: u64,
    /// How much it weighs.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// Where the rule comes from.
    pub source: &'static str,
}

impl Finding {
    /// `place` is `FILE:LINE`, with or without a column after it.
    pub(super) fn at(place: &str, rule: Rule, message: String) -> Option<Self> {
        fn split(place: &str) -> Option<(&str, u64)> {
            let (file, number) = place.rsplit_once(':')?;
            Some((file, number.parse().ok()?))
        }
        let last = split(place)?;
        let (file, line) = split(last.0).unwrap_or(last);
        Some(Self { file: file.into(), line, severity: rule.0, message, source: rule.1 })
    }

    /// One for each error in a log of clang's, or one that is worded like it.
    pub(super) fn in_log(log: &str, rule: Rule) -> Vec<Self> {
        let finding = |line: &str| {
            let (place, message) =
                line.split_once(": error: ").or(line.split_once(": fatal error: "))?;
            Self::at(place, rule, message.into())
        };
        log.lines().filter_map(finding).collect()
    }
}

/// Prints as a compiler's message, with the rule's source in brackets.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, severity, message, source } = self;
        let severity = if *severity == Severity::Error { "error" } else { "warning" };
        write!(f, "{file}:{line}: {severity}: {message} [{source}]")
    }
}

/// The weight of a rule, and its source.
#[derive(Clone, Copy)]
pub(super) struct Rule(pub Severity, pub &'static str);

impl Rule {
    /// For what its source advises against, or leaves in doubt.
    pub const fn as_warning(self) -> Self {
        Self(Severity::Warning, self.1)
    }
}

const fn error(source: &'static str) -> Rule {
    Rule(Severity::Error, source)
}

pub(super) const LANGUAGE: Rule = error("OpenCL C");
/// What neither vendor refuses, and no author means.
pub(super) const MISTAKE: Rule = error("fpgart").as_warning();

/// What Intel's FPGA emulator 2025.0 was seen to refuse. The tests ask it again.
pub(super) const EMULATOR: Rule = error("Intel's emulator");
/// The same, but published designs for earlier releases have it.
pub(super) const EMULATOR_ONLY: Rule =
    error("Intel's emulator refuses this; older compilers may not").as_warning();

// Sections of the Intel FPGA SDK for OpenCL Pro Edition Programming Guide, 21.3 to 22.4.
pub(super) const INTEL_SIMD: Rule = error("Intel's Programming Guide, 5.2.13");
pub(super) const INTEL_CHANNELS: Rule = error("Intel's Programming Guide, 5.4.4");
pub(super) const INTEL_PIPES: Rule = error("Intel's Programming Guide, 5.5.4");
pub(super) const INTEL_AUTORUN: Rule = error("Intel's Programming Guide, 11.3.1.2");
pub(super) const INTEL_COMPUTE_ID: Rule = error("Intel's Programming Guide, 11.4.1");
// And of the Standard Edition's, 18.1.
pub(super) const INTEL_ENABLING: Rule = error("Intel's Standard Edition Programming Guide, 5.4.5");
pub(super) const INTEL_VECTORS: Rule = error("Intel's Standard Edition Programming Guide, 5.4.4");
pub(super) const INTEL_MEMORIES: Rule = error("Intel's Standard Edition Programming Guide, 12.2.1");

// Pages of Vitis Application Acceleration Development, 2020.2 and 2021.2.
pub(super) const XILINX_PIPES: Rule = error("UG1393, xcl_reqd_pipe_depth");
pub(super) const XILINX_PARTITION: Rule = error("UG1393, xcl_array_partition");
pub(super) const XILINX_GROUPS: Rule = error("UG1393, xcl_max_work_group_size");
pub(super) const XILINX_ATTRIBUTES: Rule = error("UG1393, OpenCL Attributes");
pub(super) const XILINX_DATAFLOW: Rule =
    error("SDAccel 2017.4, Enabling DATAFLOW on OpenCL C Kernels");
