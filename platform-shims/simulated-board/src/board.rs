//! The boards. What one holds outlives a process, as on a real card.

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs};

/// What identifies a build.
#[derive(Clone, Default, PartialEq)]
pub struct Image {
    pub hash: String,
    /// With semicolons.
    pub kernels: String,
}

pub fn file(name: &str) -> PathBuf {
    PathBuf::from(env::var_os("SIM_BOARD_DIR").expect("SIM_BOARD_DIR is set")).join(name)
}

pub fn variants() -> Vec<String> {
    env::var("SIM_BOARD_VARIANTS")
        .unwrap_or("sim_a10".into())
        .split(',')
        .map(str::to_owned)
        .collect()
}

pub fn has_quirk(name: &str) -> bool {
    env::var("SIM_BOARD_QUIRKS").is_ok_and(|quirks| quirks.split(',').any(|quirk| quirk == name))
}

/// Whether it lacks the extensions that came after 18.1.
pub fn is_old() -> bool {
    has_quirk("altera") || has_quirk("18.1")
}

pub fn log(line: &str) {
    let mut log =
        fs::File::options().create(true).append(true).open(file("log")).expect("the log opens");
    log.write_all(format!("{line}\n").as_bytes()).expect("the log is written");
}

pub fn held(board: usize) -> Image {
    let text =
        fs::read_to_string(file(&format!("board-{board}"))).unwrap_or("factory boardtest".into());
    let (hash, kernels) = text.split_once(' ').unwrap_or_default();
    Image { hash: hash.into(), kernels: kernels.into() }
}

pub fn sensor(name: &str, board: usize) -> Option<f32> {
    fs::read_to_string(file(&format!("{name}-{board}"))).ok()?.trim().parse().ok()
}

/// Returns whether it worked.
pub fn program(board: usize, image: &Image) -> bool {
    log(&format!("program {board}"));
    // The board's library closes it for this, and opens it again.
    crate::interrupts::claim(board);
    static FAILED_ONCE: AtomicBool = AtomicBool::new(false);
    if has_quirk("reprogram-fails-once") && !FAILED_ONCE.swap(true, Ordering::Relaxed) {
        return false;
    }
    !has_quirk("reprogram-fails")
        && fs::write(file(&format!("board-{board}")), format!("{} {}", image.hash, image.kernels))
            .is_ok()
}
