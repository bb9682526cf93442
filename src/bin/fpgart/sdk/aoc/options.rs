//! `aoc`'s command line. Its long options have one dash or two, and their values follow a `=` or
//! a space. Each release has more of them, so one that is not known here is named and passed over.

use std::path::PathBuf;

use fpgart_base::paths;
use fpgart_bitstream::source::BuildOptions;

use crate::Usage;

/// Those whose value may be the next word.
const TAKE_A_VALUE: &str = "o board board-package emulator-channel-depth-model no-interleaving \
    sw-dimm-partition seed fmax const-cache-bytes bsp-flow util num-reorder hash add-qsf floorplan \
    clang-arg opt-arg llc-arg optllc-arg sysinteg-arg profile-config efi-spec device-spec \
    max-mem-percent-with-replication ecc-max-latency incremental-save-partitions \
    incremental-set-partitions dsploc ramloc";
/// Those that start as `-lLIBRARY` does.
const START_WITH_L: [&str; 5] = ["list-", "library-", "llc-arg", "legacy-emulator", "large-"];
/// Those that ask for nothing that is not so already.
const IDLE: &str = "v q g g0 fast-emulator legacy-emulator no-env-check O3";

/// How far a build goes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stage {
    Compile,
    Rtl,
    #[default]
    Finish,
}

impl Stage {
    pub fn ending(self) -> &'static str {
        match self {
            Self::Compile => "aoco",
            Self::Rtl => "aocr",
            Self::Finish => "aocx",
        }
    }
}

/// What is asked in place of a build.
#[derive(Debug, PartialEq)]
pub enum Question {
    Version,
    Boards,
    Help,
}

#[derive(Debug, Default)]
pub struct Options {
    pub question: Option<Question>,
    pub stage: Stage,
    pub inputs: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    pub build: BuildOptions,
    pub libraries: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
    pub board: Option<String>,
    pub is_for_emulator: bool,
    pub hides_warnings: bool,
    pub fails_on_warnings: bool,
    /// As they were written.
    pub not_honoured: Vec<String>,
}

fn is_in(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

impl Options {
    pub fn parse(mut words: impl Iterator<Item = String>) -> Result<Self, Usage> {
        let mut options = Self::default();
        while let Some(word) = words.next() {
            let Some(option) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
                options.add_input(word)?;
                continue;
            };
            let is_library = !START_WITH_L.iter().any(|stem| option.starts_with(stem));
            let (name, attached) = match option.split_at_checked(1) {
                Some((letter, rest))
                    if is_in("D I L U", letter) || (letter == "l" && is_library) =>
                {
                    (letter, Some(rest).filter(|rest| !rest.is_empty()))
                }
                _ => option
                    .split_once('=')
                    .map_or((option, None), |(name, value)| (name, Some(value))),
            };
            let takes_value = is_in("D I L U l", name) || is_in(TAKE_A_VALUE, name);
            let (value, written) = match attached {
                None if takes_value => {
                    let value =
                        words.next().ok_or_else(|| Usage(format!("aoc: {word} needs a value")))?;
                    (value.clone(), format!("{word} {value}"))
                }
                _ => (attached.unwrap_or_default().into(), word.clone()),
            };
            if !options.apply(name, value) {
                options.not_honoured.push(written);
            }
        }
        Ok(options)
    }

    fn add_input(&mut self, word: String) -> Result<(), Usage> {
        match &*paths::ending(word.as_ref()) {
            "cl" | "c" | "aoco" | "aocr" | "xml" => self.inputs.push(word.into()),
            // An empty variable of a script's, in quotes.
            _ if word.is_empty() => {}
            "aoclib" => return Err(Usage(format!("aoc: the library {word} needs -l before it"))),
            _ => return Err(Usage(format!("aoc: {word} is no .cl, .aoco or .aocr file"))),
        }
        Ok(())
    }

    /// Returns whether the option is honoured.
    fn apply(&mut self, name: &str, value: String) -> bool {
        match (name, &*value) {
            ("version" | "V", _) => self.question = Some(Question::Version),
            ("list-boards", _) => self.question = Some(Question::Boards),
            ("help" | "h", _) => self.question = Some(Question::Help),
            ("c" | "shared", _) => self.stage = Stage::Compile,
            ("rtl", _) => self.stage = Stage::Rtl,
            ("o", _) => self.output = Some(value.into()),
            ("D", _) => {
                let (name, value) = value.split_once('=').unwrap_or((&value, "1"));
                self.build.defines.push((name.into(), value.into()));
            }
            ("U", _) => self.build.defines.retain(|(name, _)| *name != value),
            ("I", _) => self.build.include_dirs.push(value.into()),
            ("L", _) => self.library_dirs.push(value.into()),
            ("l", _) => self.libraries.push(value.into()),
            ("board", _) => self.board = Some(value).filter(|board| !board.is_empty()),
            ("march", "emulator") | ("ggdb", _) => self.is_for_emulator = true,
            ("w" | "W", _) => self.hides_warnings = true,
            ("Werror", _) => self.fails_on_warnings = true,
            ("emulator-channel-depth-model", "strict") => {}
            (_, "") if name.starts_with("cl-") => self.build.flags.push(format!("-{name}")),
            ("cl-std", _) => self.build.flags.push(format!("-{name}={value}")),
            _ => return is_in(IDLE, name),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn parse(line: &str) -> Result<Options, Usage> {
        Options::parse(line.split(' ').map(String::from))
    }

    #[test]
    fn old_and_new_spellings_mean_the_same() {
        for line in [
            "k.cl -board=a10 -DN=4 -Iinc -lrtl.aoclib -no-interleaving=default -legacy-emulator",
            "--board a10 -D N=4 -I inc -l rtl.aoclib --no-interleaving default k.cl",
        ] {
            let options = parse(line).unwrap();
            assert_eq!(options.board.as_deref(), Some("a10"));
            assert_eq!(options.build.to_string(), "-DN=4 -Iinc");
            assert_eq!(
                (options.inputs, options.libraries),
                (vec!["k.cl".into()], vec!["rtl.aoclib".into()])
            );
            assert!(matches!(&options.not_honoured[..], [one] if one.ends_with("default")));
        }
    }

    const WORDS: [&str; 14] = [
        "-", "--", "", "-é", "-D", "-l", "-o", "-board", "=", "-=", "k.cl", "-seed=1", "-fpc",
        "-cl-",
    ];

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::with_cases(2000) })]

        #[test]
        fn a_line_is_refused_or_its_last_options_are_read(words in prop::collection::vec(prop::sample::select(&WORDS[..]), 0..8)) {
            // The first `-v` may be taken for a value.
            if let Ok(options) = parse(&format!("{} -v -o last -new-option", words.join(" "))) {
                prop_assert_eq!(options.output, Some("last".into()));
                prop_assert_eq!(options.not_honoured.last().map(String::as_str), Some("-new-option"));
            }
        }
    }
}
