//! Standard output, kept apart from what drivers print.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::Serialize;

pub struct Output(File);

impl Output {
    /// Leaves standard output open to drivers, and so to a kernel's `printf`.
    pub fn shared() -> Result<Self> {
        Ok(Self(io::stdout().as_fd().try_clone_to_owned()?.into()))
    }

    /// Sends whatever else is written to standard output to standard error instead.
    pub fn exclusive() -> Result<Self> {
        let output = Self::shared()?;
        nix::unistd::dup2_stdout(io::stderr())?;
        Ok(output)
    }

    /// Undoes [`Self::exclusive`].
    pub fn share(&self) -> Result<()> {
        flush_c_streams();
        Ok(nix::unistd::dup2_stdout(&self.0)?)
    }

    pub fn line(&mut self, text: impl AsRef<str>) -> Result<()> {
        self.bytes(printable(text.as_ref().trim_end()).as_bytes())
    }

    pub fn json(&mut self, value: &impl Serialize) -> Result<()> {
        self.bytes(&serde_json::to_vec_pretty(value)?)
    }

    /// Writes a line as it is.
    pub fn bytes(&mut self, line: &[u8]) -> Result<()> {
        match self.0.write_all(&[line, b"\n"].concat()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// Whether it is a pipe whose reader has gone.
    pub fn is_closed(&self) -> bool {
        let mut watched = [PollFd::new(self.0.as_fd(), PollFlags::empty())];
        poll(&mut watched, PollTimeout::ZERO) == Ok(1)
    }

    /// Prints rows in aligned columns.
    pub fn table<const N: usize>(
        &mut self,
        indent: &str,
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Result<()> {
        const WIDEST_PADDING: usize = 64;
        let rows: Vec<_> = rows.into_iter().collect();
        let width =
            |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: [usize; N] = std::array::from_fn(|column| width(column).min(WIDEST_PADDING));
        rows.iter().try_for_each(|row| {
            let cells: String =
                row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
            self.line(format!("{indent}{cells}"))
        })
    }
}

/// Names come from files, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

pub fn to_stderr(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text.trim_end()));
}

pub fn size(bytes: u64) -> String {
    humansize::format_size(bytes, humansize::BINARY)
}

pub fn yes_or_no(value: bool) -> String {
    if value { "yes" } else { "no" }.into()
}

/// Skips the drivers' exit handlers, which hang or crash while a kernel is stuck.
pub fn exit_now(status: i32) -> ! {
    fpgart::profile::finish();
    flush_c_streams();
    // SAFETY: the call is always sound.
    unsafe { nix::libc::_exit(status) }
}

pub fn flush_c_streams() {
    // SAFETY: the call is always sound; a null stream means every C stream.
    unsafe { nix::libc::fflush(std::ptr::null_mut()) };
}
