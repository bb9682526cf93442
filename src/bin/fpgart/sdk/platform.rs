//! What can be told about one of AMD's platforms from its name. None has to be installed.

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
