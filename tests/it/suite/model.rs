//! Seeded random sequences of operations, checked against plain vectors.
//!
//! `FPGART_TEST_OPERATIONS` sets their length, and `FPGART_TEST_SEED` picks another.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use fpgart::bitstream::Bitstream;
use fpgart::{Arg, Buffer, Design, DesignSpec, Device};

use crate::support::Stack;
use crate::support::xclbin::Xclbin;

const KERNELS: &str = "
kernel void blend(global uint* x, global const uint* y, uint n) {
    for (uint i = 0; i < n; i++) x[i] = x[i] * FACTOR + y[i];
}
kernel void count(global uint* x, uint first, uint end, uint from) {
    for (uint i = first; i < end; i++) x[i] += from + i;
}";
/// One for each of the two designs.
const FACTORS: [u32; 2] = [3, 5];
const BUFFERS: usize = 6;
const LONGEST: usize = 5000;

/// On a card the two kernels share only some banks, so buffers have to move.
fn design(stack: Stack, which: usize) -> Result<DesignSpec> {
    let source = KERNELS.replace("FACTOR", &FACTORS[which].to_string());
    if stack != Stack::Xrt {
        return super::design_for(stack, &source);
    }
    let [own, other] = [which as u32, 1 - which as u32];
    let file = Xclbin { bank_kib: vec![1 << 20; 3], ..Xclbin::of(&source) }
        .with_units("blend", &[&[own], &[own], &[2]])
        .with_units("count", &[&[other], &[other], &[other], &[other]]);
    Ok(Bitstream::from_bytes(file.bytes())?.into())
}

struct Model {
    stack: Stack,
    random: Rng,
    device: Device,
    /// With its position in [`FACTORS`].
    design: Option<(Design, usize)>,
    buffers: Vec<(Buffer<u32>, Vec<u32>)>,
}

fn check(found: &[u32], expected: &[u32]) -> Result<()> {
    let wrong = found.iter().zip(expected).position(|(found, expected)| found != expected);
    ensure!(
        wrong.is_none() && found.len() == expected.len(),
        "element {wrong:?} of {} is wrong",
        found.len()
    );
    Ok(())
}

fn count(x: &mut [u32], range: Range<usize>, from: u32) {
    range.for_each(|i| x[i] = x[i].wrapping_add(from.wrapping_add(i as u32)));
}

impl Model {
    fn data(&mut self, len: usize) -> Vec<u32> {
        let start = self.random.u32(..);
        (0..len as u32).map(|i| start ^ i.wrapping_mul(0x9e37_79b9)).collect()
    }

    fn range(&mut self, len: usize) -> Range<usize> {
        let start = self.random.usize(..len);
        if self.random.bool() { 0..len } else { start..self.random.usize(start..=len) }
    }

    fn fresh(&mut self) -> Result<(Buffer<u32>, Vec<u32>)> {
        let len = self.random.usize(1..=LONGEST);
        let data = self.data(len);
        Ok(match self.random.bool() {
            true => (self.device.upload(&data)?, data),
            false => (self.device.buffer(len)?, vec![0; len]),
        })
    }

    fn swap(&mut self) -> Result<()> {
        let which = self.design.take().map_or(0, |(_, which)| 1 - which);
        self.design = Some((self.device.load(design(self.stack, which)?)?, which));
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        let [a, b] = [(); 2].map(|()| self.random.usize(..BUFFERS));
        let [len, other_len] = [a, b].map(|at| self.buffers[at].1.len());
        let (range, from) = (self.range(len), self.random.u32(..));
        let data = self.data(range.len());
        match self.random.u32(..1000) {
            0..2 => self.swap()?,
            2..60 => self.buffers[a] = self.fresh()?,
            60..200 => {
                self.buffers[a].0.write_at(range.start, &data)?;
                self.buffers[a].1[range].copy_from_slice(&data);
            }
            200..350 => {
                let mut found = data;
                self.buffers[a].0.read_at(range.start, &mut found)?;
                check(&found, &self.buffers[a].1[range]).context("a read")?;
            }
            350..430 => {
                let (buffer, expected) = &mut self.buffers[a];
                let mut mapping = buffer.map()?;
                check(&mapping, expected).context("a mapping")?;
                mapping[range.clone()].copy_from_slice(&data);
                expected[range].copy_from_slice(&data);
            }
            430..560 => {
                let range = range.start..range.end.min(range.start + other_len);
                let start = self.random.usize(..=other_len - range.len());
                self.buffers[a].0.copy_range_to(range.clone(), &self.buffers[b].0, start)?;
                let copied = self.buffers[a].1[range].to_vec();
                self.buffers[b].1[start..][..copied.len()].copy_from_slice(&copied);
            }
            choice => self.launch(choice, [a, b], range, from, data)?,
        }
        Ok(())
    }

    fn launch(
        &mut self,
        choice: u32,
        [a, b]: [usize; 2],
        range: Range<usize>,
        from: u32,
        mut data: Vec<u32>,
    ) -> Result<()> {
        let (design, which) = self.design.as_ref().context("no design")?;
        let (blend, counter) = (design.kernel("blend")?, design.kernel("count")?);
        let mixed = |x: &mut [u32], y: &[u32]| {
            x.iter_mut()
                .zip(y)
                .for_each(|(x, y)| *x = x.wrapping_mul(FACTORS[*which]).wrapping_add(*y));
        };
        let other = self.buffers[b].1.clone();
        let (x, y, len) = (&self.buffers[a].0, &self.buffers[b].0, self.buffers[a].1.len());
        match choice {
            ..700 => {
                blend.launch((x, y, len.min(other.len()) as u32))?.detach();
                mixed(&mut self.buffers[a].1, &other);
            }
            700..800 => {
                counter.launch((x, range.start as u32, range.end as u32, from))?.detach();
                count(&mut self.buffers[a].1, range, from);
            }
            800..860 => {
                let (mut expected, n) = (data.clone(), data.len().min(other.len()) as u32);
                blend.run((&mut data, y, n))?;
                mixed(&mut expected, &other);
                check(&data, &expected).context("a slice")?;
            }
            // Units that share the whole buffer, each writing a part of it.
            860..930 => {
                let mut group = self.device.group();
                for part in 0..4 {
                    group.add(
                        &counter,
                        (x, (len * part / 4) as u32, (len * (part + 1) / 4) as u32, from),
                    )?;
                }
                group.launch()?.detach();
                count(&mut self.buffers[a].1, 0..len, from);
            }
            _ => {
                let parts = x.split(4);
                for part in &parts {
                    let args = (Arg::range(x, part.clone()), 0_u32, part.len() as u32, from);
                    counter.launch(args)?.detach();
                }
                parts.into_iter().for_each(|part| {
                    count(&mut self.buffers[a].1[part.clone()], 0..part.len(), from)
                });
            }
        }
        Ok(())
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

on_stacks!([Pocl, Emulator, Xrt, Board] fn random_operations_match_a_plain_model(stack) {
    let (random, device) = (Rng::with_seed(setting("FPGART_TEST_SEED", 0xf96a)), Device::open("auto")?);
    let mut model = Model { stack, random, device, design: None, buffers: Vec::new() };
    model.swap()?;
    model.buffers = (0..BUFFERS).map(|_| model.fresh()).collect::<Result<_>>()?;
    for number in 0..setting("FPGART_TEST_OPERATIONS", 5000) {
        model.step().with_context(|| format!("operation {number}"))?;
    }
    for (buffer, expected) in &model.buffers {
        check(&buffer.to_vec()?, expected)?;
    }
    model.device.finish()?;
});
