//! Whether a file suits a device, by the rules in the vendors' own drivers.

use std::fmt;

use serde::Serialize;

use super::aocx::SELF_DESCRIBING;
use super::{Bitstream, Board, Description, Entry, Format, Shell, Target, Vendor};

/// Intel's runtime has read self-describing metadata since this release...
const FIRST_RELEASE_WITH_23: (u32, u32) = (19, 3);
/// ...and its published source, which starts with this one, reads nothing older.
const FIRST_RELEASE_WITH_ONLY_23: (u32, u32) = (21, 4);
const LEGACY_EMULATOR: &str = "EmulatorDevice";

/// How one rule came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The file and the device agree.
    Passed,
    /// The driver would refuse the file.
    Failed,
    /// One side's value is not known, so the driver decides.
    Unknown,
}

/// One rule, with both sides' values.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What is compared, such as `interface`.
    pub rule: &'static str,
    /// The file's side.
    pub file: String,
    /// The device's side.
    pub device: String,
    /// The result.
    pub outcome: Outcome,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: the file has {}; the device needs {}", self.rule, self.file, self.device)
    }
}

/// Every rule that applies to one file on one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The rules, in the driver's order.
    pub checks: Vec<Check>,
    /// Orders the files that fit; the greatest is the best.
    #[serde(skip)]
    pub(super) rank: (u8, usize, u8),
}

impl Verdict {
    /// The first rule that fails.
    pub fn failure(&self) -> Option<&Check> {
        self.checks.iter().find(|check| check.outcome == Outcome::Failed)
    }

    /// Whether no rule fails.
    pub fn fits(&self) -> bool {
        self.failure().is_none()
    }

    /// Returns whether the file may still fit.
    fn add(
        &mut self,
        rule: &'static str,
        file: impl ToString,
        device: Option<(String, bool)>,
    ) -> bool {
        let (device, outcome) = match device {
            Some((value, true)) => (value, Outcome::Passed),
            Some((value, false)) => (value, Outcome::Failed),
            None => ("unknown".into(), Outcome::Unknown),
        };
        self.checks.push(Check { rule, file: file.to_string(), device, outcome });
        outcome != Outcome::Failed
    }

    fn add_equal<T: PartialEq + fmt::Display>(
        &mut self,
        rule: &'static str,
        file: T,
        device: Option<T>,
    ) -> bool {
        let device = device.map(|device| (device.to_string(), device == file));
        self.add(rule, file, device)
    }
}

/// Why a file, or every entry of a container, does not suit a device.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Misfit {
    /// A rule fails.
    #[error("{0}")]
    Rule(Check),
    /// Each entry of a container fails a rule.
    #[error("no entry fits{}", .0.iter().map(|(name, check)| format!("\n    {name}: {check}")).collect::<String>())]
    NoEntry(Vec<(String, Check)>),
    /// Nothing tells two entries of a bundle apart.
    #[error("its entries {0} and {1} fit equally well")]
    Tie(String, String),
}

impl Bitstream {
    /// The verdict on this file or, for a container, on each of its entries.
    pub fn verdicts(&self, board: &Board) -> Vec<(&Bitstream, Verdict)> {
        if !self.is_container() {
            return vec![(self, judge(self.description(), board))];
        }
        let entries = self.entries().iter().zip(&self.description().entries);
        entries.map(|(build, entry)| (build, judge_entry(entry, board))).collect()
    }

    /// What the device would be given: this file, or the entry of it that fits best.
    pub fn choose(&self, board: &Board) -> Result<(&Bitstream, Verdict), Misfit> {
        // The best comes first.
        let mut fitting: Vec<(_, Verdict, _)> = Vec::new();
        let mut refused = Vec::new();
        for (position, (build, verdict)) in self.verdicts(board).into_iter().enumerate() {
            let name = self.description().entries.get(position).map(|entry| entry.name.clone());
            match (verdict.failure(), name) {
                (Some(check), None) => return Err(Misfit::Rule(check.clone())),
                (Some(check), Some(name)) => refused.push((name, check.clone())),
                (None, name) => {
                    let at = fitting.partition_point(|(_, other, _)| other.rank >= verdict.rank);
                    fitting.insert(at, (build, verdict, name.unwrap_or_default()));
                }
            }
        }
        // A QOCLPB container repeats its binary for each of several identical devices.
        if let [(_, best, first), (_, next, second), ..] = &fitting[..]
            && best.rank == next.rank
            && first != second
        {
            return Err(Misfit::Tie(first.clone(), second.clone()));
        }
        let best = fitting.into_iter().next();
        best.map(|(build, verdict, _)| (build, verdict)).ok_or(Misfit::NoEntry(refused))
    }

    pub(super) fn is_container(&self) -> bool {
        matches!(self.description().format, Format::Bundle | Format::Qoclpb)
    }
}

fn judge_entry(entry: &Entry, board: &Board) -> Verdict {
    let mut verdict = Verdict::default();
    if let Some(damage) = &entry.damage {
        verdict.add(
            "content",
            format!("damage ({damage})"),
            Some(("an intact file".into(), false)),
        );
        return verdict;
    }
    if let (Some(vendor), Some(bits)) = (&entry.device_vendor, entry.address_bits) {
        // The container's fields hold 63 bytes of a name.
        let cut = |name: &str| {
            String::from_utf8_lossy(&name.as_bytes()[..name.len().min(63)]).into_owned()
        };
        let name = Some(cut(&board.name)).filter(|name| !name.is_empty() && !board.unopened);
        verdict.add_equal("device name", cut(&entry.name), name);
        verdict.add_equal("device vendor", cut(vendor), board.manufacturer.as_deref().map(cut));
        verdict.add_equal("address bits", bits, board.address_bits);
    }
    let own = judge(&entry.description, board);
    verdict.checks.extend(own.checks);
    Verdict { rank: own.rank, ..verdict }
}

fn judge(file: &Description, board: &Board) -> Verdict {
    let mut verdict = Verdict::default();
    let formats = formats(board);
    let mut wanted = formats.iter().map(Format::to_string).collect::<Vec<_>>().join(" or ");
    if board.vendor == Vendor::Fallback && matches!(file.format, Format::Xclbin | Format::Aocx) {
        wanted += ", such as a .cl or .cpp file of the same name beside it";
    }
    let preference = formats.iter().rev().position(|format| *format == file.format);
    if !verdict.add("format", file.format, Some((wanted, preference.is_some()))) {
        return verdict;
    }
    if file.is_cpp && board.vendor != Vendor::Fallback {
        verdict.add("language", "HLS C++", Some(("OpenCL C".into(), false)));
    } else if file.is_for_fallback {
        let wanted = Some(("a build of the vendor's own tools".into(), board.is_virtual));
        verdict.add("content", "a build of `fpgart sdk`, which runs only on the fallback", wanted);
    } else if file.format == Format::Aocx && !file.has_code {
        let wanted = Some(("a finished build".into(), false));
        verdict.add("content", "no code, as in an .aocr or .aoco", wanted);
    } else if file.target.is_none_or(|target| verdict.add_equal("target", target, board.runs)) {
        match (file.format, &board.shell) {
            (Format::Xclbin, Some(shell)) => xocl_rules(file, shell, &mut verdict),
            (Format::Aocx, _) => aocl_rules(file, board, &mut verdict),
            _ => {}
        }
    }
    // With the device's kind unknown, a board is likelier than an emulator.
    let kind = 2 * preference.unwrap_or(0) as u8 + u8::from(file.target == Some(Target::Hardware));
    let is_proof =
        |check: &&Check| check.outcome == Outcome::Passed && PROOFS.contains(&check.rule);
    verdict.rank =
        (kind, verdict.checks.iter().filter(is_proof).count(), name_likeness(file, board));
    verdict
}

/// The rules that tie a file to one kind of board.
const PROOFS: [&str; 3] = ["timestamp", "interface", "board"];

/// What a device takes, the preferred first.
fn formats(board: &Board) -> Vec<Format> {
    let mut formats = match board.vendor {
        Vendor::Xilinx => return vec![Format::Xclbin],
        Vendor::Intel if !board.has_compiler => return vec![Format::Aocx],
        Vendor::Intel => vec![Format::Aocx, Format::Source, Format::Spirv],
        Vendor::Fallback => vec![Format::Source, Format::Spirv, Format::Pocl],
        Vendor::Other => vec![Format::Source, Format::Spirv, Format::Binary],
    };
    formats.retain(|format| match format {
        Format::Source => board.has_compiler,
        Format::Spirv => board.reads_spirv != Some(false),
        _ => true,
    });
    formats
}

/// What the PCIe driver checks. The platform's name decides nothing there.
fn xocl_rules(file: &Description, shell: &Shell, verdict: &mut Verdict) {
    let uuid = file.id.as_deref().unwrap_or("a zero uuid");
    verdict.add("identity", uuid, Some(("a uuid that is not zero".into(), file.id.is_some())));
    if let Some(major) = file.metadata_version.filter(|&major| major != 0) {
        verdict.add_equal("major version", major, shell.driver_major);
    }
    if let (Some(built_for), Some(_)) = (file.shell_timestamp, shell.timestamp) {
        verdict.add_equal("timestamp", built_for, shell.timestamp);
    }
    if file.has_code && !file.interface_uuids.is_empty() {
        let device = shell.interface_uuids.as_ref().map(|offered| {
            (offered.join(" or "), file.interface_uuids.iter().all(|uuid| offered.contains(uuid)))
        });
        verdict.add("interface", file.interface_uuids.join(" and "), device);
    }
}

fn aocl_rules(file: &Description, board: &Board, verdict: &mut Verdict) {
    let emulator =
        |is_fast| if is_fast { "the fast emulator's code" } else { "the legacy emulator's code" };
    if file.target == Some(Target::Emulation) {
        let device = board.runs.map(|_| emulator(board.has_compiler));
        verdict.add_equal("emulator", emulator(file.board.is_none()), device);
    }
    let Some(variant) = &file.board else { return };
    if board.has_compiler {
        return;
    }
    if !board.ignores_board_name && variant != LEGACY_EMULATOR {
        verdict.add(
            "board",
            variant,
            board_variant(&board.name, variant).filter(|_| !board.unopened),
        );
    }
    let release = board.platform_version.as_deref().and_then(release);
    if let Some(version) = file.metadata_version {
        let device = release.and_then(|release| match version {
            SELF_DESCRIBING if release >= FIRST_RELEASE_WITH_23 => {
                Some(("version 23".into(), true))
            }
            SELF_DESCRIBING => {
                Some((format!("one that release {}.{} reads", release.0, release.1), false))
            }
            ..SELF_DESCRIBING if release >= FIRST_RELEASE_WITH_ONLY_23 => {
                Some(("version 23".into(), false))
            }
            _ => None,
        });
        let tool = file.tool_version.as_deref().unwrap_or("unknown");
        verdict.add("metadata", format!("version {version} (SDK {tool})"), device);
    }
}

/// The variant in a device's name, and whether it is `wanted`.
fn board_variant(device_name: &str, wanted: &str) -> Option<(String, bool)> {
    if let Some((variant, _)) = device_name.split_once(" : ") {
        return Some((variant.to_owned(), variant == wanted));
    }
    // Some old runtimes run the variant into its description, which starts with a capital.
    match device_name.strip_prefix(wanted).map(|rest| rest.chars().next()) {
        Some(None) => Some((wanted.to_owned(), true)),
        Some(Some(next)) if next.is_uppercase() || next == ' ' => Some((wanted.to_owned(), true)),
        Some(Some(next)) if next != '_' => None,
        _ if device_name.is_empty() => None,
        _ => Some((device_name.to_owned(), false)),
    }
}

/// The release that ends `OpenCL 1.0 Intel(R) FPGA SDK for OpenCL(TM), Version 19.4`.
fn release(platform_version: &str) -> Option<(u32, u32)> {
    let release = platform_version.split("Version ").skip(1).last()?;
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(str::parse::<u32>);
    Some((numbers.next()?.ok()? % 2000, numbers.next()?.ok()?))
}

/// How many words the file's platform and the device's name share from the start.
fn name_likeness(file: &Description, board: &Board) -> u8 {
    let words = |name: &str| name.split(['_', ':', '.']).map(str::to_owned).collect::<Vec<_>>();
    let (ours, theirs) = (words(file.board.as_deref().unwrap_or("?")), words(&board.name));
    let shared = ours.iter().zip(&theirs).take(usize::from(u8::MAX)).take_while(|(a, b)| a == b);
    shared.count() as u8
}
