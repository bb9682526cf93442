//! What can be told about one of AMD's platforms from its name. None has to be installed.

use std::env;
use std::ffi::{OsStr, OsString};

/// An accelerator card.
pub struct Card {
    /// The word for it in the names of its platforms.
    word: &'static str,
    pub part: &'static str,
    pub family: &'static str,
    pub ddr_banks: u32,
    pub hbm_banks: u32,
}

const fn card(word: &'static str, part: &'static str, ddr_banks: u32, hbm_banks: u32) -> Card {
    let family = if hbm_banks > 0 { "virtexuplusHBM" } else { "virtexuplus" };
    Card { word, part, family, ddr_banks, hbm_banks }
}

const CARDS: [Card; 6] = [
    card("u50", "xcu50-fsvh2104-2-e", 0, 32),
    card("u55c", "xcu55c-fsvh2892-2L-e", 0, 32),
    card("u200", "xcu200-fsgd2104-2-e", 4, 0),
    card("u250", "xcu250-figd2104-2L-e", 4, 0),
    card("u280", "xcu280-fsvh2892-2L-e", 2, 32),
    card("vu9p", "xcvu9p-flgb2104-2-i", 4, 0),
];

/// Any other platform is a card too, and not an SoC, so that its hosts are built for this machine.
const OTHER: Card = Card { family: "fallback", ..card("", "fallback", 4, 0) };

/// The latest platform of each card comes first.
pub const NAMES: [&str; 14] = [
    "xilinx_u50_gen3x16_xdma_5_202210_1",
    "xilinx_u55c_gen3x16_xdma_3_202210_1",
    "xilinx_u200_gen3x16_xdma_2_202110_1",
    "xilinx_u250_gen3x16_xdma_4_1_202210_1",
    "xilinx_u280_gen3x16_xdma_1_202211_1",
    "xilinx_aws-vu9p-f1_shell-v04261818_201920_3",
    "xilinx_u50_gen3x16_xdma_201920_3",
    "xilinx_u55c_gen3x16_xdma_2_202110_1",
    "xilinx_u200_xdma_201830_2",
    "xilinx_u200_gen3x16_xdma_1_202110_1",
    "xilinx_u250_xdma_201830_2",
    "xilinx_u250_gen3x16_xdma_2_1_202010_1",
    "xilinx_u250_gen3x16_xdma_3_1_202020_1",
    "xilinx_u280_xdma_201920_3",
];

/// The platforms that are to seem installed, for Makefiles that look for the `.xpfm` file.
///
/// Those want just one to match a pattern such as `DEVICE=u250`. So where the words of the command
/// or the environment choose a platform, that is the only one.
pub fn installed(words: impl Iterator<Item = OsString>) -> Vec<String> {
    let settings = env::vars_os().map(|(name, value)| [name, value].join(OsStr::new("=")));
    let chosen = settings.chain(words).filter_map(|word| {
        let (name, value) = word.to_str()?.split_once('=')?;
        let is_name = value.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
        let is_choice = ["PLATFORM", "DEVICE", "DEVICES"].contains(&name) && !value.is_empty();
        let known = NAMES.into_iter().find(|it| it.contains(value));
        (is_name && is_choice).then(|| known.unwrap_or(value).to_owned())
    });
    chosen.last().map_or(NAMES.map(String::from).into(), |name| vec![name])
}

pub struct Platform {
    pub name: String,
    pub card: &'static Card,
}

impl Platform {
    pub fn is_known(&self) -> bool {
        !self.card.word.is_empty()
    }

    /// For a value of `--platform`, which is a name or the path of an `.xpfm` file.
    pub fn named(given: &str) -> Self {
        let file = given.trim_end_matches('/').rsplit('/').next().unwrap_or(given);
        let name = file.strip_suffix(".xpfm").unwrap_or(file);
        let has = |card: &&Card| {
            name.split(['_', '-', ':']).any(|word| word.eq_ignore_ascii_case(card.word))
        };
        Self { name: name.into(), card: CARDS.iter().find(has).unwrap_or(&OTHER) }
    }
}
