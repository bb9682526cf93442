//! Pushing a stream of batches through a kernel.
//!
//! Each batch in flight has a thread and a pair of buffers. Its steps wait for each other and for
//! nothing else, so one batch's transfers overlap another's kernel.

use std::marker::PhantomData;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use bytemuck::Pod;
use parking_lot::{Condvar, Mutex};

use super::storage::Site;
use super::transfer::STAGING_BYTES;
use super::{Buffer, Design, Device, Kernel, Launch};
use crate::{DeviceKind, Error, Result};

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
    /// Each with the position of its design.
    units: Vec<(usize, Kernel)>,
    output_len: Box<dyn Fn(usize) -> usize + Send + Sync>,
}

/// Lets the batches of one unit start in order, since its kernel may keep state between them.
#[derive(Default)]
struct Turnstile {
    next: Mutex<usize>,
    moved: Condvar,
}

/// Passes the turn on even if the launch fails or panics.
struct Turn<'a>(&'a Turnstile);

impl Turnstile {
    fn enter(&self, number: usize) -> Turn<'_> {
        self.moved.wait_while(&mut self.next.lock(), |next| *next != number);
        Turn(self)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.next.lock() += 1;
        self.0.moved.notify_all();
    }
}

/// A batch with its index, and the vector for its results.
type Order<B, O> = (usize, B, Vec<O>);
type Worker<B, O> = (SyncSender<Order<B, O>>, Receiver<Result<Vec<O>>>);

impl Pipeline {
    /// Uses every compute unit of the kernel of that name in each design.
    pub fn new<'a>(designs: impl IntoIterator<Item = &'a Design>, kernel: &str) -> Result<Self> {
        let mut units = Vec::new();
        for (position, design) in designs.into_iter().enumerate() {
            let kernel = design.kernel(kernel)?;
            for unit in &kernel.info().units {
                units.push((position, kernel.on_unit(&unit.name)?));
            }
            units.extend(kernel.info().units.is_empty().then_some((position, kernel.clone())));
        }
        if units.is_empty() {
            return Err(Error::UnknownKernel {
                design: "an empty list of designs".into(),
                name: kernel.into(),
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
    pub fn run<'run, I: Pod + Send + Sync, O: Pod + Send, B: AsRef<[I]> + Send, E: From<Error>>(
        &self,
        batches: impl IntoIterator<Item = B>,
        launch: impl for<'a> Fn(Batch<'a, 'run, I, O>) -> Result<Launch<'a>> + Sync,
        mut sink: impl FnMut(&[O]) -> Result<(), E>,
    ) -> Result<usize, E> {
        let turnstiles: Vec<Turnstile> = self.units.iter().map(|_| Turnstile::default()).collect();
        let is_staged =
            self.units.iter().any(|(_, kernel)| needs_staging(kernel.design().device()));
        let width =
            if is_staged { STAGED_BATCHES_PER_UNIT } else { BATCHES_PER_UNIT } * self.units.len();
        thread::scope(|scope| {
            let mut workers: Vec<Worker<B, O>> = Vec::new();
            let mut deliver = |(_, results): &Worker<B, O>| -> Result<Option<Vec<O>>, E> {
                // A worker is gone only after a panic in `launch`, which the scope passes on.
                let Ok(results) = results.recv() else { return Ok(None) };
                let results = results?;
                sink(&results).map(|()| Some(results))
            };
            let mut count = 0;
            for (index, batch) in batches.into_iter().enumerate() {
                let spare = match workers.get(index % width) {
                    Some(worker) => deliver(worker)?,
                    None => {
                        let ((order, orders), (result, results)) =
                            (sync_channel(1), sync_channel(1));
                        let (unit, launch) = (index % self.units.len(), &launch);
                        let turnstile = &turnstiles[unit];
                        let work = move || self.work(unit, turnstile, launch, orders, result);
                        thread::Builder::new().spawn_scoped(scope, work).map_err(Error::Thread)?;
                        workers.push((order, results));
                        Some(Vec::new())
                    }
                };
                let Some(spare) = spare else { return Ok(count) };
                let _ = workers[index % width].0.send((index, batch, spare));
                count += 1;
            }
            (count - workers.len()..count)
                .try_for_each(|index| deliver(&workers[index % width]).map(drop))?;
            Ok(count)
        })
    }

    fn work<'run, I: Pod, O: Pod, B: AsRef<[I]>>(
        &self,
        unit: usize,
        turnstile: &Turnstile,
        launch: &impl for<'a> Fn(Batch<'a, 'run, I, O>) -> Result<Launch<'a>>,
        orders: Receiver<Order<B, O>>,
        results: SyncSender<Result<Vec<O>>>,
    ) {
        let ((design, kernel), mut input, mut output) = (&self.units[unit], None, None);
        let device = kernel.design().device();
        let mut pinned = needs_staging(device)
            .then(|| device.unwritten::<u8>(STAGING_BYTES, Site::Pinned).ok())
            .flatten();
        let mut staging = pinned.as_mut().and_then(|pinned| pinned.map().ok());
        for (index, batch, mut spare) in orders {
            let data = batch.as_ref();
            let output_len = (self.output_len)(data.len());
            // Both happen before the turn, and so while an earlier batch's kernel runs.
            let prepared = zeroed(&mut output, output_len, device).and_then(|output| {
                let input = at_least(&mut input, data.len(), device)?;
                upload(input, data, staging.as_deref_mut()).map(|()| (input, output))
            });
            let turn = turnstile.enter(index / self.units.len());
            let outcome = prepared.and_then(|(input, output)| {
                let running = launch(Batch {
                    kernel,
                    design: *design,
                    index,
                    len: data.len(),
                    input,
                    output,
                    run: PhantomData,
                });
                drop(turn);
                spare.resize(output_len, O::zeroed());
                running?.wait()?;
                download(output, &mut spare, staging.as_deref_mut())
            });
            let _ = results.send(outcome.map(|()| spare));
        }
    }
}

/// A GPU's driver copies from ordinary memory inside the call, one transfer at a time.
fn needs_staging(device: &Device) -> bool {
    device.info().kind == DeviceKind::Gpu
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

fn upload<T: Pod>(to: &Buffer<T>, data: &[T], staging: Option<&mut [u8]>) -> Result<()> {
    let Some(staging) = staging else { return to.write(data).map(drop) };
    for (number, part) in bytemuck::cast_slice(data).chunks(STAGING_BYTES).enumerate() {
        staging[..part.len()].copy_from_slice(part);
        to.storage.write(number * STAGING_BYTES, &staging[..part.len()])?;
    }
    Ok(())
}

fn download<T: Pod>(from: &Buffer<T>, data: &mut [T], staging: Option<&mut [u8]>) -> Result<()> {
    let Some(staging) = staging else { return from.read(data).map(drop) };
    for (number, part) in bytemuck::cast_slice_mut(data).chunks_mut(STAGING_BYTES).enumerate() {
        from.storage.read(number * STAGING_BYTES, &mut staging[..part.len()])?;
        part.copy_from_slice(&staging[..part.len()]);
    }
    Ok(())
}
