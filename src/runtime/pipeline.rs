//! Pushing a stream of batches through kernels.
//!
//! Each batch in flight has a thread and its own buffers. Its steps wait for each other and for
//! nothing else, so one batch's transfers overlap another's kernel.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::mpsc::channel;
use std::{panic, thread};

use bytemuck::Pod;

use super::storage::Site;
use super::workers::{Turn, Turnstile, workers};
use super::{Buffer, Design, Device, Kernel, Launch};
use crate::{Error, Result};

/// One each to upload, compute and download, and one that is ready.
const BATCHES_PER_UNIT: usize = 4;
/// Staging adds a copy at either end.
const STAGED_BATCHES_PER_UNIT: usize = 6;

/// A batch on its device, to be launched.
pub struct Batch<'a, 'run: 'a, I, O> {
    /// The kernel, on the compute unit whose turn it is.
    pub kernel: &'a Kernel,
    /// The position of its design among those of the pipeline.
    pub design: usize,
    /// Its position in the stream.
    pub index: usize,
    /// Its number of elements. The buffers may be longer.
    pub len: usize,
    /// Its elements.
    pub input: &'a Buffer<I>,
    /// Where its results go. It starts as zeros.
    pub output: &'a Buffer<O>,
    /// Lets a launch also borrow what outlives the run, such as a buffer of weights.
    run: PhantomData<&'a &'run ()>,
}

/// One batch's place in a pipeline, for [`Pipeline::run_with`].
pub struct Stage<'a> {
    /// The pipeline's kernels on this batch's device, in the order in which they were named.
    pub kernels: &'a [Kernel],
    /// The position of its design among those of the pipeline.
    pub design: usize,
    /// Its position in the stream.
    pub index: usize,
    turn: Turn<'a>,
}

impl Stage<'_> {
    /// Calls `launch` once the earlier batches have been launched on the same kernels. Upload before
    /// this and wait after it, since the later batches wait for it to return.
    pub fn in_turn<T>(self, launch: impl FnOnce(&[Kernel]) -> T) -> T {
        self.turn.wait();
        launch(self.kernels)
    }
}

/// What one batch of [`Pipeline::run`] keeps for the next that takes its place.
struct Buffers<I, O> {
    input: Option<Buffer<I>>,
    output: Option<Buffer<O>>,
    results: Vec<O>,
}

impl<I, O> Buffers<I, O> {
    const NONE: Self = Self { input: None, output: None, results: Vec::new() };
}

/// A kernel on all its compute units, on one device or several, for a stream of batches.
///
/// ```
/// use fpgart::{DesignSpec, Pipeline};
///
/// let designs = DesignSpec::new("vadd").load_on_all("auto")?;
/// let (samples, mut doubled) = (vec![1.5_f32; 10_000], Vec::<f32>::new());
/// Pipeline::new(&designs, "vadd")?.run(
///     samples.chunks(1024),
///     |batch| batch.kernel.launch((batch.input, batch.input, batch.output, batch.len as u32)),
///     |results: &[f32]| Ok::<_, fpgart::Error>(doubled.extend(results)),
/// )?;
/// assert_eq!(doubled, [3.0; 10_000]);
/// # Ok::<(), fpgart::Error>(())
/// ```
pub struct Pipeline {
    /// The kernels that a batch runs on, for each unit or design, with the position of the design.
    units: Vec<(usize, Vec<Kernel>)>,
    output_len: Box<dyn Fn(usize) -> usize + Send + Sync>,
}

impl Pipeline {
    /// Uses every compute unit of the kernel of that name in each design.
    pub fn new<'a>(designs: impl IntoIterator<Item = &'a Design>, kernel: &str) -> Result<Self> {
        Self::of_kernels(designs, &[kernel])
    }

    /// For [batches that pass through several kernels](Self::run_with). They go to each design in
    /// turn, where each launch takes the least busy unit of its kernel.
    pub fn of_kernels<'a>(
        designs: impl IntoIterator<Item = &'a Design>,
        names: &[&str],
    ) -> Result<Self> {
        let mut units = Vec::new();
        for (position, design) in designs.into_iter().enumerate() {
            let kernels: Vec<_> =
                names.iter().map(|name| design.kernel(name)).collect::<Result<_>>()?;
            match &kernels[..] {
                [] => drop(design.kernel("")?),
                [only] if !only.info().units.is_empty() => {
                    for unit in &only.info().units {
                        units.push((position, vec![only.on_unit(&unit.name)?]));
                    }
                }
                _ => units.push((position, kernels)),
            }
        }
        if units.is_empty() {
            return Err(Error::UnknownKernel {
                design: "an empty list of designs".into(),
                name: names.join(", "),
                known: Vec::new(),
            });
        }
        Ok(Self { units, output_len: Box::new(|len| len) })
    }

    /// Says how many results a batch of some length has. The default is as many.
    pub fn output_len(self, len: impl Fn(usize) -> usize + Send + Sync + 'static) -> Self {
        Self { output_len: Box::new(len), ..self }
    }

    /// Uploads each batch, has `launch` start it, and gives its results to `sink`, in order.
    ///
    /// It stops at the first error; all results before that have reached `sink`. Returns the
    /// number of batches.
    ///
    /// Both `batches` and `sink` stay on the caller's thread, so results that become ready while
    /// `batches` blocks have to wait for it. [`Self::run_live`] does not make them wait.
    pub fn run<'run, I: Pod + Send + Sync, O: Pod + Send, B: AsRef<[I]> + Send, E: From<Error>>(
        &self,
        batches: impl IntoIterator<Item = B>,
        launch: impl for<'a> Fn(Batch<'a, 'run, I, O>) -> Result<Launch<'a>> + Sync,
        mut sink: impl FnMut(&[O]) -> Result<(), E>,
    ) -> Result<usize, E> {
        let turnstiles = self.turnstiles();
        let work = |index, buffers: &mut _, batch: B| {
            self.process(self.stage(&turnstiles, index), buffers, batch.as_ref(), &launch)
        };
        thread::scope(|scope| {
            let (mut feed, mut results) = workers(scope, self.width(), &work);
            let mut deliver = |waits| -> Result<Option<Buffers<I, O>>, E> {
                let Some(buffers) = results.next(waits).transpose()? else { return Ok(None) };
                sink(&buffers.results).map(|()| Some(buffers))
            };
            let mut free = VecDeque::new();
            for batch in batches {
                let buffers =
                    match feed.is_filling().then_some(Buffers::NONE).or_else(|| free.pop_front()) {
                        None => deliver(true)?,
                        buffers => buffers,
                    };
                let Some(buffers) = buffers else { break };
                feed.push(buffers, batch)?;
                while let Some(buffers) = deliver(false)? {
                    free.push_back(buffers);
                }
            }
            let count = feed.count;
            drop(feed);
            while deliver(true)?.is_some() {}
            Ok(count)
        })
    }

    /// The same as [`Self::run`], with `sink` on a thread of its own. It gets each result as soon as
    /// that is ready, even while `batches` waits for a camera, a socket or a pipe.
    pub fn run_live<'run, I, O, B, E>(
        &self,
        batches: impl IntoIterator<Item = B>,
        launch: impl for<'a> Fn(Batch<'a, 'run, I, O>) -> Result<Launch<'a>> + Sync,
        mut sink: impl FnMut(&[O]) -> Result<(), E> + Send,
    ) -> Result<usize, E>
    where
        I: Pod + Send + Sync,
        O: Pod + Send,
        B: AsRef<[I]> + Send,
        E: From<Error> + Send,
    {
        self.run_with(
            batches,
            |_| Ok(Buffers::NONE),
            |stage, buffers, batch| self.process(stage, buffers, batch.as_ref(), &launch),
            |buffers| sink(&buffers.results),
        )
    }

    /// For any number of kernels, inputs and outputs.
    ///
    /// `new_state` makes what one batch in flight needs: its buffers, and room for its results. It
    /// is called a few times for each device, and later batches reuse those states as they are.
    /// `work` takes a batch through its steps, on several threads at once. `sink` then gets each
    /// state in the order of the batches, as soon as it is ready, on a thread of its own.
    ///
    /// ```
    /// let design = fpgart::load("vadd")?;
    /// let (left, right, mut sums) = ([1.0_f32; 4096], [2.0_f32; 4096], Vec::<f32>::new());
    /// fpgart::Pipeline::of_kernels([&design], &["vadd"])?.run_with(
    ///     left.chunks(1024).zip(right.chunks(1024)),
    ///     |device| Ok((device.buffer(1024)?, device.buffer(1024)?, vec![0.0_f32; 1024])),
    ///     |stage, (a, b, results), (left, right)| {
    ///         a.write(left)?;
    ///         b.write(right)?;
    ///         stage.in_turn(|kernels| kernels[0].launch((&*a, &*b, &*a, 1024_u32)))?.wait()?;
    ///         a.read(results).map(drop)
    ///     },
    ///     |(_, _, results)| Ok::<_, fpgart::Error>(sums.extend(&*results)),
    /// )?;
    /// assert_eq!(sums, [3.0; 4096]);
    /// # Ok::<(), fpgart::Error>(())
    /// ```
    pub fn run_with<B: Send, S: Send, E: From<Error> + Send>(
        &self,
        batches: impl IntoIterator<Item = B>,
        mut new_state: impl FnMut(&Device) -> Result<S>,
        work: impl Fn(Stage<'_>, &mut S, B) -> Result<()> + Sync,
        mut sink: impl FnMut(&mut S) -> Result<(), E> + Send,
    ) -> Result<usize, E> {
        let turnstiles = self.turnstiles();
        let work = |index, state: &mut S, batch| work(self.stage(&turnstiles, index), state, batch);
        thread::scope(|scope| {
            let ((mut feed, mut results), (give_back, free)) =
                (workers(scope, self.width(), &work), channel());
            let deliver = move || {
                while let Some(mut state) = results.next(true).transpose()? {
                    sink(&mut state)?;
                    let _ = give_back.send(state);
                }
                Ok::<_, E>(())
            };
            let delivery =
                thread::Builder::new().spawn_scoped(scope, deliver).map_err(Error::Thread)?;
            let feed_all = || {
                for batch in batches {
                    let device = self.units[feed.count % self.units.len()].1[0].design().device();
                    let state =
                        if feed.is_filling() { Some(new_state(device)?) } else { free.recv().ok() };
                    // The delivery ends early only with an error.
                    let Some(state) = state.filter(|_| !delivery.is_finished()) else { break };
                    feed.push(state, batch)?;
                }
                Ok::<_, Error>(feed.count)
            };
            let count = feed_all();
            drop(feed);
            delivery.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?;
            Ok(count?)
        })
    }

    /// The number of batches in flight. It is a multiple of the units, so a state stays with one.
    fn width(&self) -> usize {
        let is_staged = self.units.iter().any(|(_, it)| it[0].design().device().0.pins_staging());
        self.units.len() * if is_staged { STAGED_BATCHES_PER_UNIT } else { BATCHES_PER_UNIT }
    }

    fn turnstiles(&self) -> Vec<Turnstile> {
        self.units.iter().map(|_| Turnstile::default()).collect()
    }

    fn stage<'a>(&'a self, turnstiles: &'a [Turnstile], index: usize) -> Stage<'a> {
        let (number, unit) = (index / self.units.len(), index % self.units.len());
        let (design, kernels) = &self.units[unit];
        Stage {
            kernels,
            design: *design,
            index,
            turn: Turn { turnstile: &turnstiles[unit], number },
        }
    }

    /// Takes a batch of one input and one output through its steps.
    fn process<'run, I: Pod, O: Pod>(
        &self,
        stage: Stage<'_>,
        Buffers { input, output, results }: &mut Buffers<I, O>,
        data: &[I],
        launch: &impl for<'a> Fn(Batch<'a, 'run, I, O>) -> Result<Launch<'a>>,
    ) -> Result<()> {
        let (Stage { kernels, design, index, .. }, len) = (&stage, data.len());
        let (kernel, design, index, output_len) =
            (&kernels[0], *design, *index, (self.output_len)(len));
        let output = zeroed(output, output_len, kernel.design().device())?;
        let input = at_least(input, len, kernel.design().device())?;
        input.write(data)?;
        let batch = Batch { kernel, design, index, len, input, output, run: PhantomData };
        let running = stage.in_turn(|_| launch(batch))?;
        results.resize(output_len, O::zeroed());
        running.wait()?;
        output.read(results).map(drop)
    }
}

fn at_least<'a, T: Pod>(
    slot: &'a mut Option<Buffer<T>>,
    len: usize,
    device: &Device,
) -> Result<&'a Buffer<T>> {
    match slot.take().filter(|buffer| buffer.len() >= len) {
        Some(buffer) => Ok(slot.insert(buffer)),
        None => Ok(slot.insert(device.unwritten(len, Site::Anywhere)?)),
    }
}

fn zeroed<'a, T: Pod>(
    slot: &'a mut Option<Buffer<T>>,
    len: usize,
    device: &Device,
) -> Result<&'a Buffer<T>> {
    // A buffer that waits on the host for its bank is zeros only when it is new.
    slot.take_if(|buffer| !matches!(buffer.storage.allocation(), Ok(Some(_))));
    let buffer = at_least(slot, len, device)?;
    buffer.storage.clear().map(|()| buffer)
}
