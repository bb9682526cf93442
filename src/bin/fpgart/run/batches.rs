//! How `stream` cuts its input into batches.

use anyhow::Result;
use fpgart::data::Input;
use parking_lot::Mutex;

/// A batch that starts on a page is copied faster, and reaches an Intel board with no staging.
const ALIGNMENT: usize = 4096;

/// All counts are in elements.
#[derive(Clone, Copy)]
pub struct Batching {
    /// The input of a whole batch, and its results.
    pub batch: usize,
    pub results: usize,
    /// A batch's work-items come in multiples of this.
    pub group: usize,
    /// Whether the kernel is told how short the last batch is, by `@len` or by its global size.
    pub follows_length: bool,
}

impl Batching {
    pub fn work_items(&self, len: usize) -> usize {
        len.next_multiple_of(self.group)
    }

    /// The elements that a kernel may touch in a batch of `len`. Those past `len` are zeros.
    pub fn room(&self, len: usize) -> usize {
        let is_one_to_one = self.follows_length && self.results == self.batch;
        self.work_items(if is_one_to_one { len } else { self.batch })
    }

    /// The results that so many elements are due.
    pub fn share(&self, len: usize) -> usize {
        (len as u128 * self.results as u128).div_ceil(self.batch as u128) as usize
    }

    /// The part of a batch's output to keep. A kernel that knows that its batch is short, and still
    /// writes past its share, gives a fixed number of results, as a histogram does.
    pub fn kept<'a>(&self, len: usize, output: &'a [u8], result_bytes: usize) -> &'a [u8] {
        let (due, beyond) = output.split_at(self.share(len) * result_bytes);
        let padding = (self.share(self.work_items(len)) * result_bytes).saturating_sub(due.len());
        let is_fixed = self.follows_length && beyond.iter().skip(padding).any(|&byte| byte != 0);
        if is_fixed { &output[..self.results * result_bytes] } else { due }
    }

    /// The next batch with its padding, and its length without.
    pub fn next<'a>(
        &self,
        input: &mut Input,
        element_bytes: usize,
        spares: &'a Spares,
    ) -> Result<Option<(Loan<'a>, usize)>> {
        let left = input.remaining().and_then(|left| usize::try_from(left).ok());
        let most = self.room(self.batch.min(left.unwrap_or(usize::MAX)));
        let mut data = spares.take();
        data.clear();
        data.try_reserve_exact(most.saturating_mul(element_bytes).saturating_add(ALIGNMENT))?;
        let start = data.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        data.resize(start, 0);
        input.append_to(&mut data, self.batch)?;
        let len = (data.len() - start) / element_bytes;
        if len == 0 {
            return Ok(None);
        }
        data.resize(start + self.room(len) * element_bytes, 0);
        Ok(Some((Loan { data, start, spares }, len)))
    }
}

/// The memory of the batches that are done.
#[derive(Default)]
pub struct Spares(Mutex<Vec<Vec<u8>>>);

impl Spares {
    fn take(&self) -> Vec<u8> {
        self.0.lock().pop().unwrap_or_default()
    }
}

/// A batch, whose memory goes back to the spares.
pub struct Loan<'a> {
    data: Vec<u8>,
    start: usize,
    spares: &'a Spares,
}

impl AsRef<[u8]> for Loan<'_> {
    fn as_ref(&self) -> &[u8] {
        &self.data[self.start..]
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.spares.0.lock().push(std::mem::take(&mut self.data));
    }
}
