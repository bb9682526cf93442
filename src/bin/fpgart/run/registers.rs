//! `fpgart registers`.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fpgart::bitstream::{ArgInfo, ArgKind, KernelInfo};
use serde_json::json;

use super::data::Data;
use super::{DesignFlags, crash, literal, seconds};
use crate::Usage;
use crate::files::{self, Files};

const WORD: u32 = 4;
const POLL_PAUSE: Duration = Duration::from_micros(200);

const STEP_HELP: &str = "\
Steps, which are taken in order:
  level  0x10                read a register, by its name or its offset
  level=3  0x10=0xff         write one
  a=a.npy  out=out.npy:1024  write the address of a buffer, which is given as for `run`
  until:0x00:2               wait until the register has all of these bits
  sleep:0.5                  wait for so many seconds

Outputs are saved after the last step. With no step, every named register is read.

Example:
  fpgart registers counter count out=out.npy:64 n=64 0x00=1 until:0x00:2";

/// Read and write the registers of a user-managed or free-running kernel
#[derive(clap::Args)]
#[command(after_help = STEP_HELP)]
pub struct Registers {
    #[command(flatten)]
    design: DesignFlags,
    /// The kernel, as KERNEL or KERNEL:UNIT
    kernel: String,
    /// What to do with its registers
    #[arg(value_name = "STEP")]
    steps: Vec<String>,
    /// Print the values as JSON
    #[arg(long)]
    json: bool,
}

struct Register<'a> {
    /// As the user wrote it.
    name: &'a str,
    offset: u32,
    size: u32,
    /// The argument, if the register holds all of one.
    arg: Option<&'a ArgInfo>,
}

enum Step<'a> {
    Read(Register<'a>),
    Write(u32, Vec<u8>),
    /// A register's name, and a position in [`Data::buffers`].
    WriteAddress(&'a str, usize),
    Until(Register<'a>, u32),
    Sleep(Duration),
}

struct Unit<'a> {
    registers: fpgart::Registers,
    kernel: &'a KernelInfo,
}

impl Unit<'_> {
    fn register<'a>(&'a self, name: &'a str) -> Result<Register<'a>> {
        if name.starts_with(|c: char| c.is_ascii_digit()) {
            let offset = literal::integer(name).and_then(|offset| offset.try_into().ok());
            let offset = offset.filter(|offset| offset % WORD == 0);
            let offset = offset.context("an offset is a multiple of 4")?;
            return Ok(Register { name, offset, size: WORD, arg: None });
        }
        let named = self.registers.named(name)?;
        let is_whole = self.kernel.registers.iter().filter(|it| it.arg == named.arg).count() == 1;
        let arg = self.kernel.args.iter().find(|arg| is_whole && Some(arg.index) == named.arg);
        Ok(Register { name, offset: named.offset, size: named.size, arg })
    }

    fn step<'a>(
        &'a self,
        word: &'a str,
        data: &mut Data<'_>,
        files: &mut Files,
    ) -> Result<Step<'a>> {
        if let Some((name, text)) = word.split_once('=') {
            let Register { offset, size, arg, .. } = self.register(name)?;
            return Ok(match arg {
                Some(arg) if arg.kind == ArgKind::Value => {
                    Step::Write(offset, literal::value(arg, text)?)
                }
                Some(arg) => Step::WriteAddress(name, data.buffer(0, arg, text, files)?),
                None => Step::Write(offset, literal::untyped(size, text)?),
            });
        }
        Ok(match Vec::from_iter(word.split(':'))[..] {
            [name] => Step::Read(self.register(name)?),
            ["sleep", time] => Step::Sleep(seconds(time)?),
            ["until", name, bits] => {
                let bits = literal::integer(bits).and_then(|bits| bits.try_into().ok());
                Step::Until(self.register(name)?, bits.context("the bits are a number of 32 bits")?)
            }
            _ => bail!("`fpgart registers --help` lists the steps"),
        })
    }

    /// Its bytes in hexadecimal, the highest first.
    fn read(&self, register: &Register<'_>) -> Result<String> {
        let mut bytes = vec![0; register.size as usize];
        self.registers.read_bytes(register.offset, &mut bytes)?;
        Ok(bytes.iter().rev().fold("0x".into(), |text, byte| format!("{text}{byte:02x}")))
    }

    fn wait(&self, register: &Register<'_>, bits: u32, timeout: Option<Duration>) -> Result<()> {
        let start = Instant::now();
        loop {
            let word: u32 = self.registers.read(register.offset)?;
            if word & bits == bits {
                return Ok(());
            }
            if let Some(timeout) = timeout.filter(|timeout| start.elapsed() > *timeout) {
                bail!(
                    "after {timeout:?}, register {} holds {word:#x}, without the bits {bits:#x}",
                    register.name
                );
            }
            thread::sleep(POLL_PAUSE);
        }
    }
}

impl Registers {
    pub fn run(self) -> Result<()> {
        let mut files = Files::new(self.json)?;
        crash::explain_during_load()?;
        let design = self.design.spec()?.load_on(self.design.selector())?;
        self.design.set_timeout(&design);
        files.protect(&design)?;
        let kernel = match self.kernel.split_once(':') {
            Some((kernel, unit)) => design.kernel(kernel)?.on_unit(unit)?,
            None => design.kernel(&self.kernel)?,
        };
        let unit = Unit { registers: kernel.registers()?, kernel: &kernel.info_with_types() };
        let all = || unit.kernel.registers.iter().map(|register| register.name.clone()).collect();
        let words = if self.steps.is_empty() { all() } else { self.steps };

        // A mistake in a later step must not leave the unit half set up.
        let mut data = Data::new(design.device());
        let steps = words.iter().map(|word| {
            unit.step(word, &mut data, &mut files).with_context(|| format!("cannot use {word}"))
        });
        let steps = steps.collect::<Result<Vec<_>>>()?;
        let waits = steps.iter().any(|step| matches!(step, Step::Until(..) | Step::Sleep(_)));
        ensure!(
            waits || !data.has_outputs(),
            Usage("nothing waits for the unit to write its output; add until:REGISTER:BITS or sleep:SECONDS".into())
        );

        let (mut output, mut values) = (files.report()?, Vec::new());
        for step in &steps {
            match step {
                Step::Read(register) => {
                    let (Register { name, offset, .. }, value) = (register, unit.read(register)?);
                    match self.json {
                        true => {
                            values.push(json!({"name": name, "offset": offset, "value": value}))
                        }
                        false => output.line(format!("{name} = {value}"))?,
                    }
                }
                Step::Write(offset, bytes) => unit.registers.write_bytes(*offset, bytes)?,
                Step::WriteAddress(name, at) => {
                    unit.registers.write_address(name, &data.buffers[*at])?
                }
                Step::Until(register, bits) => {
                    unit.wait(register, *bits, design.device().timeout())?
                }
                Step::Sleep(time) => thread::sleep(*time),
            }
        }
        files::finish(data.results())?;
        if self.json { output.json(&values) } else { Ok(()) }
    }
}
